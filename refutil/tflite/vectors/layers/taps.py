"""Which inputs, with which weights, go into the sum behind one element of an output.

Only the solver uses this. Expected outputs always come from the op itself.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.graph import Tensor
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernels._reduction import Reduction
from refutil.tflite.plan import Constant

Taps: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int64]]
"""Flat indices into the op's first input, and their weights."""
TapsAt: TypeAlias = Callable[[tuple[int, ...]], Taps]


def taps_of(call: Invocation) -> TapsAt | None:
    """None if the op does not round a weighted sum of integers."""
    named, options, plan = call.named, call.op.options, call.plan
    if plan.with_rounding and "filter_height" in options:
        size = options["filter_height"], options["filter_width"]
        return _window(call, np.ones((1, *size, call.output.shape[3]), np.int64), depthwise=True)
    if plan.rescale is None or plan.part is not None:
        return None
    if "filter" in named and named["filter"].ndim == 4:
        return _window(call, _centred(named["filter"]), "depth_multiplier" in plan.parameters)
    if "filter" in named:
        weights = _centred(named["filter"])
        rows = _indices(named["input"]).reshape(*call.output.shape[:-1], -1)
        return lambda at: (rows[at[:-1]], weights[at[-1]])
    if "adj_x" in options:
        return _matrix_product(call)
    return _reduction(call) if "keep_dims" in options else None


def _indices(tensor: Tensor) -> NDArray[np.int64]:
    return np.arange(tensor.size).reshape(tensor.shape)


def _centred(tensor: Tensor) -> NDArray[np.int64]:
    assert tensor.data is not None and tensor.quantization
    return tensor.data.astype(np.int64) - tensor.quantization.zero_points[0]


def _window(call: Invocation, filter: NDArray[np.int64], depthwise: bool) -> TapsAt:
    """A depthwise filter is a grouped one whose groups have one input channel."""
    filter = filter.transpose(3, 1, 2, 0) if depthwise else filter
    image = _indices(call.named["input"])
    count, depth = filter.shape[0], filter.shape[3]
    per_group = count // (image.shape[3] // depth)

    def along(axis: int, place: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows or columns of the input, and those of the filter."""
        letter, side = ("h", "top") if axis == 1 else ("w", "left")
        stride, padding = (
            call.op.options[f"stride_{letter}"],
            call.plan.parameters[f"padding_{side}"],
        )
        taps = np.arange(filter.shape[axis])
        if "output_shape" in call.named:  # a transposed convolution
            sources, gaps = np.divmod(place + padding - taps, stride)
        else:
            dilation = call.op.options.get(f"dilation_{letter}_factor", 1)
            sources, gaps = place * stride - padding + taps * dilation, taps * 0
        is_inside = (gaps == 0) & (sources >= 0) & (sources < image.shape[axis])
        return sources[is_inside], taps[is_inside]

    def taps_at(at: tuple[int, ...]) -> Taps:
        batch, row, column, channel = at
        (rows, filter_rows), (columns, filter_columns) = along(1, row), along(2, column)
        first = channel // per_group * depth
        indices = image[batch, rows[:, None], columns, first : first + depth]
        return indices.ravel(), filter[channel, filter_rows[:, None], filter_columns].ravel()

    return taps_at


def _matrix_product(call: Invocation) -> TapsAt:
    x, y = _indices(call.named["x"]), _centred(call.named["y"])
    x = x.swapaxes(-1, -2) if call.op.options["adj_x"] else x
    y = y if call.op.options["adj_y"] else y.swapaxes(-1, -2)
    rows, columns = (np.broadcast_to(m, (*call.output.shape[:-2], *m.shape[-2:])) for m in (x, y))
    return lambda at: (rows[at[:-1]], columns[(*at[:-2], at[-1])])


def _reduction(call: Invocation) -> TapsAt:
    input = call.named["input"]
    axes = Reduction.of(input, Constant(**vars(call.named["axis"])), keep_dims=False).axes
    rows = np.moveaxis(_indices(input), axes, range(-len(axes), 0)).reshape(*call.output.shape, -1)
    return lambda at: (rows[at], np.ones(rows.shape[-1], np.int64))
