"""Finds out what the failing inputs share, by trying inputs that lack it."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from refutil.search.claims import Change, Claim, Form, forms
from refutil.search.judging import Failure, Judge
from refutil.search.trial import ASPECTS, SEEDS, Trial
from refutil.search.values import MILD

_MOST_TRIALS = 200
_TESTS = 8  # at least, of each claim
_LEAST_SUPPORT = 3  # of them must match
_PROBED_SIZES = (37, 64, 1024)


class Explainer:
    """A claim stands if it is true of every failing trial, and if those match once it is false."""

    def __init__(self, judge: Judge, seed: int, budget: float) -> None:
        self.judge, self.space, self.budget = judge, judge.space, budget
        self.rng, self.last = np.random.default_rng(seed), judge.count + _MOST_TRIALS
        self.claims: dict[Form, Claim] = {}
        self.refused: list[Trial] = []

    def shared(self, plainest: Trial, smallest: Trial) -> tuple[str, ...]:
        for trial in self._probes(plainest, smallest):
            if self._is_affordable(trial):
                self.judge.run(trial)
        self._settle(forms(self.space))
        if len(self.claims) > 1:  # one may have stood only because its tests broke a later one
            self._settle(list(self.claims))
        return tuple(claim.text for claim in self.claims.values())

    def _settle(self, candidates: Iterable[Form]) -> None:
        for form in candidates:
            self.claims.pop(form, None)
            if claim := self._surviving(form):
                self.claims[form] = claim

    def _probes(self, plainest: Trial, smallest: Trial) -> Iterator[Trial]:
        """Other ways to fail, so that no claim is tested on one input alone."""
        space = self.space
        for aspect in ASPECTS:
            firsts = {at: kinds[0] for at, kinds in enumerate(space.kinds[aspect])}
            plain = plainest.with_kinds(aspect, firsts)
            for kind in space.all_kinds(aspect):
                # Where one sign always fails, normal values do by luck, which looks like a size.
                if kind in MILD or plain != plainest:
                    yield space.given(plainest, aspect, kind, space.positions)
            for kind, at in itertools.product(plainest.kinds(aspect), space.positions):
                yield space.given(plain, aspect, kind, [at])
        for axis in space.free_axes:
            for size in smallest.sizes[axis] + 1, *_PROBED_SIZES:
                yield self._redrawn(smallest.resized({axis: space.sizes[axis].at_least(size)}))
        for size in _PROBED_SIZES[:2]:
            alike = {axis: space.sizes[axis].at_least(size) for axis in space.free_axes}
            yield self._redrawn(smallest.resized(alike))

    def _redrawn(self, trial: Trial) -> Trial:
        return replace(trial, seed=int(self.rng.integers(SEEDS)))

    def _surviving(self, form: Form) -> Claim | None:
        """A test that fails refutes the claim, and the form then gives a wider one."""
        while claim := form(list(self.judge.failures)):
            if not all(map(claim.holds, self.judge.failures)):
                return None
            if all(map(claim.holds, self.judge.matches)):
                return None
            support = self._support(claim)
            if support is not None:
                return claim if support >= _LEAST_SUPPORT and not self._is_luck(claim) else None
        return None

    def _is_luck(self, claim: Claim) -> bool:
        """A bug that needs a rare value fades as an axis grows, which looks like a bound."""
        if claim.edge is None:
            return False
        again = (self._redrawn(claim.edge) for _ in range(_LEAST_SUPPORT))
        return not all(isinstance(self.judge.run(each), Failure) for each in again)

    def _support(self, claim: Claim) -> int | None:
        """How many trials match that lack only this of a failing one. None if any fails."""
        tried: set[Trial] = set()
        count = max(_TESTS, len(claim.changes))
        for number, change in zip(range(count), itertools.cycle(claim.changes)):
            kinds = {(each.values, each.layouts) for each in tried}
            counterparts = sorted(
                self._counterparts(claim, change), key=lambda x: (x.values, x.layouts) in kinds
            )
            # A small input can match by luck, so every other one has values of its own.
            drawn = map(self._redrawn, counterparts) if number % 2 else counterparts
            fresh = (each for each in drawn if each not in tried)
            if trial := next(filter(self._is_affordable, itertools.islice(fresh, _TESTS)), None):
                tried.add(trial)
                if isinstance(self.judge.run(trial), Failure):
                    return None
        is_cut_short = self.judge.count >= self.last
        return 0 if is_cut_short else len(tried.intersection(self.judge.matches))

    def _counterparts(self, claim: Claim, change: Change) -> Iterator[Trial]:
        """Failing trials, changed so that this claim is false of them and the others are true."""
        failing, others = list(self.judge.failures), self.claims.values()
        for index in self.rng.permutation(len(failing)):
            trial = change(failing[index])
            if not claim.holds(trial) and all(each.holds(trial) for each in others):
                yield trial

    def _is_affordable(self, trial: Trial) -> bool:
        """To price a trial is to trace it, so none is priced that is larger than one refused."""
        sizes = trial.sizes
        if self.judge.count >= self.last or any(
            all(sizes[axis] >= size for axis, size in each.named_sizes) for each in self.refused
        ):
            return False
        if self.judge.cost(trial, self.budget) > self.budget:
            self.refused.append(trial)
            return False
        return True
