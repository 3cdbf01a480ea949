"""SQRT and SQUARE."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.quant import Rule
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import per_tensor, require
from refutil.tflite.kernels._unary import quantized_plan
from refutil.tflite.kernels._unary_samples import positive_cases, unary_cases
from refutil.tflite.samples import Draw, Samples

TRUNCATED = Rule("float32-truncated", "the root in float32, rounded towards zero")
NEAREST = Rule("float32-nearest", "the root in float32, with ties away from zero")

_BUDGET = Budget(2)  # XNNPACK multiplies x by an estimate of 1 / sqrt(x)


def _samples(draw: Draw) -> Samples:
    yield from positive_cases(draw)
    if not draw.quantized:  # x * rsqrt(x) is NaN at 0
        yield draw.case("zero", (np.arange(19) % 3).astype(draw.dtype))


@kernel(
    "SQRT",
    types=["float32", "float16", "int8", "int16"],
    rules={"quantized": Rules(TRUNCATED, others=[NEAREST])},
    floats=partial(maths.approximate, np.sqrt, _BUDGET),
    samples=_samples,
    traits=Trait.APPROXIMATES_ROOT,
)
def sqrt(context: Context, input: Tensor) -> Plan:
    """The square root. Quantized, x must not be negative."""
    if dtypes.is_float(input.dtype):
        return Plan(input.shape, input.dtype)
    source, output = per_tensor("input", input), per_tensor("output", context)
    choice = context.choose("quantized")

    def steps(values: NDArray[Any]) -> NDArray[Any]:
        x = (values.astype(np.float32) - source.zero_point) * source.scale
        require(x.min(initial=0) >= 0, "input is quantized, so it must not be negative")
        root = np.minimum(np.sqrt(x) / output.scale, 2**24)
        return (quant.round_half_away(root) if choice.rule == NEAREST else root).astype(np.int64)

    parameters = {"input_zero_point": source.zero_point}
    return quantized_plan(context, input, output, steps, parameters, choice)


@kernel(
    "SQUARE",
    types=["float32", "float16"],
    options_table="SquareOptions",
    floats=lambda x: x * x,
    samples=unary_cases,
)
def square(context: Context, input: Tensor) -> Plan:
    """x * x."""
    return Plan(input.shape, input.dtype)
