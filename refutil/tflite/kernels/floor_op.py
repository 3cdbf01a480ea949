"""FLOOR."""

from refutil.numerics import maths
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._unary_samples import unary_cases


@kernel("FLOOR", types=["float32"], floats=maths.elementwise("floor"), samples=unary_cases)
def floor(context: Context, input: Tensor) -> Plan:
    """The greatest whole number that is not above x."""
    return Plan(input.shape, input.dtype)
