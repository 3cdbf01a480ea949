"""Looks for the mistakes that reproduce a wrong dump."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from literal import ErrorSpec, compare
from refutil.tflite.checker.choices import ENOUGH_VALUES
from refutil.tflite.checker.mistakes import MISTAKES, Mistake
from refutil.tflite.checker.stretches import Choice, Stretch, carried

_LONGEST_STRETCH = 6  # the search takes time as the square of the length


@dataclass(frozen=True)
class Cause:
    """A mistake in op `index` that reproduces the dump."""

    index: int
    mistake: Mistake


def find_causes(
    stretch: Stretch, choices: Sequence[Choice], spec: ErrorSpec | None
) -> tuple[Cause, ...]:
    """The first variant that fits, of each mistake. Floats must fit within `spec`."""
    count = len(stretch.positions)
    if count > _LONGEST_STRETCH or (count > 1 and stretch.actual.size < ENOUGH_VALUES):
        return ()
    found: dict[tuple[int, str], Cause] = {}
    for choice in choices:
        calls = stretch.run(choice)
        if compare(calls[-1].result, stretch.actual, spec):
            return ()  # the fault is too small for `spec` to tell one mistake from another
        for place, mistake in product(range(count), MISTAKES):
            if (place, mistake.family) in found:
                continue
            wrong = mistake(calls[place])
            dump = None if wrong is None else carried(calls, place, wrong)
            if dump is not None and compare(dump, stretch.actual, spec):
                found[place, mistake.family] = Cause(stretch.positions[place], mistake)
    return tuple(found.values())
