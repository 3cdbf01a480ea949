"""Draws one array of any element type, to meet a need."""

from dataclasses import replace
from functools import cache
from math import prod

import numpy as np
from numpy.random import Generator

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.ensemble import Array
from refutil.stablehlo.drawing.need import Limit, Need
from refutil.stablehlo.value_types import Type

_EDGE = 0.05  # the share of a range that is left unused at each end, where functions are steep
_LEAST_INTEGER_REACH = 3


def drawn(declared: Type, need: Need, scale: float, random: Generator) -> Array:
    """Values of about the size `scale`, as far as `need` and the type allow."""
    shape, dtype = declared.shape, declared.dtype
    if not prod(shape):
        return np.zeros(shape, dtype)
    if need.distinct or need.ascending:
        need = need if _fits(need) else need.for_any_shape()
    with np.errstate(all="ignore"):
        if dtypes.is_complex(dtype):
            part, size = dtypes.part_type(dtype), scale / 2**0.5
            real = _floats(shape, part, replace(need, values=None), size, random)
            values = _with_given(
                real + 1j * _floats(shape, part, Need(), size, random), need, dtype
            )
        elif dtypes.is_float(dtype):
            values = _with_given(_floats(shape, dtype, need, scale, random), need, dtype)
        else:
            values = _stored_integers(declared, need, scale, random)
    return dtypes.round_to(values, dtype).reshape(shape)


def limits_of(declared: Type) -> tuple[float, float]:
    """The least and greatest finite number that every element can stand for."""
    if dtypes.is_inexact(declared.dtype):
        info = dtypes.finfo(declared.dtype)
        return float(info.min), float(info.max)
    (low, high), step, zero = _grid(declared)
    return float(np.max((float(low) - zero) * step)), float(np.min((float(high) - zero) * step))


def usual_scale(declared: Type) -> float:
    """Narrow integers fill their type. Wider ones leave room for sums of their products."""
    if dtypes.is_inexact(declared.dtype):
        return 1
    (low, high), step, zero = _grid(declared)
    bits = dtypes.bit_width(declared.dtype)
    reach = np.max(np.maximum(zero - low, high - zero)) if bits <= 8 else 2 ** (bits * 3 / 8)
    return float(reach * np.max(step) / 2)


def distinct_below(count: int, shape: tuple[int, ...], random: Generator) -> Array:
    """Integers that all differ, or if they are too few, differ along each axis that they can."""
    if prod(shape) <= count:
        return np.asarray(random.choice(count, shape, replace=False))
    lines = [np.resize(random.permutation(count), size) for size in shape]
    return np.asarray(sum(np.ix_(*lines)) % count)


def _grid(declared: Type) -> tuple[tuple[int, int], Array, Array]:
    """The range of the stored integers, the step between them, and the one that stands for 0."""
    if not (quantization := declared.quantization):
        return dtypes.integer_range(declared.dtype), np.array(1.0), np.array(0.0)
    along = [-1 if axis == quantization.axis else 1 for axis in range(len(declared.shape))]
    step, zero = (np.reshape(x, along) for x in (quantization.scales, quantization.zero_points))
    return quantization.limits, step, zero.astype(float)


def _fits(need: Need) -> bool:
    """Whether the need has values to offer, and they meet the rest of it."""
    if (values := need.values) is None:
        return False
    wrong = (values.real < need.low) | (values.real > need.high) | (need.nonzero & (values == 0))
    return not np.any(wrong)


def _with_given(values: Array, need: Need, dtype: DType) -> Array:
    if need.values is None or not _fits(need):
        return values
    given = need.values if np.iscomplexobj(values) else need.values.real
    # The type may lack such a value, as float8_e8m0fnu lacks 0.
    stored = dtypes.widen(dtypes.round_to(given, dtype))
    return np.where((np.isfinite(stored) | (stored == given)) & ~np.isnan(given), given, values)


def _allowed(need: Need, least: Limit, most: Limit) -> tuple[Array, Array]:
    """Limits that the type cannot meet are ignored, as the nearest value would be a constant."""
    low, high = np.maximum(need.low, least), np.minimum(need.high, most)
    return np.where(low <= high, low, least), np.where(low <= high, high, most)


def _window(low: Array, high: Array, reach: Limit) -> tuple[Array, Array]:
    """The part of the range that is nearest to zero."""
    nearest = np.clip(0, low, high)
    reach = np.maximum(reach, np.abs(nearest))
    return np.maximum(low, nearest - reach), np.minimum(high, nearest + reach)


def _stored_integers(declared: Type, need: Need, scale: float, random: Generator) -> Array:
    shape, dtype = declared.shape, declared.dtype
    (least, most), step, zero = _grid(declared)
    need = need.mapped(lambda real: real / step)
    whole = need.within(np.ceil(need.low), np.floor(need.high))
    low, high = _allowed(whole, float(least) - zero, float(most) - zero)
    if not need.spread:
        reach = np.maximum(np.round(2 * scale / step), _LEAST_INTEGER_REACH)
        low, high = _window(low, high, np.maximum(reach, prod(shape) * need.distinct))
    first, last = (dtypes.truncate_to(np.asarray(end + zero), dtype) for end in (low, high))
    # Zero is skipped by drawing from one value fewer, and moving up those from zero on.
    skips = np.asarray(need.nonzero & (low <= 0) & (high >= 0) & (low < high))
    if need.distinct and np.ptp(first) == 0:
        count = min(int(last.min()) - int(first.max()) + 1 - int(skips.any()), 2**62)
        values = first + distinct_below(count, shape, random).astype(first.dtype)
    else:
        values = random.integers(first, last - skips, shape, first.dtype, endpoint=True)
    values = _in_order(values + (skips & (values >= zero)), need)
    if need.values is None or not _fits(need):
        return values
    given = np.clip(np.round(need.values.real) + zero, float(least), float(most))
    return np.where(np.isnan(given), values, dtypes.truncate_to(np.asarray(given), dtype))


def _floats(
    shape: tuple[int, ...], dtype: DType, need: Need, scale: float, random: Generator
) -> Array:
    info = dtypes.finfo(dtype)
    low, high = _allowed(need, float(info.min), float(info.max))
    scale = min(max(scale, float(info.smallest_normal)), float(info.max) / 3)
    if need.distinct and low.ndim == high.ndim == 0:
        pool = _distinct_floats(prod(shape), dtype, need.within(low, high), scale, random)
        return _in_order(pool[distinct_below(len(pool), shape, random)], need)
    values = _reals(shape, need.within(low, high), scale, random)
    if dtype.itemsize <= 2:  # rounding may have crossed a limit
        table = _every_value(dtype, need.nonzero)
        nearest = np.searchsorted((table[:-1] + table[1:]) / 2, values)
        last = np.maximum(np.searchsorted(table, high, "right") - 1, 0)
        values = table[np.clip(nearest, np.searchsorted(table, low), last)]
    return _in_order(values, need)


def _reals(shape: tuple[int, ...], need: Need, scale: float, random: Generator) -> Array:
    low, high = np.asarray(need.low), np.asarray(need.high)
    is_bounded = need.spread and np.all(high / 2 - low / 2 < 2**31)
    start, end = (low, high) if is_bounded else _window(low, high, 3 * scale)
    share = random.uniform(_EDGE, 1 - _EDGE, shape)
    values = start + (end - start) * share
    if need.nonzero or prod(shape) == 1:  # a lone value near zero would hide all that it multiplies
        side = np.where(values < 0, start, end)
        return np.where((start < 0) & (end > 0), side * random.uniform(0.15, 0.7, shape), values)
    is_open = (low <= -3 * scale) & (high >= 3 * scale) & (not is_bounded)
    normal = random.normal(0, scale, shape)
    return np.where(is_open & (normal > low) & (normal < high), normal, values)


def _distinct_floats(
    count: int, dtype: DType, need: Need, scale: float, random: Generator
) -> Array:
    """At least `count` values, or all that the type has in the range."""
    pool = dtypes.widen(dtypes.round_to(_reals((2 * count + 16,), need, scale, random), dtype))
    if dtype.itemsize > 2:
        return np.unique(pool)
    table = _every_value(dtype, need.nonzero)
    inside = table[(table >= need.low) & (table <= need.high)]
    if not inside.size:
        return np.unique(pool)
    # Those that were drawn come first, and then the others that are nearest in size.
    drawn_already = np.isin(inside, pool)
    order = np.lexsort((np.abs(np.log(np.abs(inside) / scale)), ~drawn_already))
    return inside[order[: max(count, drawn_already.sum())]]


@cache
def _every_value(dtype: DType, nonzero: bool) -> Array:
    """The finite values of a narrow float type in order, without those that backends flush."""
    patterns = np.arange(2 ** dtypes.bit_width(dtype), dtype=f"u{dtype.itemsize}")
    values = dtypes.widen(patterns.view(dtype))
    is_normal = np.isfinite(values) & (np.abs(values) >= np.finfo(np.float32).tiny)
    return np.unique(values[is_normal | ((values == 0) & (not nonzero))] + 0.0)


def _in_order(values: Array, need: Need) -> Array:
    if need.ascending and np.ndim(need.low) == np.ndim(need.high) == 0:
        return np.sort(values, None).reshape(np.shape(values))
    return np.asarray(values)
