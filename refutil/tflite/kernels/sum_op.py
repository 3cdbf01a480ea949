"""SUM."""

from functools import partial

import numpy as np

from literal import dtypes
from refutil import quant
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization, Requantization, Rule
from refutil.tflite.kernel import QUANTIZED, Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._multiply_add import fused, unfused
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
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples, int32s, saturating

FLOAT32_INPUT_BIAS = Rule(
    "float32-input-bias",
    "the raw sum times a float32 scale, plus the input's zero point as a float32 bias, ties away",
)
FUSED_INPUT_BIAS = Rule("float32-input-bias-fused", "float32-input-bias, with a fused multiply-add")


def _in_floats(input: Traced, _: Traced, *, reduction: Reduction) -> Traced:
    return input.sum(*reduction.axes).reshape(*reduction.shape)


def _samples(draw: Draw) -> Samples:
    def rounding(draw: Draw, rows: int) -> Sample:
        return draw.case("rounding", draw.operand((rows, 3, 19)), int32s([1]))

    for name in FORMS:
        yield form_case(draw, name, name)
    if draw.quantized:
        yield saturating(form_case(draw, "saturation", "image"))
        for end, source in draw.extreme_zero_points():
            yield form_case(draw, f"zero_point_{end}", "first_axis", source)
        yield from rules_apart(draw, rounding, 2, pool=64)
        yield from large_window_cases(draw)


@kernel(
    "SUM",
    types=["float32", "float16", "uint8", "int8", "int16", "int32", "int64"],
    options_table="ReducerOptions",
    rules={
        "8-bit": Rules(
            DOUBLE_ROUNDING_AWAY,
            litert=FLOAT32_INPUT_BIAS,
            xnnpack=FLOAT32_BIAS,
            litert_arm64=FUSED_INPUT_BIAS,
            xnnpack_arm64=FUSED_BIAS,
        ),
        "int16": Rules(DOUBLE_ROUNDING_AWAY, litert=FLOAT32_INPUT_BIAS),  # its bias is 0
    },
    floats=_in_floats,
    samples=_samples,
)
def sum(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """The sum over the axes listed. int32 and int64 wrap."""
    reduction = Reduction.of(input, axis, keep_dims)
    if input.dtype not in QUANTIZED:
        return Plan(
            reduction.shape, input.dtype, reduction.total, settings={"reduction": reduction}
        )
    source, output = scales_of_sum(context, input)
    variant = "int16" if input.dtype == np.int16 else "8-bit"
    choice = context.delegated_if(reduction.axes).choose(variant)
    if isinstance(choice.rule, Requantization):
        derive = partial(_requantized, choice.rule)
    else:
        is_one_bias = choice.rule in (FLOAT32_BIAS, FUSED_BIAS)
        derive = partial(float32_bias if is_one_bias else _float32_input_bias, choice.rule)
    rescale, parameters = derive(source, output, reduction.count)
    parameters |= {"input_offset": -source.zero_point, "output_offset": output.zero_point}
    limits = dtypes.integer_range(input.dtype)
    return Plan(
        reduction.shape, input.dtype, reduction.total, rescale, limits, parameters, choice=choice
    )


def _requantized(
    rule: Requantization, source: Quantization, output: Quantization, count: int
) -> Derived:
    scales = source.scale, 1, output.scale
    scale, offset = rule.prepare(*scales), source.zero_point * count
    return lambda total: scale(total - offset) + output.zero_point, rule.parameters(*scales)


def _float32_input_bias(
    rule: Rule, source: Quantization, output: Quantization, count: int
) -> Derived:
    multiply_add = fused if rule == FUSED_INPUT_BIAS else unfused
    scale = np.float32(source.scale) / np.float32(output.scale)
    bias = np.float32(-source.zero_point) * scale * np.float32(count)
    offset = np.float64(output.zero_point)
    return lambda total: quant.round_half_away(multiply_add(total, scale, bias)) + offset, {}
