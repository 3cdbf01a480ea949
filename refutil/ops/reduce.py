"""Reductions, over axes and over windows.

Each starts at `init` and applies function(accumulator, element) in row-major order. The function
works on whole arrays; a ufunc is fastest. Padding and dilation holes are skipped.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from refutil.ops._arguments import Array, distinct_axes
from refutil.ops.window import Padding, Window

Binary: TypeAlias = Callable[[Array, Array], Array]


def reduce_axes(operand: Array, init: Any, function: Binary, axes: Sequence[int]) -> Array:
    """Removes `axes` by folding `function` over them."""
    removed = sorted(distinct_axes("the reduced axes", axes, operand.ndim))
    kept = [axis for axis in range(operand.ndim) if axis not in removed]
    return _fold(operand.transpose(kept + removed), len(kept), init, function)


def reduce_window(
    operand: Array,
    init: Any,
    function: Binary,
    window: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Array:
    """Folds `function` over each window. The window has an entry for every axis."""
    checked = Window.over(operand.shape, window, strides, padding, base_dilation, window_dilation)
    present = checked.presence(operand.shape) if checked.pads else None
    return _fold(checked.view(operand), operand.ndim, init, function, present)


def select_in_windows(operand: Array, select: Binary, window: Window) -> Array:
    """The flat index of each window's chosen element, or -1 where it holds only padding.

    The choice so far stays for as long as select(chosen, next) is true.
    """
    values = window.view(operand)
    places = window.view(np.arange(operand.size).reshape(operand.shape), -1)
    chosen, best = np.full(window.counts, -1), np.zeros(window.counts, operand.dtype)
    if select is np.greater_equal and chosen.size < prod(window.shape):
        for at in np.ndindex(window.counts):
            present = places[at] >= 0
            if present.any():
                chosen[at] = places[at][present][_first_maximum(values[at][present])]
        return chosen
    with np.errstate(all="ignore"):
        for offset in np.ndindex(window.shape):
            value, place = values[(..., *offset)], places[(..., *offset)]
            replace = (place >= 0) & ((chosen < 0) | ~select(best, value))
            chosen, best = np.where(replace, place, chosen), np.where(replace, value, best)
    return chosen


def _first_maximum(run: Array) -> int:
    """Where selecting by >= ends. A NaN displaces the choice so far, and yields to the next."""
    nans = np.flatnonzero(np.isnan(run[:-1]))
    start = int(nans[-1]) + 1 if nans.size else 0
    return start + int(run[start:].argmax())


def select_and_scatter(
    operand: Array,
    source: Array,
    init: Any,
    select: Binary,
    scatter: np.ufunc,
    window: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
) -> Array:
    """Combines each window's source value into the place that `select` chose in that window.

    The result has the shape of `operand` and the type of `source`, and starts at `init`.
    """
    checked = Window.over(operand.shape, window, strides, padding)
    if source.shape != checked.counts:
        raise ValueError(
            f"source must have one value per window, shape {checked.counts}, got {source.shape}"
        )
    chosen = select_in_windows(operand, select, checked)
    result = np.full(operand.size, init, source.dtype)
    with np.errstate(all="ignore"):
        scatter.at(result, chosen[chosen >= 0], source[chosen >= 0])
    return result.reshape(operand.shape)


def _fold(
    values: Array, kept: int, init: Any, function: Binary, present: Array | None = None
) -> Array:
    """Folds all but the first `kept` axes, looping over results or steps, whichever are fewer."""
    result = np.full(values.shape[:kept], init, values.dtype)
    if values.size == 0:
        return result
    with np.errstate(all="ignore"):
        if isinstance(function, np.ufunc) and result.size < prod(values.shape[kept:]):
            for place in np.ndindex(result.shape):
                run = values[place] if present is None else values[place][present[place]]
                run = np.concatenate([result[(*place, None)], run.ravel()])
                # Unlike reduce, accumulate promises the order.
                result[place] = function.accumulate(run, dtype=run.dtype)[-1]
        else:
            for offset in np.ndindex(values.shape[kept:]):
                step = (..., *offset)
                _update(result, function, values[step], None if present is None else present[step])
    return result


def _update(result: Array, function: Binary, values: Array, present: Array | None) -> None:
    if isinstance(function, np.ufunc):
        function(result, values, out=result, where=True if present is None else present)
    elif present is None:
        result[...] = function(result, values)
    else:
        result[present] = function(result[present], values[present])
