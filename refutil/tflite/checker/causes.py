"""Looks for the mistakes that reproduce a wrong dump."""

from collections.abc import Sequence
from itertools import product

from literal import ErrorSpec, compare
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.checker.mixes import ENOUGH_VALUES
from refutil.tflite.checker.segments import Mix, Segment, carried
from refutil.tflite.checker.verdicts import Cause

_LONGEST_SEGMENT = 6  # the search takes time as the square of the length


def find_causes(
    segment: Segment, mixes: Sequence[Mix], spec: ErrorSpec | None
) -> tuple[Cause, ...]:
    """The first variant that fits, of each mistake. Floats must fit within `spec`."""
    count = len(segment.positions)
    if count > _LONGEST_SEGMENT or (count > 1 and segment.actual.size < ENOUGH_VALUES):
        return ()
    found: dict[tuple[int, str], Cause] = {}
    for mix in mixes:
        calls = segment.run(mix)
        if compare(calls[-1].result, segment.actual, spec):
            return ()  # the fault is too small for `spec` to tell one mistake from another
        for place, mistake in product(range(count), MISTAKES):
            if (place, mistake.family) in found:
                continue
            wrong = mistake(calls[place])
            dump = None if wrong is None else carried(calls, place, wrong)
            if dump is not None and compare(dump, segment.actual, spec):
                origin = segment.graph.origins[segment.positions[place]]
                found[place, mistake.family] = Cause(origin.position, mistake)
    return tuple(found.values())
