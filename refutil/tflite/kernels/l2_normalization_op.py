"""L2_NORMALIZATION, along the last axis."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import quant
from refutil.numerics import maths
from refutil.quant import DOUBLE_ROUNDING_AWAY, transcendental
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import per_tensor, require_rows
from refutil.tflite.kernels._output import fixed
from refutil.tflite.kernels._unary import quantized_plan
from refutil.tflite.kernels._unary_samples import directed_cases
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples

_LEAST_NORM = float(np.float32(1e-6))


def _samples(draw: Draw) -> Samples:
    def long_rows(draw: Draw, rows: int) -> Sample:
        """Only a norm above about 1,000 is divided by with a right shift, which rounds again."""
        source = draw.quantization(zero_point=draw.ends[0])
        return draw.case("rounding", draw.operand((rows, 99), source))

    yield from directed_cases(draw)
    if draw.quantized:
        yield from rules_apart(draw, long_rows, rows=1, pool=64)
    else:
        reaches = np.array([[0], [1e-8], [1e-7], [1e-6], [1e-3]], np.float32)
        yield draw.case("least_norm", draw.values((5, 21), within=1) * reaches)


@kernel(
    "L2_NORMALIZATION",
    types=["float32", "uint8", "int8"],
    options_table="L2NormOptions",
    rules={"8-bit": Rules(DOUBLE_ROUNDING_AWAY)},
    floats=partial(maths.l2_normalize, least_norm=_LEAST_NORM),
    samples=_samples,
    traits=Trait.APPROXIMATES_ROWS | Trait.IGNORES_SCALE,
)
def l2_normalization(context: Context, input: Tensor) -> Plan:
    """x / sqrt(sum(x * x)). A float norm counts as at least 1e-6."""
    require_rows("input", input)
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype)
    zero_point = per_tensor("input", input).zero_point
    output = fixed(context, 1 / 128, 128 if input.dtype == np.uint8 else 0)
    choice = context.choose("8-bit")

    def steps(values: NDArray[Any]) -> NDArray[Any]:
        x = values.astype(np.int64) - zero_point
        multiplier, shift = transcendental.inverse_square_root((x * x).sum(-1, keepdims=True))
        # The two types bring in the output's scale at different points, and so round differently.
        x, shift = (x * 128, shift) if input.dtype == np.uint8 else (x, shift + 7)
        if choice.rule == DOUBLE_ROUNDING_AWAY:  # which depends on how the scale is split
            return quant.multiply_by_quantized_multiplier(x, multiplier, shift)
        return choice.requantization(x, np.ldexp(multiplier, shift - 31))

    return quantized_plan(context, input, output, steps, {"input_zero_point": zero_point}, choice)
