"""Looks for the value of one constant that would account for a result's errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from literal import Bounded, dtypes
from literal.comparison.sample import half_step
from literal.dtypes import DType
from refutil.numerics.dataflow import is_wide_float
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.narrow.constants import Constant, constants_of
from refutil.numerics.program import Program

_MOST_CONSTANTS, _MOST_FITS, _MOST_STEPS = 32, 3, 12
_LEAST_VALUES = 8  # some constant fits any fewer
_NUDGE = 2.0**-16


class Fit(NamedTuple):
    """`left` is the sum of the squared errors that the best of `numbers` leaves."""

    constant: Constant
    numbers: list[float]
    left: float


class Misfit:
    """The errors of the float results, end to end and in shares of their tolerance."""

    def __init__(
        self, program: Program, truths: Sequence[Bounded], actual: Sequence[Array]
    ) -> None:
        self.program, self.truths = program, truths
        self.value = self._joined([each.value for each in truths])
        sizes = (
            np.fmax(abs(t.value), abs(dtypes.widen(x)).reshape(t.shape))
            for t, x in zip(truths, actual, strict=True)
        )
        self.steps = self._joined(list(map(half_step, sizes, map(_float_type, truths))))
        # An element that should be exact may still show a constant, as one that is clipped does.
        tolerance = self._joined([each.tolerance for each in truths])
        tolerance = np.where(self.value == 0, tolerance, np.maximum(tolerance, self.steps))
        self._tried: dict[tuple[Constant, float], float] = {}
        self.given = self._joined(actual)
        self.weights = np.where((tolerance > 0) & np.isfinite(self.value), 1 / tolerance, 0)
        self.errors = self._shares(self.given - self.value)

    def _joined(self, arrays: Sequence[Array]) -> Array:
        pairs = zip(arrays, self.truths, strict=True)
        floats = (dtypes.widen(x).ravel() for x, truth in pairs if is_wide_float(truth.dtype))
        return np.concatenate([np.empty(0), *floats])

    def _shares(self, errors: Array) -> Array:
        return np.where(self.weights > 0, errors * self.weights, 0)

    def _errors_with(self, constant: Constant, factor: float) -> Array:
        values = true_values(constant.times(self.program, factor))
        return self._shares(self.given - self._joined(values))

    def constant_fits(self) -> list[Fit]:
        """The few constants that leave least of the errors, if they leave no more than rounding."""
        if np.unique(self.value).size < _LEAST_VALUES or not np.isfinite(self.errors).all():
            return []
        tied, alone = constants_of(self.program.body, _MOST_CONSTANTS)
        first = {
            c: self._step(c, 1.0, self.errors)
            for c in dict.fromkeys([*alone, *tied][: 2 * _MOST_CONSTANTS])
        }
        total = _squares(self.errors)
        promising = [each for each in first if first[each][1] < 0.99 * total]
        promising.sort(key=lambda each: round(first[each][1] / total, 6))
        fits = [self._fit(each, first[each][0], total) for each in promising[:_MOST_FITS]]
        least = min((each.left for each in fits), default=0)
        most = min(np.count_nonzero(self.weights) / 2, 2 * least, least + (total - least) / 10)
        good = (each for each in fits if each.left <= most)
        return sorted(good, key=lambda each: abs(each.numbers[0] / each.constant.number - 1))

    def _step(self, constant: Constant, factor: float, errors: Array) -> tuple[float, float]:
        """Gauss-Newton: the next factor, and the squares that it should leave."""
        nudge = _NUDGE * max(abs(factor), 1)
        slope = (errors - self._errors_with(constant, factor + nudge)) / nudge
        change = float(np.nan_to_num(slope @ errors / (slope @ slope), posinf=0, neginf=0))
        return factor + change, _squares(errors - change * slope)

    def _fit(self, constant: Constant, factor: float, total: float) -> Fit:
        best, left = 1.0, total
        for _ in range(_MOST_STEPS):
            errors = self._errors_with(constant, factor)
            if _squares(errors) >= left:
                factor = (factor + best) / 2
                continue
            best, left = factor, _squares(errors)
            factor, promised = self._step(constant, factor, errors)
            if promised > 0.9999 * left:
                break
        # A plain number that removes nearly as much of the error, then one as good as the data.
        count = np.count_nonzero(self.weights)
        spares = min(left + count / 100, (total - left) / 100), 4 * left / count
        numbers = [self._plainest(constant, constant.number * best, left + each) for each in spares]
        return Fit(constant, list(dict.fromkeys(numbers)), left)

    def _plainest(self, constant: Constant, number: float, enough: float) -> float:
        """At 0 or 1e9, a step of the reference is left out."""
        rounded = [float(f"{x:.{digits}e}") for digits in range(9) for x in (abs(number), number)]
        for each in dict.fromkeys([0.0, 1e9, *rounded]):
            if self._squares_with(constant, each) <= enough:
                return each
        return number

    def _squares_with(self, constant: Constant, number: float) -> float:
        if (constant, number) not in self._tried:
            errors = self._errors_with(constant, number / constant.number)
            self._tried[constant, number] = _squares(errors)
        return self._tried[constant, number]

    def is_truncation(self, fits: Sequence[Fit]) -> bool:
        """Whether the errors are best explained as those of a last cast that rounds towards 0."""
        lost = self._shares(np.sign(self.value) * self.steps)
        left, expected = np.square(self.errors + lost).sum(), lost @ lost
        rivals = [0.6 * self.errors @ self.errors, 2 / 3 * expected, *(each.left for each in fits)]
        return bool(np.unique(self.value).size >= 8 * _LEAST_VALUES and left < min(rivals))


def _float_type(truth: Bounded) -> DType:
    return truth.dtype if is_wide_float(truth.dtype) else np.dtype(np.float32)


def _squares(errors: Array) -> float:
    return float(np.nan_to_num(errors @ errors, nan=np.inf, posinf=np.inf))
