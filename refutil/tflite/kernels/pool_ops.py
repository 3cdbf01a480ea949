"""AVERAGE_POOL_2D and MAX_POOL_2D."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import ops, quant
from refutil.quant import Quantization, Rule
from refutil.tflite.graph import Shape, Tensor
from refutil.tflite.kernel import Kernel, kernel
from refutil.tflite.kernels._checks import require, require_positive, require_rank
from refutil.tflite.kernels._limits import activation_range, xnnpack_range
from refutil.tflite.kernels._output import inherited
from refutil.tflite.plan import Context, Plan
from refutil.tflite.profiles import Rules

_WINDOW_AXES = (4, 5, 6, 7)
_ON_A_TIE = "8-bit, an activation's limit on a tie"
_LIMITS_AWAY = Rule("limits-away", "the activation's limits round with ties away from zero")
_LIMITS_EVEN = Rule("limits-even", "the activation's limits round with ties to even")


def _average(window: ops.Window, values: NDArray[Any]) -> Any:
    """Each window's mean, not counting padding. Integers round with ties away from zero."""
    total = window.view(values).sum(_WINDOW_AXES, dtypes.wide_type(values.dtype))
    plane = window._replace(counts=(1, *window.counts[1:3], 1))
    count = plane.presence((1, *values.shape[1:3], 1)).sum(_WINDOW_AXES)
    if dtypes.is_float(values.dtype):
        return total / count
    return np.sign(total) * ((np.abs(total) + count // 2) // count)


def _maximum(window: ops.Window, values: NDArray[Any]) -> Any:
    """Each window's greatest value, not counting padding or NaN."""
    least, _ = quant.activation_range("NONE", values.dtype)
    return np.fmax.reduce(window.view(values, least), _WINDOW_AXES, initial=least)


def _limits(context: Context, activation: str, output: Quantization | None) -> tuple[float, float]:
    if dtypes.is_float(context.dtype):
        return activation_range(context, activation)
    limits = quant.activation_range(activation, context.dtype, output)
    if _ON_A_TIE not in context.cases or output is None or context.dtype.itemsize > 1:
        return limits
    even = xnnpack_range(activation, context.dtype, output)
    return even if even != limits and context.rule(_ON_A_TIE) == _LIMITS_EVEN else limits


def _pool(
    opcode: str,
    reduce: Callable[[ops.Window, NDArray[Any]], Any],
    rules: Mapping[str, Rules] | None = None,
) -> Kernel:
    def prepare(
        context: Context,
        input: Tensor,
        *,
        filter_height: int = 2,
        filter_width: int = 2,
        stride_h: int = 1,
        stride_w: int = 1,
        padding: str = "VALID",
        activation: str = "NONE",
    ) -> Plan:
        require_rank("input", input, 4)
        require_positive(filter_height=filter_height, filter_width=filter_width)
        require_positive(stride_h=stride_h, stride_w=stride_w)
        require(padding in ("SAME", "VALID"), f"padding must be SAME or VALID, got {padding!r}")
        context.delegated &= stride_h <= filter_height and stride_w <= filter_width
        output = inherited(context, input=input)
        sizes, strides = (1, filter_height, filter_width, 1), (1, stride_h, stride_w, 1)
        require(
            0 not in ops.Window.over(input.shape, sizes, strides, padding).counts[1:3],
            f"a filter of {filter_height} x {filter_width} does not fit input {input}",
        )
        pairs = ops.explicit_padding(padding, input.shape, sizes, strides)
        (top, bottom), (left, right) = pairs[1:3]
        window = _without_idle_padding(input.shape, sizes, strides, pairs)
        return Plan(
            window.counts,
            input.dtype,
            partial(reduce, window),
            limits=_limits(context, activation, output),
            parameters={"padding_top": top, "padding_bottom": bottom}
            | {"padding_left": left, "padding_right": right},
            quantization=output,
        )

    prepare.__name__, prepare.__doc__ = opcode.lower(), reduce.__doc__
    types = ["float32", "uint8", "int8", "int16"]
    return kernel(opcode, types=types, options_table="Pool2DOptions", rules=rules)(prepare)


def _without_idle_padding(
    shape: Shape, sizes: Shape, strides: Shape, pairs: tuple[Shape, ...]
) -> ops.Window:
    """Drops the part of a filter that never meets the input, so a huge one costs no memory."""
    kept = np.minimum(pairs, np.reshape(shape, (-1, 1)))
    trimmed = sizes - np.subtract(pairs, kept).sum(axis=1)
    return ops.Window.over(shape, trimmed.tolist(), strides, kept.tolist())


average_pool_2d = _pool("AVERAGE_POOL_2D", _average)
max_pool_2d = _pool("MAX_POOL_2D", _maximum, {_ON_A_TIE: Rules(_LIMITS_AWAY, xnnpack=_LIMITS_EVEN)})
