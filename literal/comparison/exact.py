"""Whether an error is within a bound, decided as real arithmetic would decide it.

Every function takes finite values. Rounding is monotonic, so comparing two rounded quantities
settles all but ties, and the rounding errors, which float64 holds exactly, settle those.
"""

from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

_LARGEST_EXACT_INTEGER = 2**53
_SPLITTER = 2.0**27 + 1  # Veltkamp's: cuts a float64 into two halves of 26 bits


def within_abs(expected: NDArray[Any], actual: NDArray[Any], bound: NDArray[Any]) -> Mask:
    """|actual - expected| <= bound, for any mix of int64, uint64 and float64."""
    if expected.dtype == actual.dtype != np.float64:
        return _integer_at_most(dtypes.integer_distance(expected, actual), bound)
    error, residue = _distance(expected.astype(np.float64), actual.astype(np.float64))
    within = (error < bound) | ((error == bound) & (residue <= 0)) | (bound == np.inf)
    huge = beyond_float64(expected) | beyond_float64(actual) | beyond_float64(bound)
    if huge.any():
        bounds = np.broadcast_to(bound, huge.shape)[huge].astype(object)
        within[huge] = abs(_fractions(actual[huge]) - _fractions(expected[huge])) <= bounds
    return np.asarray(within)


def within_rel(expected: Floats, actual: Floats, bound: float) -> Mask:
    """|actual - expected| <= bound * |expected|."""
    if bound == np.inf:
        return np.ones(expected.shape, bool)
    # Halving is exact for values so large that their difference overflows.
    scale = np.where(np.isinf(actual - expected), 0.5, 1.0)
    expected, actual = expected * scale, actual * scale
    error, residue = _distance(expected, actual)
    # The product is taken on significands, where it can neither overflow nor underflow.
    (size, size_exponent), (rate, rate_exponent) = np.frexp(np.abs(expected)), np.frexp(bound)
    limit, limit_residue = _product(size, rate)
    shift = -size_exponent - rate_exponent
    scaled = np.ldexp(error, shift)
    tie_holds = np.where(
        limit_residue == 0, residue <= 0, np.ldexp(residue, shift) <= limit_residue
    )
    within = (scaled < limit) | ((scaled == limit) & tie_holds)
    return np.asarray(np.where(limit == 0, error == 0, within))


def within_ulp(expected: Floats, actual: Floats, dtype: DType, bound: float) -> Mask:
    """Whether `expected` is at most `bound` steps of `dtype` from `actual`, which has that type."""
    steps, fraction = ulp_error_parts(expected, actual, dtype)
    return within_abs(steps, fraction, np.asarray(bound))


def ulp_error_parts(
    expected: Floats, actual: Floats, dtype: DType
) -> tuple[NDArray[np.uint64], Floats]:
    """The error in steps of `dtype` is |steps - fraction|: a wider value lies between steps."""
    info = dtypes.finfo(dtype)
    nearest = dtypes.round_to(np.clip(expected, float(info.min), float(info.max)), dtype)
    fraction = (expected - dtypes.widen(nearest)) / dtypes.ulp_size(expected, dtype)
    steps = dtypes.ulp_distance(nearest, dtypes.round_to(actual, dtype))
    return steps, np.where(actual < dtypes.widen(nearest), -fraction, fraction)


def beyond_float64(array: NDArray[Any]) -> Mask:
    """Marks integers that float64 might round."""
    if array.dtype == np.float64:
        return np.zeros(array.shape, bool)
    return (array > _LARGEST_EXACT_INTEGER) | (array < -_LARGEST_EXACT_INTEGER)


def _integer_at_most(distance: NDArray[np.uint64], bound: NDArray[Any]) -> Mask:
    unlimited = bound >= 2.0**64 if bound.dtype == np.float64 else np.False_
    return np.asarray(unlimited | (distance <= np.where(unlimited, 0, bound).astype(np.uint64)))


def _distance(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """|first - second| rounded, and what the rounding lost (Dekker's fast two-sum)."""
    swap = np.abs(first) < np.abs(second)
    large, small = np.where(swap, second, first), np.where(swap, first, second)
    difference = large - small
    residue = (large - difference) - small
    # An overflowed difference is beyond every finite bound.
    return np.abs(difference), np.where(difference < 0, -residue, residue)


def _product(first: Floats, second: Any) -> tuple[Floats, Floats]:
    """first * second rounded, and what the rounding lost (Dekker's two-product)."""
    product = first * second
    (a_high, a_low), (b_high, b_low) = _halves(first), _halves(second)
    residue = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return product, residue


def _halves(value: Any) -> tuple[Any, Any]:
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high


def _fractions(array: NDArray[Any]) -> NDArray[np.object_]:
    return np.array([Fraction(value) for value in array.tolist()], dtype=object)
