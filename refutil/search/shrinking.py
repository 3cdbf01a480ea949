"""Makes a failing trial plainer and smaller, for as long as it fails in the same way."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from refutil.search.judging import Failure, Judge
from refutil.search.sizes import POWERS_OF_TWO, Sizes
from refutil.search.space import Space
from refutil.search.trial import ASPECTS, Trial

Fails: TypeAlias = Callable[[Trial], bool]

_MOST_TRIALS = 150
_RUNGS = (1, *(power + step for power in POWERS_OF_TWO for step in (0, 1)))


def fails_like(judge: Judge, original: Trial) -> Fails:
    """A wrong result must not turn into an exception, which may well have another cause."""
    wanted, last = type(judge.failures[original].error), judge.count + _MOST_TRIALS

    def fails(trial: Trial) -> bool:
        outcome = judge.run(trial) if judge.count < last else None
        return isinstance(outcome, Failure) and type(outcome.error) is wanted

    return fails


def plainest(trial: Trial, space: Space, fails: Fails) -> Trial:
    """With the first types, values and layouts that still fail."""
    types = space.types[: space.types.index(trial.dtypes)]
    trial = _first((replace(trial, dtypes=each) for each in types), fails) or trial
    for aspect in ASPECTS:
        options = list(enumerate(space.kinds[aspect]))
        plain = trial.with_kinds(aspect, {at: kinds[0] for at, kinds in options})
        trial = _first([plain], fails) or trial
        for at, kinds in options:
            plainer = kinds[: kinds.index(trial.kinds(aspect)[at])]
            trial = _first([trial.with_kinds(aspect, {at: x}) for x in plainer], fails) or trial
    return trial


def smallest(trial: Trial, space: Space, fails: Fails) -> Trial:
    """The longest axis goes first, which makes the trials for the others cheap."""
    before = None
    while trial != before:
        before = trial
        for axis in sorted(space.free_axes, key=trial.sizes.__getitem__, reverse=True):
            trial = _shortened(trial, [axis], space.sizes[axis], fails)
        # A fault may need two axes to stay equal.
        for pair in itertools.combinations(space.free_axes, 2):
            first, second = ((trial.sizes[axis], space.sizes[axis]) for axis in pair)
            if first == second:
                trial = _shortened(trial, pair, space.sizes[pair[0]], fails)
    return trial


def _first(trials: Iterable[Trial], fails: Fails) -> Trial | None:
    return next(filter(fails, trials), None)


def _shortened(trial: Trial, axes: Sequence[str], sizes: Sizes, fails: Fails) -> Trial:
    """A fault need not show at every larger size, so it climbs from below before it bisects."""

    def at(size: int) -> Trial:
        return trial.resized(dict.fromkeys(axes, size))

    passing, failing = 0, trial.sizes[axes[0]]
    for size in sorted(set(map(sizes.at_least, _RUNGS))):
        if size >= failing or fails(at(size)):
            failing = min(size, failing)
            break
        passing = size
    while rest := sizes.between(passing, failing):
        middle = rest[len(rest) // 2]
        if fails(at(middle)):
            failing = middle
        else:
            passing = middle
    return at(failing)
