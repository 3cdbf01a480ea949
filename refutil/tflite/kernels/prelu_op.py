"""PRELU."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantization
from refutil.quant.fixed_point import Integers
from refutil.tflite.kernel import Constant, Context, Operand, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import per_tensor, require, require_type
from refutil.tflite.kernels._unary import RESCALING, leaky, rescaling_plan
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import REACH, Draw, Sample, Samples, saturating

_IMAGE = (1, 3, 5, 7)
_SHAPES = {
    "typical": (_IMAGE, (1, 1, 7)),
    "short": ((3,), (3,)),
    "one_slope": (_IMAGE, (1,)),
    "slope_for_each_element": (_IMAGE, _IMAGE),
    "slope_for_each_row": (_IMAGE, (3, 1, 1)),
    "many_channels": ((2, 2, 2, 37), (37,)),
}


def _samples(draw: Draw) -> Samples:
    def slopes(draw: Draw, shape: Shape) -> Operand:
        if not draw.quantized:
            return draw.values(shape, within=1.5)
        narrow = replace(draw, dtype=np.dtype(np.int8)) if draw.dtype == np.int16 else draw
        return narrow.operand(shape, narrow.quantization(1))

    def rounding(draw: Draw, rows: int) -> Sample:
        source = draw.quantization()
        input = draw.operand((rows, 15), source, within=100)
        output = Quantization(draw.scale_near(4 * source.scale), source.zero_point)
        return draw.case("rounding", input, slopes(draw, (15,)), output=output)

    for name, (input, alpha) in _SHAPES.items():
        yield draw.case(name, draw.operand(input), slopes(draw, alpha))
    if not draw.quantized:
        return
    yield saturating(draw.case("saturation", draw.operand(_IMAGE), slopes(draw, (7,))))
    for end, source in draw.extreme_zero_points(REACH / 2):
        yield draw.case(f"zero_point_{end}", draw.operand(_IMAGE, source), slopes(draw, (7,)))
    yield from rules_apart(draw, rounding, rows=5, pool=512)


@kernel(
    "PRELU",
    types=["float32", "float16", "uint8", "int8", "int16"],
    rules={"quantized": RESCALING},
    floats=leaky,
    samples=_samples,
)
def prelu(context: Context, input: Tensor, alpha: Constant) -> Plan:
    """x if x >= 0, otherwise alpha * x. alpha is broadcast, and is int8 if x is int16."""
    require_type("alpha", alpha, *["int8"] * (input.dtype == np.int16), input.dtype.name)
    sizes = zip(alpha.shape[::-1], input.shape[::-1], strict=False)
    require(
        alpha.ndim <= input.ndim and all(own in (1, size) for own, size in sizes),
        f"alpha {alpha} must broadcast to the shape of input {input}",
    )
    if dtypes.is_float(input.dtype):
        return Plan(input.shape, input.dtype)
    source = per_tensor("input", input, symmetric=False)
    slope = per_tensor("alpha", alpha, symmetric=False)
    output = per_tensor("output", context, symmetric=False)
    choice = context.choose("quantized")
    rule, slopes = choice.requantization, dtypes.widen(alpha.data) - slope.zero_point
    sides = {1: (source.scale, 1.0, output.scale), 2: (source.scale, slope.scale, output.scale)}
    positive, negative = (rule.prepare(*factors) for factors in sides.values())

    def rescale(x: NDArray[Any]) -> Integers:
        return np.where(x >= 0, positive(x), negative(np.asarray(x * slopes)))

    parameters = {
        "input_offset": -source.zero_point,
        "alpha_offset": -slope.zero_point,
        "output_offset": output.zero_point,
    }
    for side, factors in sides.items():
        parameters |= {f"{name}_{side}": each for name, each in rule.parameters(*factors).items()}
    return rescaling_plan(context, input, rescale, parameters, choice)
