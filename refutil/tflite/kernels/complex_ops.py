"""REAL, IMAG and COMPLEX_ABS, which take a real number from each complex one."""

from functools import partial

import numpy as np

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases
from refutil.tflite.samples import Draw, Samples

_TYPES = ["complex64->float32", "complex128->float64"]
_part = partial(kernel, types=_TYPES, floats="exact", samples=directed_cases)


def _magnitude(z: Traced) -> Traced:
    return maths.apply("abs", z.shape, z, dtype=dtypes.part_type(z.dtype))


def _magnitude_samples(draw: Draw) -> Samples:
    yield from directed_cases(draw)
    reach = float(dtypes.finfo(draw.output_dtype).max) ** 0.75
    yield draw.case("squares_overflow", draw.values(MATRIX, within=reach))


@_part("REAL")
def real(context: Context, input: Tensor) -> Plan:
    """The real part."""
    return Plan(input.shape, context.dtype, np.real)


@_part("IMAG")
def imag(context: Context, input: Tensor) -> Plan:
    """The imaginary part."""
    return Plan(input.shape, context.dtype, np.imag)


@kernel("COMPLEX_ABS", types=_TYPES, floats=_magnitude, samples=_magnitude_samples)
def complex_abs(context: Context, input: Tensor) -> Plan:
    """The magnitude."""
    return Plan(input.shape, context.dtype)
