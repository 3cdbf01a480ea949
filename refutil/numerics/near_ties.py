"""Makes some member take the other side wherever rounding could.

Sixteen members seldom show a flip that happens once in a thousand runs, but a large array has
thousands of such places. So each function here forces the flips that lie within `REACH`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from literal.comparison.bounded import typical_size
from refutil.numerics.ensemble import Array, Runs, collapsed, in_full, spread, varies

REACH = 8  # standard deviations


@dataclass
class Flips:
    """What the near-ties of one evaluation have been like."""

    any: bool = False
    of_indices: bool = False  # so an integer may name a place, and being close means nothing
    of_noise: bool = False  # an operand was mostly noise, so the flip was no near-tie

    def note(self, result: Runs, *operands: Runs, of_indices: bool = False) -> Runs:
        """Records whether the members agree on `result`, and returns it."""
        result = collapsed(result)
        if varies(result):
            self.any = True
            self.of_indices |= of_indices
            self.of_noise = self.of_noise or _mostly_noise(*filter(is_noisy, operands))
        return result


def is_noisy(runs: Runs) -> bool:
    return varies(runs) and runs.dtype == np.float64


def compared(compare: Callable[[Array, Array], Array], lhs: Runs, rhs: Runs) -> Runs:
    result = np.asarray(compare(lhs, rhs))
    if is_noisy(lhs) or is_noisy(rhs):
        gap = lhs - rhs
        unflipped = (np.abs(gap[0]) < REACH * spread(gap)) & (result == result[0]).all(axis=0)
        _set_member(result, np.abs(gap[1:]).argmin(axis=0), ~result[0], unflipped)
    return result


def stepped(function: Callable[[Array], Array], operand: Runs) -> Runs:
    """A step function such as floor, with the nearest step on each side that is within reach."""
    result = np.array(function(operand))
    if is_noisy(operand):
        deviation = spread(operand)
        for sign, beyond, extreme in (1, np.greater, np.argmax), (-1, np.less, np.argmin):
            member = extreme(operand[1:], axis=0)
            missing = ~beyond(result, result[0]).any(axis=0)
            for reach in (REACH / 4, REACH / 2, REACH):
                moved = function(operand[:1] + sign * reach * deviation)[0]
                reached = missing & beyond(moved, result[0]) & np.isfinite(deviation)
                _set_member(result, member, moved, reached)
                missing &= ~reached
    return result


def larger(lhs: Runs, rhs: Runs) -> Runs:
    """The maximum. A loser within reach wins in some members, or relu would hide its noise."""
    result = np.asarray(np.maximum(lhs, rhs))
    for loser, winner in (lhs, rhs), (rhs, lhs):
        if is_noisy(loser):
            excess = loser[0] + REACH * spread(loser) - winner[0]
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
    result, reach = operand.copy(), REACH * spread(operand)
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


def _mostly_noise(*operands: Runs) -> bool:
    return any(
        (REACH * spread(each) > np.maximum(np.abs(each[0]), typical_size(each[0]))).any()
        for each in operands
    )
