"""How far each result lies from its reference, and what kind of miss it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.sweep.inputs import Array

_FLOAT64_EXPONENT = np.int64(0x7FF << 52)


class Kind(IntEnum):
    """What became of an input. Every kind but the first is counted apart from the errors."""

    MEASURED = 0
    FLUSHED_RESULT = 1
    FLUSHED_INPUT = 2
    ZERO_SIGN = 3
    INFINITY = 4
    NAN = 5
    TIE = 6

    @property
    def label(self) -> str:
        if self is Kind.TIE:
            return "tie rounded the wrong way"
        wrong = {"ZERO_SIGN": "sign of zero", "INFINITY": "infinity", "NAN": "NaN"}.get(self.name)
        return f"{wrong} differs" if wrong else self.name.lower().replace("_", " ")


FLUSHES = (Kind.FLUSHED_RESULT, Kind.FLUSHED_INPUT)


@dataclass(frozen=True)
class Scores:
    errors: Array
    kinds: Array | None = None
    """None if every input is MEASURED."""

    def of_kind(self, kind: Kind) -> Array:
        if self.kinds is None:
            return np.full(self.errors.shape, kind is Kind.MEASURED)
        return np.asarray(self.kinds == np.uint8(kind))

    def marked(self, where: Array, kind: Kind) -> "Scores":
        if not where.any():
            return self
        kinds = np.zeros(where.shape, np.uint8) if self.kinds is None else self.kinds.copy()
        np.copyto(kinds, np.uint8(kind), where=where)
        return Scores(self.errors, kinds)


@dataclass(frozen=True)
class UlpSpec:
    """What a result of type `dtype` has to meet. Its methods take float64 arrays."""

    dtype: DType
    max_ulp: float
    allow_flush: bool = False
    ignore_zero_sign: bool = False

    @property
    def is_float64(self) -> bool:
        return bool(self.dtype == np.float64)

    def forbids(self, kind: Kind) -> bool:
        """Whether `kind` fails whatever its error."""
        return kind is not Kind.MEASURED and not (self.allow_flush and kind in FLUSHES)

    def count_failures(self, counts: Mapping[Kind, int], above_bound: int) -> int:
        return above_bound + sum(count for kind, count in counts.items() if self.forbids(kind))

    def ulps(self, expected: Array, actual: Array) -> Array:
        """The unit of error: the spacing of `dtype` at `expected`, on the side of `actual`.

        The side matters at a power of two, where the spacing above would put the value just
        below at half an ULP, and so pass it as correctly rounded.
        """
        if dtypes.is_integer(self.dtype):
            return np.ones_like(expected)
        info = dtypes.finfo(self.dtype)
        binade = np.abs(expected)
        exponent = binade.view(np.int64)
        exponent -= np.abs(actual) < binade
        exponent &= _FLOAT64_EXPONENT
        np.clip(binade, float(info.smallest_normal), float(info.max) * 2, out=binade)
        binade *= 2.0 ** -int(info.nmant)
        return np.asarray(binade)

    def score(self, expected: Array, actual: Array, remainder: Array | None = None) -> Scores:
        """`remainder` is how many ULPs the true value lies above `expected`, which is rounded."""
        errors = actual - expected
        if remainder is not None:
            side = np.where(
                remainder, np.where(remainder * np.sign(expected) < 0, 0, np.inf), actual
            )
            errors = np.abs(errors / self.ulps(expected, side) - remainder)
            scores = self._score_non_finite(Scores(errors), expected, actual)
            return self._score_zeros(scores, expected, expected, actual)
        np.abs(errors, out=errors)
        if dtypes.is_integer(self.dtype):
            return self._score_non_finite(Scores(errors), expected, actual)
        low, high = expected.min(), expected.max()
        if self._all_normal(low, high) and np.isfinite(largest := errors.max()):
            if largest:
                errors /= self._shared_ulp(low, high) or self.ulps(expected, actual)
            return Scores(errors)
        errors /= self.ulps(expected, actual)
        rounded = dtypes.widen(dtypes.round_to(expected, self.dtype))
        scores = self._score_non_finite(Scores(errors), rounded, actual)
        return self._score_zeros(scores, expected, rounded, actual)

    def _shared_ulp(self, low: float, high: float) -> float | None:
        """The spacing, if it is the same all through a range. In a block it mostly is."""
        inner, outer = self.ulps(np.sort(np.abs([low, high])), np.array([0, np.inf]))
        return float(inner) if inner == outer else None

    def _all_normal(self, low: float, high: float) -> bool:
        """A quick screen: it says no to normal values of mixed sign, and never yes wrongly."""
        info = dtypes.finfo(self.dtype)
        tiny = float(info.smallest_normal)
        in_range = float(info.min) <= low and high <= float(info.max)
        return bool(in_range and (low >= tiny or high <= -tiny))

    def _score_non_finite(self, scores: Scores, rounded: Array, actual: Array) -> Scores:
        """NaN and infinity must stand exactly where the rounded reference has them."""
        special = ~(np.isfinite(rounded) & np.isfinite(actual))
        if not special.any():
            return scores
        is_nan = np.isnan(actual)
        wrong_nan = np.isnan(rounded) != is_nan
        wrong = wrong_nan | (special & ~is_nan & (rounded != actual))
        np.copyto(scores.errors, 0.0, where=special)
        np.copyto(scores.errors, np.inf, where=wrong)
        return scores.marked(wrong, Kind.INFINITY).marked(wrong_nan, Kind.NAN)

    def _score_zeros(
        self, scores: Scores, expected: Array, rounded: Array, actual: Array
    ) -> Scores:
        zero = actual == 0
        if not zero.any():
            return scores
        zero &= np.abs(expected) < float(dtypes.finfo(self.dtype).smallest_normal)
        # Within one ULP of the reference, a zero may just be a result that was rounded down.
        too_far = (scores.errors >= 1) | (scores.errors > self.max_ulp)
        scores = scores.marked(zero & too_far & (rounded != 0), Kind.FLUSHED_RESULT)
        if self.ignore_zero_sign:
            return scores
        # The types without a negative zero round it to the positive one.
        sign = np.signbit(expected) & np.signbit(dtypes.widen(dtypes.round_to(-0.0, self.dtype)))
        return scores.marked(zero & (np.signbit(actual) != sign), Kind.ZERO_SIGN)
