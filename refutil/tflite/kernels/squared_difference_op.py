"""SQUARED_DIFFERENCE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization
from refutil.tflite.kernel import QUANTIZED, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._arithmetic import at_common_scale, offsets, quantizations
from refutil.tflite.kernels._binary_samples import POOL, ROWS, SHAPE, SHAPES
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import REACH, Draw, Sample, Samples, saturating


def _in_floats(first: Traced, second: Traced) -> Traced:
    difference = first - second
    return difference * difference


def _samples(draw: Draw) -> Samples:
    within = 23_000 if draw.dtype == np.int32 else None  # so that the square fits
    for name, shapes in SHAPES.items():
        yield draw.case(name, *(draw.operand(shape, within=within) for shape in shapes))
    shared = draw.shared_quantization()
    yield draw.case("equal_scales", *(draw.operand(SHAPE, shared, within) for _ in "12"))
    if not draw.quantized:
        return
    yield saturating(draw.case("saturation", draw.operand(SHAPE), draw.operand(SHAPE)))
    for end, extreme in draw.extreme_zero_points():
        yield draw.case(f"zero_point_{end}", draw.operand(SHAPE, extreme), draw.operand(SHAPE))

    def rounding(draw: Draw, rows: int) -> Sample:
        coarse, fine = draw.quantization(), draw.quantization(REACH / 8)
        output = Quantization(draw.scale_near(8 * coarse.scale**2), coarse.zero_point)
        operands = (draw.operand((rows,), each, 30) for each in (coarse, fine))
        return draw.case("rounding", *operands, output=output)

    yield from rules_apart(draw, rounding, ROWS, POOL)


@kernel(
    "SQUARED_DIFFERENCE",
    types=["float32", "float16", "int8", "int16", "int32"],
    options_table="SquaredDifferenceOptions",
    rules={"quantized": Rules(DOUBLE_ROUNDING_AWAY)},
    floats=_in_floats,
    samples=_samples,
)
def squared_difference(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """(input1 - input2) ** 2, broadcast. int32 wraps."""
    shape = broadcast_shape(input1, input2)
    if input1.dtype not in QUANTIZED:
        return Plan(shape, input1.dtype, lambda first, second: np.square(first - second))
    scales = quantizations(context, input1, input2, strict=False)
    choice = context.choose("quantized")
    rule, output = choice.requantization, scales[2]
    left_shift = 0 if input1.dtype == np.int16 else 7  # the most that keeps the square in int32
    terms, unit, parameters = at_common_scale(scales, left_shift, rule.prepare)
    rescale = rule.prepare(unit, unit, output.scale)

    def compute(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
        return rescale(np.square(np.subtract(*terms(first, second)))) + output.zero_point

    return Plan(
        shape,
        context.dtype,
        compute,
        limits=dtypes.integer_range(context.dtype),
        parameters=offsets(scales) | parameters | rule.parameters(unit, unit, output.scale),
        choice=choice,
    )
