"""How large one rounding can be, on the backend that the user says they have."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.budgets import BUDGETS, Budget
from refutil.numerics.ensemble import Array, Runs, in_full, magnitude_range, varies

FORMATS = {"float32": 2.0**-24, "tf32": 2.0**-11, "float16": 2.0**-11, "bfloat16": 2.0**-8}
# The truncating sums of float8 on H100 and Ada: 1 sign, 8 exponent and 13 fraction bits.
FP22 = "fp22"

# The clean run is itself in float64, so its own error has to fit, with room to spare.
_FLOAT64_UNIT = 2.0**-49


@dataclass(frozen=True)
class ErrorModel:
    """What a backend may do. The first three each name a format that it may work in.

    Attributes:
        precision: for the operands of matrix products and convolutions.
        accumulate: for the running sums of products and reductions, or "fp22" for products alone.
        intermediates: for the arguments, and the result of every operation.
        reduce_terms: how many terms of a narrow type it may sum in that type, as XLA does.
        cumulative_terms: the same for a cumulative sum.
        sums_serially: whether it adds long sums term by term, where the least bias builds up.
        flushes_subnormals: whether it may flush those of float32, bfloat16 and float64.
        flushes_below: a larger magnitude under which it may flush, as it holds a narrower type.
        budgets: the error of each function that it approximates.
        approximates_in: the format whose roundoffs those count, if it is narrower than float32.
            A term of such an approximation may be flushed too.
        range: what becomes of a value too large or too small for its declared type. In a "wide"
            range it is kept, so a kernel that loses it is wrong. In the "declared" one it becomes
            infinite or zero. A program that is to be run as it stands allows "either".
    """

    precision: str | None = None
    accumulate: str | None = None
    intermediates: str | None = None
    reduce_terms: int = 32
    cumulative_terms: int = 16
    sums_serially: bool = False
    flushes_subnormals: bool = True
    flushes_below: float = 0.0
    budgets: Mapping[str, Budget] = field(default_factory=BUDGETS.copy)
    approximates_in: str | None = None
    range: Literal["wide", "declared", "either"] = "wide"

    def __post_init__(self) -> None:
        for option in "precision", "accumulate", "intermediates":
            name = getattr(self, option)
            names = [*FORMATS, FP22] if option == "accumulate" else list(FORMATS)
            if name is not None and not (isinstance(name, str) and name in names):
                raise ValueError(f"{option} must be one of {names}, not {name!r}")

    def unit(self, dtype: DType) -> float:
        """The largest relative error of storing a result."""
        return max(unit_roundoff(dtype), format_unit(self.intermediates))

    def accumulator_unit(self, dtype: DType) -> float:
        """The same for a running sum, which is at least float32 unless the user says otherwise."""
        return max(working_unit(dtype), format_unit(self.accumulate))

    def with_flushes(self, runs: Runs, dtype: DType, below: float = 1.0) -> Runs:
        """Zeroes what lies under `below` smallest normals, in some runs and in place if it can.

        A type that keeps its subnormals loses only what rounds to zero.
        """
        if flushes(dtype) and not self.flushes_subnormals:
            return runs
        least = max(underflow_error(dtype) * (below if flushes(dtype) else 0.5), self.flushes_below)
        if magnitude_range(runs[0, ...])[0] < least:
            magnitude = np.abs(runs[0])
            tiny = (magnitude < least) & (magnitude > 0)
            runs = runs if varies(runs) else in_full(runs).copy()
            np.copyto(runs[1::4], 0, where=tiny)
        return runs


def format_unit(name: str | None) -> float:
    """The error of rounding to a format or a float type. fp22 is not rounded to, but cut to."""
    if name is None or name == FP22:
        return 0.0
    return FORMATS.get(name) or unit_roundoff(dtypes.element_type(name))


@cache
def unit_roundoff(dtype: DType) -> float:
    return max(dtypes.unit_roundoff(dtype), _FLOAT64_UNIT)


def working_unit(dtype: DType) -> float:
    """Backends work out narrow types in float32."""
    return min(unit_roundoff(dtype), FORMATS["float32"])


@cache
def underflow_error(dtype: DType) -> float:
    """The most that a tiny result can lose: all of a subnormal, or one step between them."""
    info = dtypes.finfo(dtype)
    return float(info.smallest_normal if flushes(dtype) else info.smallest_subnormal)


@cache
def flushes(dtype: DType) -> bool:
    """Whether subnormals may become zero. Those of narrower ranges are normal in float32."""
    return bool(dtypes.finfo(dtype).minexp <= np.finfo(np.float32).minexp)


@cache
def _largest(dtype: DType) -> float:
    return float(dtypes.finfo(dtype).max)


def outgrown(values: Array, dtype: DType) -> Array:
    """The magnitudes of the finite values that `dtype` cannot hold."""
    if not dtypes.is_inexact(dtype) or magnitude_range(np.asarray(values))[1] <= _largest(dtype):
        return np.empty(0)
    large = values[np.abs(values) > _largest(dtype)]
    return np.asarray(
        np.abs(large[np.isfinite(large) & ~np.isfinite(dtypes.round_to(large, dtype))])
    )


def with_overflows(runs: Runs, dtype: DType) -> Runs:
    if not outgrown(runs, dtype).size:
        return runs
    stored = dtypes.widen(dtypes.round_to(runs, dtype))
    return np.where(np.isfinite(stored), runs, stored)


def underflows(values: Array, dtype: DType) -> bool:
    return dtypes.is_inexact(dtype) and magnitude_range(np.asarray(values))[0] < _least(dtype)


def with_underflows(runs: Runs, dtype: DType) -> Runs:
    if not underflows(runs, dtype):
        return runs
    return np.where(np.abs(runs) < _least(dtype), runs * 0, runs)


def _least(dtype: DType) -> float:
    """Below this, a value is flushed or rounds to zero."""
    return underflow_error(dtype) * (1 if flushes(dtype) else 0.5)


def truncated(values: Array, unit: float) -> Array:
    """Cuts float64 values down to the precision of a format with roundoff `unit`."""
    return np.asarray(np.asarray(values).view(np.int64) & -int(unit * 2**53)).view(np.float64)


def all_representable(runs: Runs, dtype: DType) -> bool:
    """Whether no value needs rounding. Every value is a float64, so there float32 stands in."""
    if unit_roundoff(dtype) == _FLOAT64_UNIT:
        dtype = np.dtype(np.complex64 if dtypes.is_complex(dtype) else np.float32)
    # A few values nearly always settle it.
    return all(
        ((dtypes.round_to(part, dtype).astype(part.dtype) == part) | np.isnan(part)).all()
        for part in (runs[-1:].flat[:16], runs)
    )


def looks_rounded(constant: float) -> bool:
    """Whether a constant seems to stand for another number, as 0.10009765625 does for 0.1."""
    return bool(
        np.isfinite(constant)
        and not constant.is_integer()
        and float(f"{constant:.4g}") != constant
        and abs(np.frexp(constant)[0]) != 0.5
    )
