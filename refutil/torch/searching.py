"""Searches for an input on which a kernel fails its check against a PyTorch reference."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from literal.comparison.assertions import assert_ok
from literal.tensors import to_tensor
from refutil.search.framework import Framework
from refutil.search.result import SearchResult
from refutil.search.running import MAX_ELEMENTS, run_search
from refutil.search.sizes import SizeOption
from refutil.search.space import KindOption, Space
from refutil.search.trial import CONTIGUOUS
from refutil.search.values import Maker
from refutil.torch.checker import Expectation, check

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True


class _Layout(NamedTuple):
    """`view` takes an array's values back out of the contiguous copy of what `stored` gives."""

    least_rank: int
    stored: Callable[[Any], Any]
    view: Callable[[Any], Any]


def _padded(array: Any, before: int, after: int) -> Any:
    """With ones, which a kernel that reads them does not get away with as it might with zeros."""
    ends = (np.ones((*array.shape[:-1], count), array.dtype) for count in (before, after))
    return np.concatenate([next(ends), array, next(ends)], axis=-1)


_LAYOUTS = {
    CONTIGUOUS: _Layout(0, lambda array: array, lambda x: x),
    "transposed": _Layout(2, lambda array: array.swapaxes(-1, -2), lambda x: x.transpose(-1, -2)),
    "strided": _Layout(1, lambda array: _padded(array[..., None], 0, 1), lambda x: x[..., 0]),
    "sliced": _Layout(1, lambda array: _padded(array, 1, 2), lambda x: x[..., 1:-2]),
    "permuted": _Layout(3, lambda array: array.swapaxes(0, 1), lambda x: x.transpose(0, 1)),
    "channels last": _Layout(
        4, lambda array: np.moveaxis(array, 1, -1), lambda x: x.movedim(-1, 1)
    ),
}


def search(
    fn: Callable[..., Any],
    axes: str,
    *,
    reference: Callable[..., Any],
    sizes: Mapping[str, SizeOption] | None = None,
    dtypes: Any = "float32",
    values: KindOption | None = None,
    layouts: KindOption | None = None,
    makers: Mapping[int, Maker] | None = None,
    device: Any = "cpu",
    seed: int = 0,
    trials: int | None = None,
    max_elements: int = MAX_ELEMENTS,
    **options: Any,
) -> SearchResult:
    """Checks `fn` on awkward sizes, values and strides, and shrinks the first input that fails.

    Args:
        axes: each argument's axes, such as "m k, k n". Write "()" for a scalar.
        sizes: for some axes, an int, a range or a list.
        dtypes: a type, a dict of them by the argument's position, or a list of such choices.
        values: the kinds of values to keep to, such as "positive", or a dict of them by position.
        layouts: the same for layouts, such as "contiguous".
        makers: by position, a function from a `Draw` to that argument.
        trials: how many to run. By default, enough for every size and kind.
        max_elements: how many more the reference may compute in one trial than in the smallest.
        options: those of `check`.
    """
    inspect.signature(check).bind(fn, reference=reference, **options)
    ranks = {name: layout.least_rank for name, layout in _LAYOUTS.items()}
    space = Space(axes, sizes, dtypes, values, makers, layouts, ranks)
    # A trial would take an unknown device or type for a fault of the reference.
    for dtype in {dtype for types in space.types for dtype in types}:
        to_tensor(np.zeros(2, dtype)).to(device)
    framework = Framework(
        argument=partial(_argument, device=device),
        expect=partial(_expectation, reference, options),
        run_reference=reference,
        refuses_values=True,
    )
    repeated = options if str(device) == "cpu" else {"device": str(torch.device(device)), **options}
    return run_search(fn, reference, space, framework, repeated, seed, trials, max_elements)


def assert_search_passes(
    fn: Callable[..., Any], axes: str, *, reference: Callable[..., Any], **options: Any
) -> None:
    """Raises AssertionError, with the report, unless `search` finds a match with these options."""
    assert_ok(search(fn, axes, reference=reference, **options))


def _expectation(
    reference: Callable[..., Any], options: Mapping[str, Any], args: Sequence[Any]
) -> Expectation:
    """Autograd may give a backward pass a gradient of any layout."""
    is_strided = any(isinstance(x, torch.Tensor) and not x.is_contiguous() for x in args)
    return Expectation(reference, args, has_strided_gradients=is_strided, **options)


def _argument(array: Any, name: str, device: Any) -> Any:
    """The view is taken on the device, as a move there would close its gaps."""
    if not isinstance(array, np.ndarray):
        return array
    layout = _LAYOUTS[name]
    return layout.view(to_tensor(layout.stored(array)).to(device))
