"""The values that cases are given, for every element type."""

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.dtypes import DType

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


@cache
def has(dtype: DType, number: float) -> bool:
    return bool(held(dtype, [number]).size)


def held(dtype: DType, numbers: ArrayLike) -> Array:
    """Those of `numbers` that the type holds exactly."""
    if not dtypes.is_inexact(dtype):
        low, high = dtypes.integer_range(dtype)
        whole = [int(n) for n in np.array(numbers, object) if low <= n <= high and n == int(n)]
        return dtypes.round_to(np.array(whole, dtypes.wide_type(dtype)), dtype)
    given = np.asarray(numbers, dtypes.wide_type(dtype))
    rounded = dtypes.round_to(given, dtype)
    back = dtypes.widen(rounded)
    is_same = (back == given) & (np.signbit(back.real) == np.signbit(given.real))
    return np.asarray(rounded[is_same | (np.isnan(back) & np.isnan(given))])


def fitted(dtype: DType, numbers: ArrayLike) -> Array:
    """The nearest finite values of an inexact type."""
    if dtypes.is_float(dtype):
        info = dtypes.finfo(dtype)
        numbers = np.clip(numbers, float(info.min), float(info.max))
    return dtypes.round_to(numbers, dtype)


def bounds(dtype: DType) -> tuple[Any, Any]:
    """The identities of maximum and of minimum."""
    if not dtypes.is_inexact(dtype):
        return dtypes.integer_range(dtype)
    if dtypes.is_complex(dtype):
        return complex(-math.inf, -math.inf), complex(math.inf, math.inf)
    info = dtypes.finfo(dtype)
    return (-math.inf, math.inf) if has(dtype, math.inf) else (float(info.min), float(info.max))


def ordinary(
    rng: Generator, dtype: DType, shape: Shape, low: float = -4.0, high: float = 4.0
) -> Array:
    """Floats between `low` and `high`, or integers of every magnitude."""
    if dtypes.is_complex(dtype):
        return fitted(dtype, rng.uniform(low, high, shape) + 1j * rng.uniform(low, high, shape))
    if dtypes.is_float(dtype):
        numbers = rng.uniform(low, high, shape)
        return fitted(dtype, numbers if has(dtype, -1.0) else np.abs(numbers))
    shifts = rng.integers(0, dtypes.bit_width(dtype), shape).astype(dtypes.wide_type(dtype))
    return dtypes.round_to(dtypes.widen(any_integers(rng, dtype, shape)) >> shifts, dtype)


def any_integers(rng: Generator, dtype: DType, shape: Shape) -> Array:
    low, high = dtypes.integer_range(dtype)
    drawn = rng.integers(low, high, shape, dtypes.wide_type(dtype), endpoint=True)
    return dtypes.round_to(drawn, dtype)


def scaled(rng: Generator, dtype: DType, shape: Shape, least: float, most: float) -> Array:
    """Normal floats of either sign, with magnitudes from 2**least to 2**most."""
    info = dtypes.finfo(dtype)
    least, most = np.clip([least, most], int(info.minexp), math.log2(float(info.max)) - 1e-9)

    def part() -> Array:
        signs = rng.choice([-1, 1] if has(dtype, -1.0) else [1], shape)
        return np.asarray(signs * np.exp2(rng.uniform(least, most, shape)))

    return fitted(dtype, part() + 1j * part() if dtypes.is_complex(dtype) else part())


@cache
def special(dtype: DType) -> Array:
    """Zeros, infinities, NaN, small whole numbers and ties, or the ends of an integer type."""
    if dtypes.is_complex(dtype):
        # StableHLO leaves complex infinities and NaN to the implementation.
        return held(dtype, [0, 1, -1, 1j, -1j, 2, -2, 2j, 0.5, -0.5j, 1 + 1j, -3 - 4j])
    if dtypes.is_float(dtype):
        sizes = [0.0, math.inf, 1.0, 0.5, 2.0, 2.5, 3.0]
        return held(dtype, [*sizes, *(-each for each in sizes), 1.5, math.nan])
    low, high = dtypes.integer_range(dtype)
    half = 2 ** (dtypes.bit_width(dtype) // 2)
    near = {low, low + 1, high, high - 1, high // 2, high // 2 + 1, half, half - 1}
    return held(dtype, sorted(near | {0, 1, -1, 2, -2, 3, 7, dtypes.bit_width(dtype) - 1}))


@cache
def extreme(dtype: DType) -> Array:
    """The ends of a float type's normal range, and where its steps reach 1."""
    info = dtypes.finfo(dtype)
    most, least, step = float(info.max), float(info.smallest_normal), float(info.eps)
    signed = [most, least, math.sqrt(most) * 2, 0.5 - step / 4, 1 / step - 0.5]
    others = [most / 2, 1 / step + 1, 1 + step, 1 - step / 2, math.log(most) - 0.25]
    negated = [-each for each in signed if has(dtype, -1.0)]
    return fitted(dtype, [*signed, *negated, *others, math.log(most) + 0.5])


@cache
def subnormal(dtype: DType) -> Array:
    """Subnormals, and normal numbers to combine them with."""
    info = dtypes.finfo(dtype)
    least, normal = float(info.smallest_subnormal), float(info.smallest_normal)
    return held(dtype, [least, -least, 3 * least, normal / 2, least - normal, normal, 1, -2])


def data(rng: Generator, dtype: DType, shape: Shape, with_special: bool = False) -> Array:
    """Values that seldom repeat, so that one in the wrong place shows."""
    if not dtypes.is_inexact(dtype):
        return any_integers(rng, dtype, shape)
    drawn = scaled(rng, dtype, shape, -6, 6)
    if not with_special:
        return drawn
    rare = np.concatenate([special(dtype), extreme(dtype)])
    return np.asarray(np.where(rng.random(shape) < 0.5, rng.choice(rare, shape), drawn), dtype)


def terms(rng: Generator, dtype: DType, shape: Shape, length: int, factors: int = 1) -> Array:
    """For sums of `length` terms, each a product of so many `factors`.

    A type of few bits gets mostly zeros, and otherwise ones. Its sums then stay small and whole,
    where the order of the additions does not matter.
    """
    length = max(length, 1)
    if dtypes.is_complex(dtype):
        return fitted(dtype, rng.normal(size=shape) + 1j * rng.normal(size=shape))
    if dtypes.is_float(dtype) and dtypes.bit_width(dtype) >= 16:
        return fitted(dtype, rng.normal(size=shape))
    if dtypes.is_float(dtype):
        room = min(2.0 ** (int(dtypes.finfo(dtype).nmant) + 1), float(dtypes.finfo(dtype).max))
    else:
        room = dtypes.integer_range(dtype)[1]
    most = int((min(room, 2**63 - 1) / length) ** (1 / factors) * (1 - 1e-9))
    if most and not dtypes.is_float(dtype):
        return dtypes.round_to(rng.integers(-most * has(dtype, -1), most + 1, shape), dtype)
    density = min(0.8, max(room / 3, 0.7) / length) ** (1 / factors)
    signs = rng.choice([-1, 1] if has(dtype, -1) else [1], shape)
    return dtypes.round_to(signs * (rng.random(shape) < density), dtype)
