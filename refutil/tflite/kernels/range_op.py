"""RANGE."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Constant, Context, Plan, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.samples import Draw, Samples


def _samples(draw: Draw) -> Samples:
    ranges = {"counting": (0, 19, 1), "steps": (-5, 37, 3), "backwards": (20, -22, -6)}
    fractions = {"fractions": (-1.5, 2.25, 0.1)} if dtypes.is_float(draw.dtype) else {}
    for name, numbers in {**ranges, **fractions}.items():
        yield draw.case(name, *(np.array(each, draw.dtype) for each in numbers))


def _terms(count: int, start: NDArray[Any], delta: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.arange(count) > 0, delta, start)


def _running_sum(start: Traced, limit: Traced, delta: Traced, count: int) -> Traced:
    """LiteRT adds `delta` again and again, so its rounding errors build up."""
    terms = maths.exactly(partial(_terms, count), (count,), start, delta)
    return maths.apply("cumsum", (count,), terms, axis=0, reverse=False)


@kernel(
    "RANGE",
    types=["float32", "int32", "int64"],
    options_table="RangeOptions",
    floats=_running_sum,
    samples=_samples,
)
def range(context: Context, start: Constant, limit: Constant, delta: Constant) -> Plan:
    """start, start + delta, and so on, up to but not including `limit`."""
    for name, operand in {"start": start, "limit": limit, "delta": delta}.items():
        require_type(name, operand, start.dtype.name)
        require_rank(name, operand, 0)
    first, last, step = (each.data.item() for each in (start, limit, delta))
    require(
        (step > 0 and first <= last) or (step < 0 and first >= last),
        f"a delta of {step} does not lead from start {first} to limit {last}",
    )
    if not dtypes.is_float(start.dtype):
        count = -((first - last) // step)
        return Plan((count,), start.dtype, lambda: first + step * np.arange(count))
    with np.errstate(all="ignore"):
        steps = (limit.data - start.data) / delta.data  # in float32, which decides the count
    require(np.isfinite(steps), f"the range from {first} to {last} has no end")
    return Plan((math.ceil(steps),), start.dtype, settings={"count": math.ceil(steps)})
