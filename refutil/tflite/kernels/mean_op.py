"""MEAN."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization, Requantization, Rule
from refutil.tflite.kernel import QUANTIZED, Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._reduction import (
    FLOAT32_BIAS,
    FORMS,
    FUSED_BIAS,
    Derived,
    Reduction,
    float32_bias,
    form_case,
    large_window_cases,
    scales_of_sum,
)
from refutil.tflite.kernels._simd import UP_BY_16_CHANNELS
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples, int32s, saturating

ROUNDED_BIAS = Rule(
    "rounded-bias",
    "the raw sum is rescaled by double-rounding-up-by-16-channels, and the zero points are added "
    "as one rounded bias",
)
ROUNDED_BIAS_AWAY = Rule(
    "rounded-bias-away",
    "as rounded-bias, but with double-rounding-away in every channel, as in tflite-runtime 2.14",
)
_BEFORE_BIAS = {ROUNDED_BIAS: UP_BY_16_CHANNELS, ROUNDED_BIAS_AWAY: DOUBLE_ROUNDING_AWAY}
_IMAGE = "4-D, axes 1 and 2, keep_dims"
_Rules = partial(Rules, DOUBLE_ROUNDING_AWAY, xnnpack=FLOAT32_BIAS, xnnpack_arm64=FUSED_BIAS)
_ImageRules = partial(_Rules, litert=ROUNDED_BIAS)


def _in_floats(input: Traced, _: Traced, *, reduction: Reduction) -> Traced:
    return maths.mean(input, *reduction.axes).reshape(*reduction.shape)


def _samples(draw: Draw) -> Samples:
    case = partial(form_case, draw)
    for name in FORMS:
        yield case(name, name)
    if not draw.quantized:
        return
    shared = draw.quantization()
    yield case("equal_scales", "image", shared, output=shared)
    yield saturating(case("saturation", "image"))
    for end, quantization in draw.extreme_zero_points():
        yield case(f"zero_point_{end}", "image", quantization)

    def rounding(draw: Draw, rows: int, *, name: str, keep_dims: bool) -> Sample:
        input, axes = draw.operand((rows, 2, 2, 19)), int32s([1, 2])
        return draw.case(name, input, axes, keep_dims=keep_dims)

    for name, keep_dims in {"rounding": False, "image_rounding": True}.items():
        yield from rules_apart(draw, partial(rounding, name=name, keep_dims=keep_dims), 2, pool=64)
    yield from large_window_cases(draw)


@kernel(
    "MEAN",
    types=["float32", "float16", "uint8", "int8", "int16", "int32", "int64"],
    options_table="ReducerOptions",
    rules={
        "8-bit": _Rules(),
        f"uint8, {_IMAGE}": _ImageRules(),  # no raw sum is negative, so up is away
        f"int8, {_IMAGE}": _ImageRules(others=[ROUNDED_BIAS_AWAY]),
        "int16": Rules(DOUBLE_ROUNDING_AWAY),
    },
    floats=_in_floats,
    samples=_samples,
)
def mean(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """The mean over the axes listed. int32 and int64 round toward zero."""
    reduction = Reduction.of(input, axis, keep_dims)
    axes, shape, count, total = reduction.axes, reduction.shape, reduction.count, reduction.total
    if dtypes.is_float(input.dtype):
        return Plan(shape, input.dtype, settings={"reduction": reduction})
    require(count, f"the mean of no values has no {input.dtype} result: input is {input}")
    if input.dtype not in QUANTIZED:
        return Plan(shape, input.dtype, lambda values: _toward_zero(total(values), count))

    source, output = scales_of_sum(context, input)
    image = keep_dims and input.ndim == 4 and axes == (1, 2)
    variant = (
        "int16" if input.dtype == np.int16 else f"{input.dtype}, {_IMAGE}" if image else "8-bit"
    )
    choice = context.delegated_if(axes).choose(variant)
    rule = choice.rule
    if isinstance(rule, Requantization):
        rescale, parameters = _divided_multiplier(rule, source, output, count)
    elif rule in _BEFORE_BIAS:
        rescale, parameters = _rounded_bias(_BEFORE_BIAS[rule], source, output, count)
    else:
        rescale, parameters = float32_bias(rule, source, output, count, divisor=count)
    parameters |= {"input_offset": -source.zero_point, "output_offset": output.zero_point}
    limits = dtypes.integer_range(input.dtype)
    return Plan(shape, input.dtype, total, rescale, limits, parameters, choice=choice)


def _toward_zero(total: NDArray[Any], count: int) -> NDArray[Any]:
    return np.asarray((total - np.fmod(total, count)) // count)


def _divided_multiplier(
    rule: Requantization, source: Quantization, output: Quantization, count: int
) -> Derived:
    """The division by `count` is folded into the multiplier, and truncates it."""
    multiplier, shift = map(
        int, quant.quantize_multiplier(rule.scale(source.scale, 1, output.scale))
    )
    room = min(count.bit_length() - 1, 31 + shift)
    multiplier, shift = (multiplier << room) // count, shift - room
    scale: Callable[[NDArray[Any]], NDArray[Any]]
    if rule == DOUBLE_ROUNDING_AWAY:
        # The multiplier may now be under 2**30, and normalizing it would move the first rounding.
        scale = partial(quant.multiply_by_quantized_multiplier, multiplier=multiplier, shift=shift)
    else:
        scale = rule.prepare(multiplier * 2.0 ** (shift - 31))
    parameters = {"output_multiplier": multiplier, "output_shift": shift}
    return lambda total: scale(total - source.zero_point * count) + output.zero_point, parameters


def _rounded_bias(
    rule: Requantization, source: Quantization, output: Quantization, count: int
) -> Derived:
    input_scale, output_scale = np.float32(source.scale), np.float32(output.scale)
    offset = np.float32(source.zero_point) * input_scale / output_scale
    bias = output.zero_point - int(offset + np.copysign(np.float32(0.5), offset))
    real = input_scale / (np.float32(count) * output_scale)
    scale = rule.prepare(real)
    return lambda total: scale(total) + bias, rule.parameters(real) | {"bias": bias}
