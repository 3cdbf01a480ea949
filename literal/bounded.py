"""An expected value that carries its own tolerance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from literal import dtypes
from literal.conversion import as_array, exact_array
from literal.dtypes import DType
from literal.error_spec import ErrorSpec

# A tolerance is about 8 standard deviations of rounding noise; a whole tensor stays under 1.5.
_MAX_RMS_FRACTION = 1.5 / 8
_MIN_AGGREGATE_SIZE = 64


@dataclass(frozen=True, init=False, eq=False)
class Bounded:
    """A result of type `dtype`: its true `value` in a wide type, and each element's `tolerance`."""

    value: NDArray[Any]
    tolerance: NDArray[np.float64]
    dtype: DType

    def __init__(self, value: ArrayLike, tolerance: ArrayLike, dtype: DTypeLike) -> None:
        declared = dtypes.element_type(dtype)
        wide = as_array(exact_array(value), dtypes.wide_type(declared))
        bound = np.asarray(ErrorSpec(tolerance).abs, np.float64)
        object.__setattr__(self, "value", wide)
        object.__setattr__(self, "tolerance", np.broadcast_to(bound, wide.shape))
        object.__setattr__(self, "dtype", declared)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape


def aggregate_fault(expected: Bounded, actual: NDArray[Any]) -> str | None:
    """Says why `actual` is wrong as a whole, though each element is within its tolerance."""
    judged = np.isfinite(expected.value) & (expected.tolerance > 0)
    if not dtypes.is_inexact(expected.dtype) or judged.sum() < _MIN_AGGREGATE_SIZE:
        return None
    error = np.abs(dtypes.widen(actual)[judged] - expected.value[judged])
    rms = float(np.sqrt(np.mean(np.square(error / expected.tolerance[judged]))))
    if rms <= _MAX_RMS_FRACTION:
        return None
    return (
        f"every element is within its tolerance, but their RMS error is {rms:.2g} of it, "
        f"and rounding explains at most {_MAX_RMS_FRACTION:.2g}"
    )


def why_inconclusive(expected: Bounded) -> str | None:
    """Says why the tolerance is too wide to prove anything."""
    finite = np.isfinite(expected.value)
    magnitude, tolerance = np.abs(expected.value[finite]), expected.tolerance[finite]
    if np.isinf(tolerance).any():
        return "some elements have no finite tolerance"
    if tolerance.any() and (tolerance >= magnitude).all():
        return "the tolerance is so wide that all zeros would pass"
    return None
