"""Looks for the mistakes that reproduce a wrong dump."""

from collections.abc import Sequence
from itertools import product

from literal import ErrorSpec
from literal.comparison.elementwise import agree
from refutil.tflite.checker.coincidence import distance, is_telling, promising_distance
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.checker.mixes import ENOUGH_VALUES
from refutil.tflite.checker.segments import Mix, Segment, carried
from refutil.tflite.checker.verdicts import Cause

LONGEST_SEGMENT = 6  # the search takes time as the square of the length


def find_causes(
    segment: Segment, mixes: Sequence[Mix], spec: ErrorSpec | None, *, any_fit: bool = False
) -> tuple[Cause, ...]:
    """Every mistake that fits, under one of the mixes. Floats must fit within `spec`.

    With `any_fit`, a mistake counts even if the dump is so small that it may fit by chance.
    """
    count, actual = len(segment.positions), segment.actual
    if count > LONGEST_SEGMENT or (count > 1 and actual.size < ENOUGH_VALUES):
        return ()
    guesses = list(product(range(count), MISTAKES))
    settled, found = set(), set()
    for mix in mixes:
        calls = segment.run(mix)
        right = calls[-1].result
        if agree(right, actual, spec) or not (any_fit or is_telling(right, actual, spec)):
            return ()
        near = promising_distance(right, actual)
        for place, mistake in (each for each in guesses if each not in settled):
            wrong = mistake(calls[place])
            dump = None if wrong is None else carried(calls, place, wrong)
            if dump is not None and agree(dump, actual, spec):
                found.add((place, mistake))
            elif dump is None or distance(dump, actual) <= near:
                continue  # another mix may give it
            settled.add((place, mistake))
    origins = [segment.graph.origins[position] for position in segment.positions]
    causes = (Cause(origins[at].position, each) for at, each in guesses if (at, each) in found)
    return tuple(dict.fromkeys(causes))
