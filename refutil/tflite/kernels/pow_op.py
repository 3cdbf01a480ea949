"""POW."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._binary_samples import SHAPE, SHAPES
from refutil.tflite.kernels._checks import broadcast_shape, require
from refutil.tflite.samples import Draw, Samples


def _in_floats(base: Traced, exponent: Traced) -> Traced:
    # A whole power may be taken by repeated multiplication.
    budget = Budget(extra=lambda size, _, power: size * np.minimum(np.abs(power), 256) / 2)
    return maths.approximate(np.power, budget, base, exponent)


def _samples(draw: Draw) -> Samples:
    for name, (base, exponent) in SHAPES.items():
        whole = draw.rng.integers(4, size=exponent).astype(draw.dtype)
        yield draw.case(name, draw.values(base, within=4), whole)
    if dtypes.is_float(draw.dtype):
        yield draw.case("fractions", draw.values(SHAPE, 2, 1.5), draw.values(SHAPE, within=2))
    else:
        yield draw.case("large", draw.values(SHAPE, within=5), draw.values(SHAPE, 10, 3))


@kernel(
    "POW",
    types=["float32", "int32"],
    options_table="PowOptions",
    floats=_in_floats,
    samples=_samples,
)
def pow(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 ** input2, broadcast. Integers wrap."""
    return Plan(broadcast_shape(input1, input2), input1.dtype, _power)


def _power(base: NDArray[Any], exponent: NDArray[Any]) -> Any:
    least = exponent.min(initial=0)
    require(least >= 0, f"input2 is int32, so it must not be negative, got {least}")
    return np.power(dtypes.widen(base), dtypes.widen(exponent))
