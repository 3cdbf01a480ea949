"""HARD_SWISH."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import quant
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Quantized, Rule
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import per_tensor, require
from refutil.tflite.kernels._simd import in_vector_loop
from refutil.tflite.kernels._unary import quantized_plan
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples

SIXTEEN_BITS = Rule(
    "fixed-point-16-bit", "a product of 16-bit fractions that truncates, and shifts with ties away"
)
UP_BY_8 = Rule(
    "fixed-point-16-bit/up-by-8-elements",
    "fixed-point-16-bit, but in whole groups of 8 elements the product rounds down, and shifts "
    "round ties up",
)
_EXTRA_BITS = 7  # an 8-bit input, less its zero point, has this much room in int16


def _in_floats(x: Traced) -> Traced:
    # XNNPACK multiplies x by x / 6 + 0.5, whose rounding error does not shrink near -3.
    budget = Budget(1, lambda size, x: np.abs(x) * (np.abs(x) < 3.001) / 2)
    return maths.approximate(lambda x: x * np.clip(x + 3, 0, 6) / 6, budget, x)


def _samples(draw: Draw) -> Samples:
    for case in directed_cases(draw):
        if case.output and isinstance(input := case.operands[0], Quantized):
            scale = max(case.output.scale, input.quantization.scale / 100)  # or Prepare refuses it
            case = replace(case, output=Quantization(scale, case.output.zero_point))
        yield case
    if draw.quantized:  # the ramp's multiplier shifts right for a fine input, and left otherwise
        for name, reach in {"fine_input": 0.5, "coarse_input": 100}.items():
            yield draw.case(name, draw.operand(MATRIX, draw.quantization(reach)))
        yield from rules_apart(draw, _rounding, rows=3, pool=32)


def _rounding(draw: Draw, rows: int) -> Sample:
    """The input is so fine that the ramp is shifted right."""
    source = draw.quantization(0.5)
    output = Quantization(draw.scale_near(source.scale / 2), source.zero_point)
    return draw.case("rounding", draw.operand((rows, 19), source), output=output)


@kernel(
    "HARD_SWISH",
    types=["float32", "uint8", "int8"],
    options_table="HardSwishOptions",
    rules={"8-bit": Rules(SIXTEEN_BITS, litert_arm64=UP_BY_8)},
    floats=_in_floats,
    samples=_samples,
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def hard_swish(context: Context, input: Tensor) -> Plan:
    """x * clamp(x + 3, 0, 6) / 6. Quantized, it is worked out in 16-bit fixed point."""
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype)
    source, output = per_tensor("input", input), per_tensor("output", context)
    output_multiplier, output_shift = _multiplier(source, output.scale)
    ramp_multiplier, ramp_shift = _multiplier(source, 3 / 2**15)
    require(output_shift <= 0, "the scale of input must be under 128 times the output's")
    choice = context.choose("8-bit")

    def steps(values: NDArray[Any], *, in_vectors: bool = False) -> NDArray[Any]:
        shifted_right = quant.rounding_shift_right if in_vectors else quant.rounding_divide_by_pot
        x = (values.astype(np.int64) - source.zero_point) << _EXTRA_BITS
        # x / 3, saturated to [-1, 1]. The last bit of a left shift comes after the multiplier.
        ramp = _times(_shifted_left(x, ramp_shift - 1), ramp_multiplier)
        ramp = _shifted_left(ramp, min(ramp_shift, 1))
        ramp = (shifted_right(ramp, max(-ramp_shift, 0)) + 2**15) >> 1
        product = ramp * _times(x, output_multiplier)
        high = product >> 15 if in_vectors else np.sign(product) * (np.abs(product) >> 15)
        return shifted_right(high, -output_shift)

    def by_8(values: NDArray[Any]) -> NDArray[Any]:
        whole = in_vector_loop(values.size, 8).reshape(values.shape)
        return np.where(whole, steps(values, in_vectors=True), steps(values))

    parameters = {
        "input_zero_point": source.zero_point,
        "output_multiplier_fixedpoint_int16": output_multiplier,
        "output_multiplier_exponent": output_shift,
        "reluish_multiplier_fixedpoint_int16": ramp_multiplier,
        "reluish_multiplier_exponent": ramp_shift,
    }
    function = by_8 if choice.rule == UP_BY_8 else steps
    return quantized_plan(context, input, output, function, parameters, choice)


def _multiplier(source: Quantization, scale: float) -> tuple[int, int]:
    """A 16-bit multiplier and a shift, which take the widened input to `scale`."""
    ratio = quant.FLOAT32_EVEN.scale(source.scale, 2.0**-_EXTRA_BITS, scale)
    multiplier, shift = quant.quantize_multiplier(ratio)
    return min(int(quant.rounding_shift_right(multiplier, 16)), 2**15 - 1), int(shift)


def _times(values: NDArray[Any], multiplier: int) -> NDArray[Any]:
    return quant.saturating_rounding_doubling_high_mul(values, multiplier, bits=16)


def _shifted_left(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.asarray(np.clip(values << max(count, 0), -(2**15), 2**15 - 1))
