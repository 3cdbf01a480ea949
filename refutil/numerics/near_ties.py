"""Makes some member take the other side wherever rounding could.

Sixteen members seldom show a flip that happens once in a thousand runs, but a large array has
thousands of such places. So each function here forces the flips that lie within `REACH`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from refutil.numerics.ensemble import Array, Runs, collapsed, in_full, spread, varies
from refutil.numerics.pieces import decisions

REACH = 8  # standard deviations

_BIN_SHIFT = 50  # magnitudes are counted in four bins for each power of two


@dataclass
class _Noise:
    """How an operand's noise compares with its values, in a form that pieces can add up."""

    widest: float = 0.0  # the longest reach that is longer than its own element
    magnitudes: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, runs: Runs) -> "_Noise":
        reach, size = REACH * spread(runs), np.abs(runs[0])
        widest = float(reach.max(where=reach > size, initial=0))
        if not widest and decisions.current() is None:
            return cls()
        counts = np.bincount(size[(size > 0) & (size < np.inf)].view(np.int64) >> _BIN_SHIFT)
        return cls(widest, Counter({int(at): int(counts[at]) for at in counts.nonzero()[0]}))

    def __add__(self, other: "_Noise") -> "_Noise":
        return _Noise(max(self.widest, other.widest), self.magnitudes + other.magnitudes)

    @property
    def dominates(self) -> bool:
        """Whether it is larger than the median magnitude too."""
        widest = int(np.float64(self.widest).view(np.int64)) >> _BIN_SHIFT
        below = sum(count for at, count in self.magnitudes.items() if at < widest)
        return self.widest > 0 and 2 * below >= self.magnitudes.total()


@dataclass
class Flips:
    """What the near-ties of one evaluation have been like."""

    any: bool = False
    of_indices: bool = False  # so an integer may name a place, and being close means nothing
    of_noise: bool = False  # an operand was mostly noise, so the flip was no near-tie
    _pending: dict[Hashable, _Noise] = field(default_factory=dict, repr=False)  # in a piece

    def note(self, result: Runs, *operands: Runs, of_indices: bool = False) -> Runs:
        """Records whether the members agree on `result`, and returns it."""
        result = collapsed(result)
        if decisions.anywhere("flips", lambda: varies(result)):
            self.any = True
            self.of_indices |= of_indices
            for operand in (each for each in operands if each.dtype == np.float64):
                if piece := decisions.current():
                    self._pending[piece.key("noise")] = _Noise.of(operand)
                else:
                    self.of_noise = self.of_noise or _Noise.of(operand).dominates
        return result

    def merge(self, pieces: Sequence["Flips"]) -> None:
        self.any |= any(each.any for each in pieces)
        self.of_indices |= any(each.of_indices for each in pieces)
        totals: dict[Hashable, _Noise] = defaultdict(_Noise)
        for key, noise in (pair for each in pieces for pair in each._pending.items()):
            totals[key] += noise
        self.of_noise |= any(each.dominates for each in totals.values())


def is_noisy(runs: Runs) -> bool:
    return varies(runs) and runs.dtype == np.float64


def _deviation(runs: Runs) -> Array:
    """Of the noise. An element that has only whole values, or only two, has jumped instead."""
    deviation = np.array(spread(runs))
    first, second, third = runs[0], runs[1], runs[2]
    has_pair = (first == second) | (first == third) | (second == third)
    maybe = (deviation > 0) & (has_pair | (first == np.rint(first)))
    if maybe.any():
        some = runs[:, maybe]
        are_whole = ((some == np.rint(some)) & (np.abs(some) < 2**24)).all(axis=0)
        are_two = ((some == some.min(axis=0)) | (some == some.max(axis=0))).all(axis=0)
        deviation[maybe] *= ~(are_whole | are_two)
    return deviation


def compared(compare: Callable[[Array, Array], Array], lhs: Runs, rhs: Runs) -> Runs:
    result = np.asarray(compare(lhs, rhs))
    if is_noisy(lhs) or is_noisy(rhs):
        gap = lhs - rhs
        has_noise = [_deviation(each) > 0 for each in (lhs, rhs) if is_noisy(each)]
        deviation = spread(gap) * (has_noise[0] | has_noise[-1])
        unflipped = (np.abs(gap[0]) < REACH * deviation) & (result == result[0]).all(axis=0)
        _set_member(result, np.abs(gap[1:]).argmin(axis=0), ~result[0], unflipped)
    return result


def stepped(function: Callable[[Array], Array], operand: Runs) -> Runs:
    """A step function such as floor, with the nearest step on each side that is within reach."""
    result = np.array(function(operand))
    if is_noisy(operand):
        deviation = _deviation(operand)
        for sign, beyond, extreme in (1, np.greater, np.argmax), (-1, np.less, np.argmin):
            member = extreme(operand[1:], axis=0)
            missing = ~beyond(result, result[0]).any(axis=0)
            for reach in (REACH / 4, REACH / 2, REACH):
                moved = function(operand[:1] + sign * reach * deviation)[0]
                reached = missing & beyond(moved, result[0]) & np.isfinite(deviation)
                _set_member(result, member, moved, reached)
                missing &= ~reached
    return result


def within_reach(points: Sequence[float], operand: Runs) -> Runs:
    """Where rounding could move the operand to one of the points."""
    reach = REACH * spread(operand) if is_noisy(operand) else 0
    return np.asarray(np.any([np.abs(operand[:1] - each) < reach for each in points], axis=0))


def larger(lhs: Runs, rhs: Runs) -> Runs:
    """The maximum. A loser within reach wins in some members, or relu would hide its noise."""
    result = np.asarray(np.maximum(lhs, rhs))
    if result.dtype == np.float64 and ((lhs[0] == 0) & (rhs[0] == 0)).any():
        result = np.where((lhs == 0) & (rhs == 0), lhs + rhs, result)  # -0 is less than +0
    for loser, winner in (lhs, rhs), (rhs, lhs):
        if is_noisy(loser):
            excess = loser[0] + REACH * _deviation(loser) - winner[0]
            close = (loser[0] <= winner[0]) & (excess > REACH * spread(winner))
            if close.any():
                # Two sizes, so that this reads as a range of values and not as a jump.
                for share, extreme in (0.8, np.argmax), (0.3, np.argmin):
                    member = extreme(np.broadcast_to(loser, result.shape)[1:], axis=0)
                    _set_member(result, member, winner[0] + share * excess, close)
    return result


def stretched(operand: Runs) -> Runs:
    """For ops that rank elements: each one's highest and lowest member go to the edge of reach."""
    if not is_noisy(operand):
        return operand
    result, reach = operand.copy(), REACH * _deviation(operand)
    movable = (reach > 0) & (reach < np.inf)
    _set_member(result, operand[1:].argmax(axis=0), operand[0] + reach, movable)
    _set_member(result, operand[1:].argmin(axis=0), operand[0] - reach, movable)
    return result


def either(first: Runs, second: Runs) -> Runs:
    """Where a backend may give either result, half of the members give each."""
    if np.array_equal(first, second, equal_nan=True):
        return first
    result = in_full(first).copy()
    result[1::2] = in_full(second)[1::2]
    return result


def _set_member(runs: Runs, member: Array, values: Array, where: Array) -> None:
    if where.any():
        index = np.asarray(member)[None] + 1
        kept = np.take_along_axis(runs, index, axis=0)
        np.put_along_axis(runs, index, np.where(where, values, kept), axis=0)
