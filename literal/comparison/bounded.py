"""An expected value that carries its own tolerance, and the verdicts that only it can have."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from literal import dtypes
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.probes import Probes
from literal.conversion import as_array
from literal.dtypes import DType

# Shares of an element's size, which is its magnitude or the array's scale, whichever is more.
_GROSS = 0.25  # no tolerance makes a match of an error this large, or lets all be so far off
_WIDE = 0.5  # a tolerance that lets any one of most elements be off by this much proves nothing

_SAMPLE = 2**14


@dataclass(frozen=True, init=False, eq=False)
class Bounded:
    """A result of type `dtype`: its true `value` in a wide type, and each element's `tolerance`.

    Attributes:
        rms_limit: the most that the RMS of error / tolerance may be. At 1 it adds no condition.
        bias_limit: the same for the size of its mean, counting errors away from zero as positive.
        scale: the size of a typical element, beside which a tolerance counts as wide. By default
            it is the median magnitude of the elements that are neither exact nor zero.
        alternatives: None, or further arrays of right values, stacked. They differ from `value`
            only where a near-tie may fall another way.
        distinct_axis: None, or an axis along which no value may repeat, as in top-k's indices.
        probes: None, or the limits on systematic errors far below the tolerance.
    """

    value: NDArray[Any]
    tolerance: NDArray[np.float64]
    dtype: DType
    rms_limit: float
    bias_limit: float
    scale: float
    alternatives: NDArray[Any] | None
    distinct_axis: int | None
    probes: Probes | None

    def __init__(
        self,
        value: ArrayLike,
        tolerance: ArrayLike,
        dtype: DTypeLike,
        *,
        rms_limit: float = 1.0,
        bias_limit: float = 1.0,
        scale: float | None = None,
        alternatives: ArrayLike | None = None,
        distinct_axis: int | None = None,
        probes: Probes | None = None,
    ) -> None:
        declared = dtypes.element_type(dtype)
        wide = as_array(value, dtypes.wide_type(declared))
        bound = np.asarray(ErrorSpec(tolerance).abs, np.float64)
        try:
            bound = np.broadcast_to(bound, wide.shape)
        except ValueError:
            raise ValueError(
                f"the tolerance has shape {bound.shape}, which does not broadcast to {wide.shape}"
            ) from None
        scale = typical_size(wide[bound > 0]) if scale is None else float(scale)
        for name, limit in ("rms_limit", rms_limit), ("bias_limit", bias_limit):
            if not 0 < limit <= 1:
                raise ValueError(f"{name} must be above 0 and at most 1, not {limit}")
        if not 0 <= scale < math.inf:
            raise ValueError(f"scale must be finite and 0 or more, not {scale}")
        others = None if alternatives is None else as_array(alternatives, wide.dtype)
        if others is not None and (others.ndim == 0 or others.shape[1:] != wide.shape):
            raise ValueError(
                f"alternatives must be a stack of arrays of shape {wide.shape}, not {others.shape}"
            )
        if distinct_axis is not None and distinct_axis not in range(wide.ndim):
            raise ValueError(f"distinct_axis {distinct_axis} is no axis of shape {wide.shape}")
        if (
            probes is not None
            and not 0 <= probes.positions.min() <= probes.positions.max() < wide.size
        ):
            raise ValueError(f"the probes have positions outside of shape {wide.shape}")
        limits = float(rms_limit), float(bias_limit)
        fields = (wide, bound, declared, *limits, scale, others, distinct_axis, probes)
        for name, field in zip(self.__dataclass_fields__, fields, strict=True):
            object.__setattr__(self, name, field)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def settings(self) -> dict[str, Any]:
        """The fields that are not arrays, as JSON."""
        names = ["rms_limit", "bias_limit", "scale"]
        names += ["distinct_axis"] * (self.distinct_axis is not None)
        return {"dtype": self.dtype.name} | {name: getattr(self, name) for name in names}


def typical_size(values: NDArray[Any]) -> float:
    """The median magnitude of the finite values other than zero, which no outlier moves."""
    if values.size > _SAMPLE:  # a sample will do, unless nearly all of it is zero
        sample = values.flat[np.random.default_rng(0).integers(values.size, size=_SAMPLE)]
        values = sample if np.count_nonzero(sample) > _SAMPLE / 16 else values
    sizes = _magnitude(values).ravel()
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    middle = (sizes.size - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if sizes.size else 0.0


def peak(values: NDArray[Any]) -> float:
    """The largest magnitude of the finite values."""
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))


def nearest_right_values(expected: Bounded, actual: NDArray[Any]) -> NDArray[Any]:
    """What each element of `actual` is measured from: the value, or a nearer alternative."""
    given = dtypes.widen(actual)
    nearest = nearest_of(expected.value, expected.alternatives, given)
    if given.dtype != nearest.dtype or not dtypes.is_inexact(expected.dtype):
        return nearest
    # An unbounded element may even be NaN. `why_inconclusive` sees to it that it never passes.
    excused = np.isinf(expected.tolerance)
    if dtypes.is_float(expected.dtype) and np.isinf(given).any():
        with np.errstate(all="ignore"):
            farthest = nearest + np.copysign(expected.tolerance, given)
        overflowed = dtypes.widen(dtypes.round_to(farthest, expected.dtype))
        excused = excused | (np.isinf(given) & (overflowed == given))
    return np.where(excused, given, nearest) if excused.any() else nearest


def nearest_of(
    value: NDArray[Any], alternatives: NDArray[Any] | None, given: NDArray[Any]
) -> NDArray[Any]:
    """For each element of `given`, the nearest of `value` and its alternatives."""
    nearest = value
    for other in () if alternatives is None else alternatives:
        nearer = (distance(other, given) < distance(nearest, given)) | (other == given)
        # A NaN is near only to another, and anything else is nearer to a number.
        nearer |= np.where(given == given, nearest != nearest, other != other)
        nearest = np.where(nearer, other, nearest)
    return nearest


def near_ties(expected: Bounded) -> NDArray[np.bool_]:
    """Marks the elements that have an alternative."""
    if expected.alternatives is None:
        return np.zeros(expected.shape, bool)
    return np.asarray(differ(expected.alternatives, expected.value).any(axis=0))


def differ(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """As `!=`, but one NaN is the same as another."""
    return np.asarray((first != second) & ((first == first) | (second == second)))


def _is_tight(expected: Bounded) -> bool:
    return bool(expected.tolerance.max(initial=0) <= _GROSS * expected.scale)


def _some(marked: NDArray[np.bool_]) -> str:
    first = [int(i) for i in np.unravel_index(np.argmax(marked), marked.shape)]
    return f"{np.count_nonzero(marked):,} of {marked.size:,} elements (first at {first})"


def why_inconclusive(expected: Bounded, nearest: NDArray[Any]) -> str | None:
    """Says why the tolerance proves nothing of a result that lies within it."""
    value, tolerance = expected.value, expected.tolerance
    if (unbounded := np.isinf(tolerance)).any():
        return f"rounding alone can make {_some(unbounded)} anything, so they have no tolerance"
    if value.size and (np.isnan(value).all() or np.isnan(nearest).all()):
        return "the true value is NaN throughout, which proves nothing about the arithmetic"
    if expected.alternatives is None and _is_tight(expected):
        return None
    size = np.maximum(_magnitude(nearest), expected.scale)
    wide = (tolerance * expected.rms_limit > _GROSS * size) | (tolerance > _WIDE * size)
    if wide.any() and 2 * np.count_nonzero(wide) >= np.count_nonzero(tolerance):
        return (
            f"the tolerance is too wide to prove anything: typically {typical_size(tolerance):.2g}"
            f", beside values of {typical_size(value):.2g}"
        )
    if expected.alternatives is not None and near_ties(expected).any():
        zeros = np.zeros_like(value)
        if (_magnitude(nearest_right_values(expected, zeros)) <= tolerance).all():
            return "near-ties decide so much that all zeros would pass"
    return None


def far_off(expected: Bounded, nearest: NDArray[Any], actual: NDArray[Any]) -> str | None:
    """Says which elements pass with an error that no tolerance makes a match of."""
    if _is_tight(expected):
        return None
    size = np.maximum(_magnitude(nearest), expected.scale)
    if (gross := distance(nearest, dtypes.widen(actual)) > _GROSS * size).any():
        return f"{_some(gross)} are far off, and pass only because their tolerance is wide"
    return None


def aggregate_fault(expected: Bounded, nearest: NDArray[Any], actual: NDArray[Any]) -> str | None:
    """Says why `actual` is wrong as a whole, though each element is within its tolerance."""
    if (axis := expected.distinct_axis) is not None and (twice := repeats(actual, axis)).size:
        return f"each element may be right, but {twice[0]} appears twice along axis {axis}"
    fault = _rms_or_mean_fault(expected, nearest, actual)
    if fault is None and (probes := expected.probes) is not None:
        fault = probes.fault(
            probes.sample(expected.value, expected.tolerance, expected.dtype), actual
        )
    return fault and f"every element is within its tolerance, but {fault}"


def _rms_or_mean_fault(
    expected: Bounded, nearest: NDArray[Any], actual: NDArray[Any]
) -> str | None:
    count = np.count_nonzero(np.isfinite(nearest) & (expected.tolerance > 0))
    if expected.rms_limit == expected.bias_limit == 1 or not count:
        return None
    right, given, tolerance = (each.reshape(-1) for each in (nearest, actual, expected.tolerance))
    cuts = (slice(start, start + _SAMPLE) for start in range(0, given.size, _SAMPLE))
    sums = [error_sums(right[cut], dtypes.widen(given[cut]), tolerance[cut]) for cut in cuts]
    squares, outward = np.sum(sums, axis=0)
    rms, bias = math.sqrt(squares / count), outward / count
    if rms > expected.rms_limit:
        fault, limit = f"the RMS error is {rms:.3g} of it", expected.rms_limit
    elif abs(bias) > expected.bias_limit:
        way = "large" if bias > 0 else "small"
        fault, limit = (
            f"on average they are too {way} by {abs(bias):.3g} of it",
            expected.bias_limit,
        )
    else:
        return None
    return f"{fault}; rounding explains {limit:.3g}"


def repeats(values: NDArray[Any], axis: int) -> NDArray[Any]:
    """The values that occur again in their line along `axis`."""
    lines = np.sort(np.moveaxis(dtypes.widen(values), axis, -1))
    return np.asarray(lines[..., 1:][lines[..., 1:] == lines[..., :-1]])


def error_sums(
    right: NDArray[Any], given: NDArray[Any], tolerance: NDArray[np.float64]
) -> tuple[Any, Any]:
    """Along the last axis, the sums of (error / tolerance)^2 and of its part away from zero."""
    with np.errstate(all="ignore"):
        shares = np.subtract(given, right, dtype=np.result_type(given, right, float)) / tolerance
        shares *= np.sign(right).conj() + (right == 0)
    shares[~np.isfinite(shares)] = 0
    return np.vecdot(shares, shares).real, shares.real.sum(axis=-1)


def _magnitude(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.abs(values if values.dtype.kind in "fc" else values.astype(np.float64)))


def distance(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """For values in wide types. It is NaN where they are both NaN, or the same infinity."""
    if first.dtype == second.dtype and first.dtype.kind in "iu":
        return dtypes.integer_distance(first, second).astype(np.float64)
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(first - second))
