"""Finds the first op at fault in a failing program, in few compilations.

One program runs every op side by side on its true operands, and an op that is wrong there is then
tried alone. If none is, as with a bug in a fusion, bisection finds where the program goes wrong.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from refutil.numerics.diagnosis.faults import Fault
from refutil.stablehlo.judging import Judge, Outcome
from refutil.stablehlo.module import Op
from refutil.stablehlo.trials import WITH_PARTS, Trial

_MOST_OPS_AT_ONCE = 256
_MOST_ELEMENTS_AT_ONCE = 2**24
_MOST_SUSPECTS = 16  # to try alone, of those that run side by side


@dataclass(frozen=True)
class Culprit:
    """`trial` fails, and ends in `op`. If `is_alone`, it has nothing else but constants."""

    op: Op
    trial: Trial
    reason: str
    is_alone: bool

    @property
    def fault(self) -> Fault:
        how = "run alone" if self.is_alone else "only together with the ops before it"
        return Fault(self.op.name, self.op.source, f"{how}, {self.reason}")


def first_culprit(trial: Trial, judge: Judge) -> Culprit | None:
    """Looks inside calls, loops, branches and composites. None if no piece of it fails."""
    return first_wrong_alone(trial, judge) or _bisected(trial.inlined(), judge)


def first_wrong_alone(trial: Trial, judge: Judge) -> Culprit | None:
    """The same without bisection, for a program that may not fail as a whole."""
    trial = trial.inlined()
    return next(filter(None, (_in_op(op, trial, judge) for op in _suspects(trial, judge))), None)


def _suspects(trial: Trial, judge: Judge) -> Iterator[Op]:
    if judge.crash is not None:  # a crash does not tell which of many ops it came from
        return
    for ops in _batches(trial.ops):
        owners = [op for op in ops for each in op.results for _ in each.type.leaves]
        doubtful = judge.outcome(trial.side_by_side(ops)).doubtful
        yield from list(dict.fromkeys(owners[at] for at in doubtful))[:_MOST_SUSPECTS]


def _batches(ops: Sequence[Op]) -> Iterator[list[Op]]:
    batch: list[Op] = []
    elements = 0
    for op in ops:
        batch.append(op)
        elements += sum(math.prod(leaf.shape) for x in op.results for leaf in x.type.leaves)
        if len(batch) == _MOST_OPS_AT_ONCE or elements > _MOST_ELEMENTS_AT_ONCE or op is ops[-1]:
            yield batch
            batch, elements = [], 0


def _in_op(op: Op, trial: Trial, judge: Judge) -> Culprit | None:
    """The parts of a loop come first: a whole loop's tolerance may hide what one trip shows."""
    if op.name in WITH_PARTS:
        for part in trial.parts(op):
            if judge.fails(part) and (culprit := first_culprit(part, judge)):
                return culprit
    outcome = judge.outcome(alone := trial.excerpt([op]))
    return Culprit(op, alone, outcome.reason, True) if judge.is_failure(outcome) else None


def _bisected(trial: Trial, judge: Judge) -> Culprit | None:
    """An op with which the program fails, though it does not when cut off before that op."""

    @cache
    def outcome(last: int) -> Outcome:
        return judge.outcome(trial.prefix(last + 1))

    positions = range(len(trial.ops))
    if not positions or not judge.is_failure(outcome(positions[-1])):
        return None
    last = bisect.bisect(positions, False, key=lambda at: judge.is_failure(outcome(at)))
    op = trial.ops[last]
    return _in_op(op, trial, judge) or Culprit(
        op, trial.prefix(last + 1), outcome(last).reason, False
    )
