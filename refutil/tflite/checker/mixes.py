"""The mixes of rules to try on a segment, and what each gives."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import compare, dtypes
from refutil.errors import NotApplicableError
from refutil.tflite.checker.segments import Mix, Segment
from refutil.tflite.invocation import Invocation
from refutil.tflite.profiles import PROFILES

ENOUGH_VALUES = 64
"""With fewer values in its dump, one of many guesses at a segment might fit by chance."""

_MOST_MIXES = 256


@dataclass(frozen=True)
class Attempt:
    """`remoteness` ranks the mixes that do not fit. No array is kept, as there may be many."""

    mix: Mix
    fits: bool
    remoteness: float
    digest: int


class Mixes:
    """Tries rules on a segment, each mix once. Raises NotApplicableError if no profile can."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._tried: dict[Mix, Attempt | None] = {}
        self._latest = lru_cache(maxsize=2)(segment.run)
        self._first = calls = self._first_run()
        # Most float ops have rules only for infinities, and without one those all agree.
        floats = [call for call in calls if call.plan.chooses_only_infinities]
        idle = () if any(map(_overflows, floats)) else set(floats)
        self.rules = [None if call in idle else call.plan.rules for call in calls]
        self._first_mix = tuple(None if call in idle else call.plan.rule for call in calls)
        self._record(self._first_mix, calls[-1].result)
        self.by_profile: dict[str, Mix] = {
            profile: tuple(rules.by_profile[profile] if rules else None for rules in self.rules)
            for profile in PROFILES
        }

    def attempts(self, mixes: Sequence[Mix]) -> list[Attempt]:
        """Leaves out the mixes with a rule that cannot apply to its op's scales."""
        for mix in mixes:
            if mix not in self._tried:
                self._tried[mix] = None
                with suppress(NotApplicableError):
                    self._record(mix, self.result(mix))
        return [found for mix in dict.fromkeys(mixes) if (found := self._tried[mix])]

    def of_profiles(self) -> list[Attempt]:
        return self.attempts(list(self.by_profile.values()))

    def of_all_kinds(self) -> list[Attempt]:
        """The profiles first. Their number grows with the kinds of op, never exponentially."""
        return self.attempts([*self.by_profile.values(), *self._others()])

    def profiles(self, attempts: Sequence[Attempt]) -> tuple[str, ...]:
        made = {attempt.mix for attempt in attempts}
        return tuple(name for name, mix in self.by_profile.items() if mix in made)

    def _first_run(self) -> list[Invocation]:
        errors = []
        for profile in PROFILES:
            try:
                return self._segment.run(profile)
            except NotApplicableError as error:
                errors.append(error)
        raise errors[0]

    def calls(self, mix: Mix) -> list[Invocation]:
        if mix == self._first_mix:
            return self._first
        return [self._first[0].with_rule(mix[0])] if len(mix) == 1 else self._latest(mix)

    def result(self, mix: Mix) -> NDArray[Any]:
        return self.calls(mix)[-1].result

    def _record(self, mix: Mix, expected: NDArray[Any]) -> None:
        actual = self._segment.actual
        comparison = compare(expected, actual)
        remoteness: float = comparison.mismatch_count
        if dtypes.is_inexact(actual.dtype):
            with np.errstate(invalid="ignore"):
                remoteness = float(np.nansum(np.abs(dtypes.widen(expected) - actual)))
        self._tried[mix] = Attempt(mix, comparison.ok, remoteness, hash(expected.tobytes()))

    def _others(self) -> Iterator[Mix]:
        if len(self.rules) > 1 and self._segment.actual.size < ENOUGH_VALUES:
            return
        known = [rules.known if rules else (None,) for rules in self.rules]
        owners = list(map(self._owner, range(len(known))))
        choices = dict(zip(owners, known, strict=True))
        if math.prod(map(len, choices.values())) <= _MOST_MIXES:
            for chosen in product(*choices.values()):
                yield tuple(map(dict(zip(choices, chosen, strict=True)).get, owners))
            return
        # A runtime whose kernels, all or for one opcode, were swapped for others.
        opcodes = [self._segment.graph.ops[position].name for position in self._segment.positions]
        swaps = dict.fromkeys(
            (opcode, rule)
            for name, rules in zip(opcodes, known, strict=True)
            for opcode in (None, name)
            for rule in rules
        )
        for base, (opcode, rule) in product(self.by_profile.values(), swaps):
            yield tuple(
                rule if rule in rules and opcode in (None, name) else usual
                for name, rules, usual in zip(opcodes, known, base, strict=True)
            )

    def _owner(self, place: int) -> Hashable:
        """An op of the model follows one rule, in all of its results and at every time step."""
        position, rules = self._segment.positions[place], self.rules[place]
        origin = self._segment.graph.origins[position]
        return origin.position, origin.inside and position, rules and tuple(rules.known)


def _overflows(call: Invocation) -> bool:
    return bool((np.abs(call.unsaturated) > np.finfo(np.float32).max).any())
