"""The elements of one array that disagree, and by how much."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison import elementwise, exact
from literal.comparison.error_spec import ErrorSpec

WORST_SHOWN = 5

_MOST_ULPS_SUGGESTED = 10**6  # beyond this, `rel` says the same more readably
_THREE_DIGITS_UP = Context(prec=3, rounding=ROUND_CEILING)


class Errors(NamedTuple):
    """Each element's errors, to float64's precision; infinite unless both values are finite."""

    abs: NDArray[np.float64]
    rel: NDArray[np.float64]


class Element(NamedTuple):
    """One mismatch. `ulp_error` is None unless it is a finite float."""

    position: tuple[int, ...]
    expected: Any
    actual: Any
    abs_error: float
    rel_error: float
    ulp_error: float | None
    tolerance: float | None


@dataclass(frozen=True, eq=False)
class Mismatches:
    """Where `actual` is outside `spec`."""

    path: str
    expected: NDArray[Any]
    actual: NDArray[Any]
    spec: ErrorSpec | None
    flat_indices: NDArray[np.intp]
    # Copies, so that the report stays true if the caller reuses a buffer.
    wrong_expected: NDArray[Any]
    wrong_actual: NDArray[Any]
    is_bounded: bool

    verdict = "mismatch"

    @property
    def count(self) -> int:
        return self.flat_indices.size

    @cached_property
    def nan_count(self) -> int:
        with np.errstate(invalid="ignore"):
            return int(
                np.count_nonzero(np.isnan(self.wrong_expected) | np.isnan(self.wrong_actual))
            )

    @cached_property
    def worst(self) -> list[Element]:
        """By relative error, or in multiples of a Bounded's tolerance."""
        places, scores = [], []
        for part in self._parts():
            error = errors(self.wrong_expected[part], self.wrong_actual[part])
            with np.errstate(all="ignore"):
                score = error.abs / self._bounds(part) if self.is_bounded else error.rel
            cutoff = np.sort(score)[-WORST_SHOWN:][0]
            (top,) = (score >= cutoff).nonzero()
            top = top[np.argsort(-score[top], kind="stable")[:WORST_SHOWN]]
            places.append(top + part.start)
            scores.append(score[top])
        order = np.argsort(-np.concatenate(scores), kind="stable")[:WORST_SHOWN]
        return [self.element(int(place)) for place in np.concatenate(places)[order]]

    def element(self, place: int) -> Element:
        """The mismatch that is `place`th in row-major order."""
        one = slice(place, place + 1)
        expected, actual = self.wrong_expected[one], self.wrong_actual[one]
        error, steps = errors(expected, actual), ulp_errors(expected, actual)[0]
        return Element(
            tuple(int(i) for i in np.unravel_index(self.flat_indices[place], self.actual.shape)),
            expected[0],
            actual[0],
            float(error.abs[0]),
            float(error.rel[0]),
            float(steps) if math.isfinite(steps) else None,
            float(self._bounds(one)[0]) if self.is_bounded else None,
        )

    @cached_property
    def passing_specs(self) -> list[ErrorSpec]:
        """For each bound, the spec with that one raised just enough (to three digits) to pass."""
        if self.is_bounded:
            return []
        spec = self.spec or ErrorSpec()
        largest = np.zeros(3)
        for part in self._parts():
            expected, actual = self.wrong_expected[part], self.wrong_actual[part]
            measures = (*errors(expected, actual), ulp_errors(expected, actual))
            # Only bits can tell apart two NaNs or two zeros, and any spec may excuse that.
            open_ = (
                ~elementwise.passes(spec, expected, actual) if self.spec is None else slice(None)
            )
            largest = np.maximum(largest, [np.max(each[open_], initial=0) for each in measures])
        found = (
            self._raised(spec, name, float(error))
            for name, error in zip(("abs", "rel", "ulp"), largest, strict=True)
            if error < (_MOST_ULPS_SUGGESTED if name == "ulp" else math.inf)
            and (name == "abs" or not np.ndim(spec.abs))
        )
        return list(dict.fromkeys(candidate for candidate in found if candidate is not None))

    def _raised(self, spec: ErrorSpec, name: str, error: float) -> ErrorSpec | None:
        floor = float(np.max(getattr(spec, name)))  # an array bound must not shrink anywhere
        bound = _THREE_DIGITS_UP.create_decimal(Decimal(repr(max(error, floor))))
        for digits in (bound, _THREE_DIGITS_UP.next_plus(bound)):  # `error` itself was rounded
            value: Any = int(digits) if digits == int(digits) and digits < 10**6 else float(digits)
            candidate = dataclasses.replace(spec, **{name: value})
            if elementwise.agree(self.wrong_expected, self.wrong_actual, candidate):
                return candidate
        return None

    def _parts(self) -> Iterator[slice]:
        return (
            slice(start, start + elementwise.BLOCK)
            for start in range(0, self.count, elementwise.BLOCK)
        )

    def _bounds(self, part: slice) -> NDArray[Any]:
        assert self.spec is not None
        return take(np.broadcast_to(self.spec.abs, self.actual.shape), self.flat_indices[part])


def find_mismatches(
    path: str, expected: NDArray[Any], actual: NDArray[Any], spec: ErrorSpec | None, bounded: bool
) -> Mismatches | None:
    batches = list(elementwise.mismatch_batches(expected, actual, spec))
    if not batches:
        return None
    indices = np.concatenate(batches)
    wrong = take(expected, indices), take(actual, indices)
    return Mismatches(path, expected, actual, spec, indices, *wrong, bounded)


def take(array: NDArray[Any], flat_indices: NDArray[np.intp]) -> NDArray[Any]:
    """Elements by row-major index, without copying a strided array whole."""
    return np.asarray((array.reshape(-1) if array.flags.c_contiguous else array.flat)[flat_indices])


def errors(expected: NDArray[Any], actual: NDArray[Any]) -> Errors:
    """A complex number has the errors of its worse part."""
    if dtypes.is_complex(expected.dtype) or dtypes.is_complex(actual.dtype):
        real, imaginary = errors(expected.real, actual.real), errors(expected.imag, actual.imag)
        return Errors(*np.maximum(real, imaginary))
    want, got = dtypes.widen(expected), dtypes.widen(actual)
    with np.errstate(all="ignore"):
        if want.dtype == got.dtype != np.float64:
            error = dtypes.integer_distance(want, got).astype(np.float64)
        else:
            error = np.abs(got.astype(np.float64) - want)
        relative = error / np.abs(want.astype(np.float64))
    if np.isfinite(relative).all():
        return Errors(error, relative)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    return Errors(*(np.where(same, 0, np.where(np.isnan(e), np.inf, e)) for e in (error, relative)))


def ulp_errors(expected: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.float64]:
    """In steps of the actual type; infinite where steps mean nothing."""
    if not (dtypes.is_float(expected.dtype) and dtypes.is_float(actual.dtype)):
        return np.full(actual.shape, np.inf)
    with np.errstate(all="ignore"):
        finite = np.isfinite(expected) & np.isfinite(actual)
        if expected.dtype == actual.dtype:
            return np.where(finite, dtypes.ulp_distance(expected, actual), np.inf)
        wide = dtypes.widen(expected), dtypes.widen(actual)
        steps, fraction = exact.ulp_error_parts(*wide, actual.dtype)
        return np.where(finite, np.abs(steps - fraction), np.inf)
