"""AVERAGE_POOL_2D, L2_POOL_2D and MAX_POOL_2D."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import ops, quant
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Quantized, Rule
from refutil.tflite.kernel import EIGHT_BIT, Context, Kernel, Plan, Rules, Shape, Tensor
from refutil.tflite.kernels._checks import per_tensor, require, require_positive, require_rank
from refutil.tflite.kernels._convolution import padding_parameters
from refutil.tflite.kernels._limits import (
    INFINITIES,
    activated_float,
    xnnpack_range,
)
from refutil.tflite.kernels._output import inherited
from refutil.tflite.plan import CLAMP_INFINITIES
from refutil.tflite.samples import FUSED, REACH, Draw, Sample, Samples

_WINDOW_AXES = (4, 5, 6, 7)
_ON_A_TIE = "8-bit, an activation's limit on a tie"
_LIMITS_AWAY = Rule("limits-away", "the activation's limits round with ties away from zero")
_LIMITS_EVEN = Rule("limits-even", "the activation's limits round with ties to even")
_ONE_PIXEL = "8-bit, a 1 x 1 filter, the output quantized otherwise"
_COPIED = Rule("copied", "the integers are copied, whatever the output's quantization")
_RESCALED = Rule("rescaled", "each value is dequantized, clamped and quantized in float32")
_L2_RULES = {"float32": Rules(CLAMP_INFINITIES)}  # XNNPACK has no such pool
_MAXIMUM_RULES = INFINITIES | {
    _ON_A_TIE: Rules(_LIMITS_AWAY, xnnpack=_LIMITS_EVEN),
    _ONE_PIXEL: Rules(_COPIED, xnnpack=_RESCALED),
}


_Geometry: TypeAlias = tuple[Shape, Shape, Shape, str]
"""The image, the filter's size, the strides and the padding."""

_POOLS: dict[str, _Geometry] = {
    "typical": ((1, 4, 4, 19), (2, 2), (2, 2), "VALID"),  # a mean of four is often a tie
    "borders": ((1, 4, 5, 3), (3, 3), (1, 1), "SAME"),
    "uneven_padding": ((1, 6, 7, 3), (3, 4), (2, 2), "SAME"),
    "strides": ((2, 8, 9, 2), (3, 2), (2, 3), "VALID"),
    "large_filter": ((1, 2, 3, 5), (5, 5), (1, 1), "SAME"),
    "whole_image": ((1, 5, 5, 19), (5, 5), (1, 1), "VALID"),
}
# Those that kernel libraries single out.
_PATHS: dict[str, _Geometry] = {
    "3x3_stride_2": ((1, 5, 6, 16), (3, 3), (2, 2), "SAME"),
    "5x3_batches": ((2, 5, 4, 4), (5, 3), (1, 2), "SAME"),
    "row": ((1, 1, 11, 35), (1, 4), (1, 2), "SAME"),
    "stride_past_filter": ((1, 5, 7, 3), (2, 1), (3, 2), "VALID"),
    "many_channels": ((1, 2, 3, 259), (2, 2), (1, 1), "VALID"),
}
_CLAMPED: dict[str, _Geometry] = {  # a kernel may clamp in a pass of its own, with its own tail
    "relu6_batches": ((2, 4, 6, 3), (2, 2), (1, 1), "VALID"),
    "relu6_short": ((1, 2, 2, 3), (2, 2), (1, 1), "VALID"),
}
_LARGE_WINDOW = (1, 17, 17, 7), (17, 17), (1, 1), "VALID"  # its bytes sum to more than 16 bits


def _samples(draw: Draw) -> Samples:
    def case(
        name: str, input: Any, geometry: _Geometry = _POOLS["borders"], **options: Any
    ) -> Sample:
        image, (height, width), (stride_h, stride_w), padding = geometry
        image = (1, *image[1:]) if draw.has_one_batch(name) else image
        options |= {"filter_height": height, "filter_width": width, "padding": padding}
        return draw.case(name, input(image), stride_h=stride_h, stride_w=stride_w, **options)

    def by_channel(shape: Shape) -> Any:
        """Each channel keeps to its own part of the range, so that results span all of it."""
        levels = np.linspace(-1, 1, shape[3]) + draw.rng.uniform(-0.1, 0.1, shape)
        if not draw.quantized:
            return (levels * REACH).astype(draw.dtype)
        steps = np.clip(levels * 0.6 * draw.steps + np.mean(draw.ends), *draw.ends)
        return Quantized(steps.astype(draw.dtype), draw.quantization(1.5 * REACH))

    for name, geometry in _POOLS.items():
        yield case(name, draw.operand, geometry)
    yield case("extremes", by_channel, _POOLS["large_filter"])
    for activation in FUSED:
        yield case(activation.lower(), by_channel, _POOLS["typical"], activation=activation)
    for end, quantization in draw.extreme_zero_points():
        yield case(f"zero_point_{end}", partial(draw.operand, quantization=quantization))
    for name, geometry in _PATHS.items():
        yield case(name, draw.operand, geometry)
    for name, geometry in _CLAMPED.items():
        yield case(name, by_channel, geometry, activation="RELU6")
    if draw.quantized:
        yield case("large_window", draw.saturated, _LARGE_WINDOW)


def _counts(window: ops.Window, shape: Shape) -> NDArray[Any]:
    """How many values each window holds, not counting padding."""
    plane = window._replace(counts=(1, *window.counts[1:3], 1))
    return np.asarray(plane.presence((1, *shape[1:3], 1)).sum(_WINDOW_AXES))


def _average(window: ops.Window, rounding: Callable[[Any], Any], values: NDArray[Any]) -> Any:
    return rounding(window.view(values).sum(_WINDOW_AXES, np.int64) / _counts(window, values.shape))


def _float_average(input: Traced, window: ops.Window) -> Traced:
    padding = [(low, high) for low, high, _ in window.pad_config]
    geometry: dict[str, Any] = {"window_dimensions": window.shape, "window_strides": window.strides}
    geometry |= {"padding": padding, "is_of_mean": True}
    total = maths.apply("reduce_window_sum", window.counts, input, **geometry)
    return total / Traced.constant(_counts(window, input.shape), input.dtype)


def _average_plan(context: Context, plan: Plan, window: ops.Window, **_: Any) -> Plan:
    """Each window's mean, not counting padding. Integers round with ties away from zero."""
    average = partial(_average, window)
    if plan.dtype == np.float32:
        return replace(plan, settings={"window": window})
    return replace(plan, compute=partial(average, quant.round_half_away), with_rounding=average)


def _float_l2(input: Traced, window: ops.Window) -> Traced:
    return maths.sqrt(_float_average(input * input, window))


def _l2_plan(context: Context, plan: Plan, window: ops.Window, **_: Any) -> Plan:
    """The root of each window's mean square, not counting padding."""
    return replace(plan, settings={"window": window})


def _maximum_plan(
    context: Context, plan: Plan, window: ops.Window, activation: str, lone: Tensor | None
) -> Plan:
    """Each window's greatest value, not counting padding or NaN."""
    least, _ = quant.activation_range("NONE", plan.dtype)
    plan = replace(
        plan, compute=lambda x: np.fmax.reduce(window.view(x, least), _WINDOW_AXES, initial=least)
    )
    if plan.quantization is None or plan.dtype not in EIGHT_BIT:
        return plan
    if lone and lone.quantization and lone.quantization != plan.quantization:
        choice = context.choose(_ONE_PIXEL)
        if choice.rule == _COPIED:
            return replace(plan, choice=choice)
        compute = partial(_rescaled, per_tensor("input", lone), plan.quantization, activation)
        return replace(
            plan, compute=compute, limits=dtypes.integer_range(plan.dtype), choice=choice
        )
    if (even := xnnpack_range(activation, plan.dtype, plan.quantization)) == plan.limits:
        return plan
    choice = context.choose(_ON_A_TIE)
    return replace(plan, limits=even if choice.rule == _LIMITS_EVEN else plan.limits, choice=choice)


def _rescaled(
    source: Quantization, output: Quantization, activation: str, values: NDArray[Any]
) -> Any:
    """XNNPACK runs a filter of one pixel as a clamp of real numbers."""
    real = (values - np.float32(source.zero_point)) * np.float32(source.scale)
    steps = real.clip(*quant.ACTIVATIONS[activation]) * (1 / np.float32(output.scale))
    return np.rint(steps + np.float32(output.zero_point))


def _pool(opcode: str, completed: Callable[..., Plan], **parts: Any) -> Kernel:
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
        context = context.delegated_if(stride_h <= filter_height and stride_w <= filter_width)
        output = inherited(context, input=input)
        sizes, strides = (1, filter_height, filter_width, 1), (1, stride_h, stride_w, 1)
        plane = ops.Window.over(input.shape[1:3], sizes[1:3], strides[1:3], padding)
        require(
            0 not in plane.counts,
            f"a filter of {filter_height} x {filter_width} does not fit input {input}",
        )
        pairs = ops.explicit_padding(padding, input.shape, sizes, strides)
        window = _without_idle_padding(input.shape, sizes, strides, pairs)
        parameters = padding_parameters(plane)
        if input.dtype == np.float32:
            plan = activated_float(context, window.counts, activation)
        else:
            limits = quant.activation_range(activation, input.dtype, output)
            plan = Plan(window.counts, input.dtype, limits=limits, quantization=output)
        lone = input if sizes == strides == (1, 1, 1, 1) else None  # each window is one pixel
        plan = replace(plan, parameters=parameters)
        return completed(context, plan, window, activation=activation, lone=lone)

    prepare.__name__, prepare.__doc__ = opcode.lower(), completed.__doc__
    parts = {"types": ["float32", "uint8", "int8", "int16"]} | parts
    return Kernel(prepare, opcode, options_table="Pool2DOptions", samples=_samples, **parts)


def _without_idle_padding(
    shape: Shape, sizes: Shape, strides: Shape, pairs: tuple[Shape, ...]
) -> ops.Window:
    """Drops the part of a filter that never meets the input, so a huge one costs no memory."""
    kept = np.minimum(pairs, np.reshape(shape, (-1, 1)))
    trimmed = sizes - np.subtract(pairs, kept).sum(axis=1)
    return ops.Window.over(shape, trimmed.tolist(), strides, kept.tolist())


average_pool_2d = _pool("AVERAGE_POOL_2D", _average_plan, floats=_float_average, rules=INFINITIES)
l2_pool_2d = _pool("L2_POOL_2D", _l2_plan, types=["float32"], floats=_float_l2, rules=_L2_RULES)
max_pool_2d = _pool("MAX_POOL_2D", _maximum_plan, floats="exact", rules=_MAXIMUM_RULES)
