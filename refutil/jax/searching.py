"""Searches for an input on which a JAX function fails its check."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from literal.comparison.assertions import assert_ok
from refutil.jax.checker import Expectation
from refutil.search.framework import Framework
from refutil.search.result import SearchResult
from refutil.search.running import MAX_ELEMENTS, run_search
from refutil.search.sizes import SizeOption
from refutil.search.space import KindOption, Space
from refutil.search.values import Maker

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True


def search(
    fn: Callable[..., Any],
    axes: str,
    *,
    reference: Callable[..., Any],
    sizes: Mapping[str, SizeOption] | None = None,
    dtypes: Any = "float32",
    values: KindOption | None = None,
    makers: Mapping[int, Maker] | None = None,
    seed: int = 0,
    trials: int | None = None,
    max_elements: int = MAX_ELEMENTS,
    **options: Any,
) -> SearchResult:
    """Checks `fn` on awkward sizes and values, and shrinks the first input on which it fails.

    Args:
        axes: each argument's axes, such as "m k, k n". Write "()" for a scalar.
        sizes: for some axes, an int, a range or a list.
        dtypes: a type, a dict of them by the argument's position, or a list of such choices.
        values: the kinds of values to keep to, such as "positive", or a dict of them by position.
        makers: by position, a function from a `Draw` to that argument.
        trials: how many to run. By default, enough for every size and kind.
        max_elements: how many more the reference may compute in one trial than in the smallest.
        options: those of `check`.
    """
    inspect.signature(Expectation).bind(reference, (), **options)
    space = Space(axes, sizes, dtypes, values, makers)
    for dtype in {dtype for types in space.types for dtype in types}:
        if (held := jax.dtypes.canonicalize_dtype(dtype)) != dtype:
            raise ValueError(f"JAX would turn {dtype} into {held}: enable jax_enable_x64")
    framework = Framework(
        argument=lambda array, layout: array,
        expect=partial(Expectation, reference, **options),
        # With jit=False, a kernel is given NumPy's arrays.
        run_reference=lambda *args: reference(*map(jnp.asarray, args)),
        refuses_values=False,
    )
    return run_search(fn, reference, space, framework, options, seed, trials, max_elements)


def assert_search_passes(
    fn: Callable[..., Any], axes: str, *, reference: Callable[..., Any], **options: Any
) -> None:
    """Raises AssertionError, with the report, unless `search` finds a match with these options."""
    assert_ok(search(fn, axes, reference=reference, **options))
