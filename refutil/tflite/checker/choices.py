"""The combinations of rules to try on a stretch, and what each gives."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import compare, dtypes
from refutil.tflite.checker.call import Call
from refutil.tflite.checker.stretches import Choice, Stretch
from refutil.tflite.profiles import PROFILES

ENOUGH_VALUES = 64
"""With fewer values in its dump, one of many guesses at a stretch might fit by chance."""

_MOST_COMBINATIONS = 256


@dataclass(frozen=True)
class Attempt:
    """`remoteness` ranks the choices that do not fit. No array is kept, as there may be many."""

    choice: Choice
    fits: bool
    remoteness: float
    digest: int


class Choices:
    """Tries rules on a stretch, each combination once. Raises ValueError if no profile runs it."""

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch
        self._tried: dict[Choice, Attempt | None] = {}
        self._first = calls = self._first_run()
        self._record(tuple(call.plan.rule for call in calls), calls[-1].result)
        self.rules = [call.plan.rules for call in calls]
        self.by_profile: dict[str, Choice] = {
            profile: tuple(rules.by_profile[profile] if rules else None for rules in self.rules)
            for profile in PROFILES
        }

    def attempts(self, choices: Sequence[Choice]) -> list[Attempt]:
        """Leaves out the choices with a rule that cannot apply to its op's scales."""
        for choice in choices:
            if choice not in self._tried:
                self._tried[choice] = None
                with suppress(ValueError):
                    self._record(choice, self.result(choice))
        return [found for choice in dict.fromkeys(choices) if (found := self._tried[choice])]

    def of_profiles(self) -> list[Attempt]:
        return self.attempts(list(self.by_profile.values()))

    def of_all_kinds(self) -> list[Attempt]:
        """The profiles first. Their number grows with the kinds of op, never exponentially."""
        return self.attempts([*self.by_profile.values(), *self._others()])

    def profiles(self, attempts: Sequence[Attempt]) -> tuple[str, ...]:
        made = {attempt.choice for attempt in attempts}
        return tuple(name for name, choice in self.by_profile.items() if choice in made)

    def _first_run(self) -> list[Call]:
        errors = []
        for profile in dict.fromkeys([self._stretch.profile, *PROFILES]):
            try:
                return self._stretch.run(profile)
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    def calls(self, choice: Choice) -> list[Call]:
        if choice == tuple(call.plan.rule for call in self._first):
            return self._first
        return (
            [self._first[0].with_rule(choice[0])] if len(choice) == 1 else self._stretch.run(choice)
        )

    def result(self, choice: Choice) -> NDArray[Any]:
        return self.calls(choice)[-1].result

    def _record(self, choice: Choice, expected: NDArray[Any]) -> None:
        actual = self._stretch.actual
        comparison = compare(expected, actual)
        remoteness: float = comparison.mismatch_count
        if dtypes.is_float(actual.dtype):
            with np.errstate(invalid="ignore"):
                remoteness = float(np.nansum(np.abs(dtypes.widen(expected) - actual)))
        self._tried[choice] = Attempt(choice, comparison.ok, remoteness, hash(expected.tobytes()))

    def _others(self) -> Iterator[Choice]:
        if len(self.rules) > 1 and self._stretch.actual.size < ENOUGH_VALUES:
            return
        known = [rules.known if rules else (None,) for rules in self.rules]
        if math.prod(map(len, known)) <= _MOST_COMBINATIONS:
            yield from product(*known)
            return
        # A runtime whose kernels, all or for one opcode, were swapped for others.
        opcodes = [self._stretch.graph.ops[position].name for position in self._stretch.positions]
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
