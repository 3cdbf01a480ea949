"""FLOOR, CEIL and ROUND."""

import numpy as np

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._unary_samples import unary_cases
from refutil.tflite.samples import Draw, Samples


def _samples(draw: Draw) -> Samples:
    yield from unary_cases(draw)
    halves = (np.arange(-17, 18) / 2).astype(draw.dtype)
    beside = [np.nextafter(halves, draw.dtype.type(end)) for end in (-np.inf, np.inf)]
    # Those beside zero are subnormal, which a runtime may flush.
    yield draw.case("halves", np.where(halves == 0, halves, [halves, *beside]))
    last = 2.0 ** np.finfo(draw.dtype).nmant  # from here on there are no fractions
    large = np.outer([1, -1], [last - 1.5, last - 0.5, last + 1, 2 * last - 1, 32 * last])
    yield draw.case("large", large.astype(draw.dtype))
    if draw.dtype == np.float32:
        yield draw.case(
            "past_int32",
            np.outer([1, -1], 2.0 ** np.array([31, 32, 40, 63, 70])).astype(draw.dtype),
        )


def _to_even(x: Traced) -> Traced:
    return maths.apply("round", x.shape, x, ties_away=False)


@kernel("FLOOR", types=["float32", "float16"], floats=maths.elementwise("floor"), samples=_samples)
def floor(context: Context, input: Tensor) -> Plan:
    """The greatest whole number that is not above x."""
    return Plan(input.shape, input.dtype)


@kernel("CEIL", types=["float32", "float16"], floats=maths.elementwise("ceil"), samples=_samples)
def ceil(context: Context, input: Tensor) -> Plan:
    """The least whole number that is not below x."""
    return Plan(input.shape, input.dtype)


@kernel("ROUND", types=["float32", "float16"], floats=_to_even, samples=_samples)
def round(context: Context, input: Tensor) -> Plan:
    """The nearest whole number, with ties to even."""
    return Plan(input.shape, input.dtype)
