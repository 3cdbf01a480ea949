"""SIN, COS and ATAN2."""

from functools import partial

import numpy as np

from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._binary_samples import SHAPE
from refutil.tflite.kernels._checks import broadcast_shape, require
from refutil.tflite.kernels._unary_samples import unary_cases
from refutil.tflite.samples import Draw, Samples

# XNNPACK rounds the angle as it takes whole turns away, so its error does not shrink near a root.
_BUDGET = Budget(2, lambda size, x: 2 * np.minimum(np.abs(x), 1))


def _atan2_samples(draw: Draw) -> Samples:
    for name, shape in {"typical": SHAPE, "short": (3,)}.items():
        yield draw.case(name, draw.values(shape), draw.values(shape))
    yield draw.case("axes", *np.meshgrid(*[np.array([-2, -0.0, 0, 3], draw.dtype)] * 2))


@kernel(
    "SIN",
    types=["float32", "float16"],
    floats=partial(maths.approximate, np.sin, _BUDGET),
    samples=unary_cases,
)
def sin(context: Context, input: Tensor) -> Plan:
    """The sine of an angle in radians."""
    return Plan(input.shape, input.dtype)


@kernel(
    "COS",
    types=["float32", "float16"],
    options_table="CosOptions",
    floats=partial(maths.approximate, np.cos, _BUDGET),
    samples=unary_cases,
)
def cos(context: Context, input: Tensor) -> Plan:
    """The cosine of an angle in radians."""
    return Plan(input.shape, input.dtype)


@kernel(
    "ATAN2",
    types=["float32", "float16", "float64"],
    options_table="ATan2Options",
    floats=maths.elementwise("atan2"),
    samples=_atan2_samples,
)
def atan2(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The angle of the point (x, y) = (input2, input1), from -pi to pi. Nothing broadcasts."""
    require(input1.shape == input2.shape, f"input2 must be like input1, {input1}, got {input2}")
    return Plan(broadcast_shape(input1, input2), input1.dtype)
