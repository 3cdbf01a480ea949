"""Which elements of two arrays of one shape disagree.

Blocks are screened in a native type by tests that can only err towards suspicion. The suspects
are then judged exactly.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison import exact
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.exact import Mask
from literal.conversion import overflows
from literal.dtypes import DType

BLOCK = 2**16  # a few blocks fit in the L2 cache
_BATCH = 2**14  # suspects judged at once: enough to spread the cost of some fifty NumPy calls

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def mismatch_batches(
    expected: NDArray[Any], actual: NDArray[Any], spec: ErrorSpec | None
) -> Iterator[NDArray[np.intp]]:
    """Yields the flat indices of the mismatches, in order, in non-empty batches."""
    bounds = abs_bounds(spec, expected.shape)
    operands = (expected, actual) if bounds is None else (expected, actual, bounds)
    pending: list[list[NDArray[Any]]] = []
    start = waiting = 0
    for block in blocks(*operands):
        with np.errstate(all="ignore"):
            cleared = _screen(spec, *block)
        if not cleared.all():
            (suspects,) = (~cleared).nonzero()
            pending.append([suspects + start, *(operand[suspects] for operand in block)])
            waiting += suspects.size
        start += cleared.size
        if waiting >= _BATCH or (waiting and start == expected.size):
            indices, *values = (np.concatenate(parts) for parts in zip(*pending, strict=True))
            pending, waiting = [], 0
            wrong = indices[~passes(spec, *values)]
            if wrong.size:
                yield wrong


def agree(expected: NDArray[Any], actual: NDArray[Any], spec: ErrorSpec | None) -> bool:
    """Whether there is no mismatch. Stops at the first."""
    return next(mismatch_batches(expected, actual, spec), None) is None


def abs_bounds(spec: ErrorSpec | None, shape: tuple[int, ...]) -> NDArray[Any] | None:
    """Each element's `abs` bound, if the spec has an array of them."""
    if spec is None or not isinstance(spec.abs, np.ndarray):
        return None
    try:
        return np.broadcast_to(spec.abs, shape)
    except ValueError:
        raise ValueError(
            f"ErrorSpec's abs has shape {spec.abs.shape}, which does not broadcast to {shape}"
        ) from None


def blocks(*arrays: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
    """Walks two or more arrays in row-major order, in flat blocks, whatever their strides."""
    if arrays[0].size <= BLOCK:
        yield tuple(array.reshape(-1) for array in arrays)
    else:
        yield from np.nditer(arrays, ["external_loop", "buffered"], order="C", buffersize=BLOCK)


def work_type(*types: DType) -> DType:
    """The narrower of float32 and float64 that holds all of these real float types."""
    return _FLOAT64 if _FLOAT64 in types else _FLOAT32


def passes(
    spec: ErrorSpec | None,
    expected: NDArray[Any],
    actual: NDArray[Any],
    bounds: NDArray[Any] | None = None,
) -> Mask:
    """The exact verdict on each pair of elements of two flat arrays."""
    if dtypes.is_complex(expected.dtype) or dtypes.is_complex(actual.dtype):
        real = passes(spec, expected.real, actual.real, bounds)
        return real & passes(spec, expected.imag, actual.imag, bounds)
    with np.errstate(all="ignore"):
        if spec is None:
            return _identical(expected, actual)
        return _near(spec, expected, actual, np.asarray(spec.abs) if bounds is None else bounds)


def _screen(
    spec: ErrorSpec | None,
    expected: NDArray[Any],
    actual: NDArray[Any],
    bounds: NDArray[Any] | None = None,
) -> Mask:
    """Marks elements that certainly pass."""
    kinds = dtypes.kind(expected.dtype), dtypes.kind(actual.dtype)
    if spec is not None and kinds == ("float", "float"):
        return _screen_floats(spec, expected, actual, bounds)
    if kinds == ("complex", "complex"):
        real = _screen(spec, expected.real, actual.real, bounds)
        return real & _screen(spec, expected.imag, actual.imag, bounds)
    if expected.dtype == actual.dtype:
        return _identical(expected, actual)
    return np.zeros(expected.shape, bool)


def _screen_floats(
    spec: ErrorSpec, expected: NDArray[Any], actual: NDArray[Any], bounds: NDArray[Any] | None
) -> Mask:
    """Rounding is monotonic, so a rounded error strictly under a rounded bound is under it.

    NaNs and infinities compare false, and so stay suspects.
    """
    work = work_type(expected.dtype, actual.dtype)
    expected = expected.astype(work, copy=False)
    error = actual.astype(work, copy=False) - expected
    np.abs(error, out=error)
    tiny = float(dtypes.finfo(work).smallest_subnormal)  # only 0 is under it
    if bounds is None:
        cleared = error < work.type(max(spec.abs, tiny))
    else:
        cleared = error < np.maximum(bounds.astype(work, copy=False), tiny)
    if (spec.rel or spec.ulp) and not cleared.all():
        # A step is more than `unit` times the value it starts from.
        ulp_rel = spec.ulp * dtypes.unit_roundoff(actual.dtype)
        rel = max(spec.rel, ulp_rel / (1 + ulp_rel)) * (1 - 2.0**-20)
        if float(dtypes.finfo(work).tiny) <= rel <= float(dtypes.finfo(work).max):
            limit = np.abs(expected)
            limit *= work.type(rel)
            cleared |= error < limit
    return np.asarray(cleared)


def _identical(expected: NDArray[Any], actual: NDArray[Any]) -> Mask:
    if expected.dtype != actual.dtype:  # no bits to compare, so values and the sign of zero
        first, second = dtypes.widen(expected), dtypes.widen(actual)
        same_sign = (np.signbit(first) == np.signbit(second)) | np.isnan(first)
        return np.asarray(same_sign & _near(ErrorSpec(), expected, actual, np.asarray(0.0)))
    if dtypes.is_float(actual.dtype):
        return np.asarray(dtypes.bits(expected) == dtypes.bits(actual))
    return np.asarray(expected == actual)


def _near(
    spec: ErrorSpec, expected: NDArray[Any], actual: NDArray[Any], bounds: NDArray[Any]
) -> Mask:
    dtype = actual.dtype
    want, got = dtypes.widen(expected), dtypes.widen(actual)
    if dtypes.is_bool(dtype) or dtypes.is_bool(expected.dtype):
        bounds, spec = np.asarray(0.0), ErrorSpec()
    if spec.allow_integer_rounding_difference and dtypes.is_integer(dtype):
        bounds = np.maximum(bounds, 1)
    if spec.fewer_infs_ok and dtypes.is_float(dtype):
        largest = float(dtypes.finfo(dtype).max)
        got = np.where(np.isfinite(want), np.clip(got, -largest, largest), got)
    finite = np.isfinite(want) & np.isfinite(got)
    if finite.all():
        return _within_a_bound(spec, want, got, dtype, bounds)
    near = _within_a_bound(spec, np.where(finite, want, 0), np.where(finite, got, 0), dtype, bounds)
    both_nan = np.isnan(want) & np.isnan(got)
    if not spec.all_nans_are_equivalent and expected.dtype == dtype:
        both_nan &= _identical(expected, actual)
    excused = np.isnan(want) & ~np.isnan(got) & spec.relaxed_nans
    return np.where(finite, near, (want == got) | both_nan | excused)


def _within_a_bound(
    spec: ErrorSpec, want: NDArray[Any], got: NDArray[Any], dtype: DType, bounds: NDArray[Any]
) -> Mask:
    near = exact.within_abs(want, got, bounds)
    if not (dtypes.is_float(dtype) and want.dtype == _FLOAT64):
        return near
    if spec.rel:
        near |= exact.within_rel(want, got, spec.rel)
    if spec.ulp:
        near |= exact.within_ulp(want, got, dtype, spec.ulp)
    if (low := spec.low_precision_fp_error_spec) is not None:
        narrow = dtypes.element_type(low.type)
        first, second = dtypes.round_to(want, narrow), dtypes.round_to(got, narrow)
        # Two values that both overflow the narrow type are not near for that.
        held = ~(overflows(want, first) | overflows(got, second))
        near |= held & (dtypes.ulp_distance(first, second) <= low.within_n_values)
    return near
