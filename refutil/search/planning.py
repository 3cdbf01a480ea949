"""Chooses the trials of a search, in order and within its budget."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from literal.dtypes import DType
from refutil.search.judging import Judge
from refutil.search.trial import ASPECTS, SEEDS, Trial
from refutil.search.values import KINDS

_Item = TypeVar("_Item")

_MIXES = 3 * len(KINDS)
_ODD_SIZES = (37, 13, 5, 7, 3)  # from the last axis back: each has a tail, and no two are equal
_SHORT, _MEDIUM = 65, 513
# The share of the budget that a trial may take, unless it needs more for the size that it tries.
USUAL_SHARE = 1 / 16
_ARGUMENT_SHARE = 1 / 8  # of that in turn, as each element of an argument leads to several more


class Plan:
    """The trials for one choice of types. Each must be run before the next is taken.

    Attributes:
        too_large: for some axes, the least size that was found to be over the budget.
    """

    def __init__(self, judge: Judge, types: tuple[DType, ...], seed: int, budget: int) -> None:
        self.judge, self.space, self.types = judge, judge.space, types
        self.seed, self.rng, self.budget = seed, np.random.default_rng(seed), budget
        self.too_large: dict[str, int] = {}

    def trials(self, endless: bool) -> Iterator[Trial]:
        """The first has the search's own seed, so that one trial can be run again by itself."""
        yield self._affordable(replace(self._plain(self._odd_sizes()), seed=self.seed))
        each_axis = in_turn(map(self._each_size, self.space.free_axes))
        yield from in_turn([each_axis, self._each_kind()])
        yield from map(self._mix, itertools.count() if endless else range(_MIXES))

    def _each_kind(self) -> Iterator[Trial]:
        """A layout goes to one argument at a time, as one wrong stride could cancel another."""
        space = self.space
        values = (
            space.given(self._plain(self._odd_sizes()), "values", kind, space.positions)
            for kind in space.all_kinds("values")[1:]
        )
        layouts = (
            self._plain(self._odd_sizes()).with_kinds("layouts", {at: kind})
            for at, kinds in enumerate(space.kinds["layouts"])
            for kind in kinds[1:]
        )
        return map(self._affordable, in_turn([values, layouts]))

    def _each_size(self, axis: str) -> Iterator[Trial]:
        """Those just past a power of two come first, as they show the most."""
        sizes = self.space.sizes[axis]
        for size in sorted(sizes.notable, key=lambda size: (size - 1).bit_count() > 1):
            if size >= self.too_large.get(axis, math.inf) or self._has_matched(axis, size):
                continue
            trial = self._affordable(self._plain(self._random_sizes(_SHORT) | {axis: size}), axis)
            if sizes.is_listed or self.judge.cost(trial, self.budget) <= self.budget:
                yield trial
            else:
                self.too_large[axis] = size

    def _mix(self, number: int) -> Trial:
        """Sizes, values and layouts together. One axis is long, or several are of medium size."""
        space, sizes, axis = self.space, self._random_sizes(_MEDIUM), None
        if number % 2 and space.free_axes:
            axis = space.free_axes[self.rng.integers(len(space.free_axes))]
            tried = {each.sizes[axis] for each in self.judge.matches} | {sizes[axis]}
            sizes[axis] = int(self.rng.choice(sorted(tried)[-len(tried) // 4 :]))
        trial = self._plain(sizes)
        for aspect, at in itertools.product(ASPECTS, space.positions):
            if self.rng.random() < 0.5:
                kinds = space.kinds[aspect][at]
                trial = trial.with_kinds(aspect, {at: kinds[self.rng.integers(len(kinds))]})
        if number % 3:
            kinds = space.all_kinds("values")
            trial = space.given(trial, "values", kinds[number % len(kinds)], space.positions)
        return self._affordable(self._affordable(trial, axis))  # the long axis gives way last

    def _has_matched(self, axis: str, size: int) -> bool:
        """Other values, such as zeros, could have hidden a fault."""
        plain = self.space.plain_trial({}, self.types, 0)
        return any(
            (each.sizes[axis], each.values, each.dtypes) == (size, plain.values, self.types)
            for each in self.judge.matches
        )

    def _plain(self, sizes: dict[str, int]) -> Trial:
        return self.space.plain_trial(sizes, self.types, int(self.rng.integers(SEEDS)))

    def _odd_sizes(self) -> dict[str, int]:
        wanted = dict(zip(reversed(self.space.free_axes), itertools.cycle(_ODD_SIZES)))
        return {name: each.at_least(wanted.get(name, 1)) for name, each in self.space.sizes.items()}

    def _random_sizes(self, most: int) -> dict[str, int]:
        def size(name: str) -> int:
            limit = min(most + 1, self.too_large.get(name, math.inf))
            notable = self.space.sizes[name].notable
            return int(self.rng.choice([x for x in notable if x < limit] or notable[:1]))

        return {name: size(name) for name in self.space.sizes}

    def _affordable(self, trial: Trial, kept: str | None = None) -> Trial:
        """Shortens the longest axes, apart from `kept`, until the trial is cheap."""
        usual, space = self.budget * USUAL_SHARE, self.space
        while True:
            sizes = trial.sizes
            others = [x for x in sizes if x != kept and sizes[x] > space.sizes[x].allowed[0]]
            if not others:
                return trial
            if space.extra_elements(trial) > usual * _ARGUMENT_SHARE:
                excess = 2.0
            elif (excess := self.judge.cost(trial, usual) / usual) <= 1:
                return trial
            longest = max(others, key=sizes.__getitem__)
            shorter = int(sizes[longest] / max(2, excess))
            trial = trial.resized({longest: space.sizes[longest].at_most(shorter)})


def in_turn(streams: Iterable[Iterable[_Item]]) -> Iterator[_Item]:
    """One item from each, and then the next. None is taken before it is needed."""
    waiting = deque(map(iter, streams))
    while waiting:
        stream = waiting.popleft()
        for item in itertools.islice(stream, 1):
            yield item
            waiting.append(stream)
