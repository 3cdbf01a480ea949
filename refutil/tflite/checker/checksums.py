"""Finds the values behind checksums, by computing each result in every way that we know."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from numpy.typing import NDArray

from literal.progress import progress_over
from refutil.errors import NotApplicableError
from refutil.tflite.checker.causes import LONGEST_SEGMENT
from refutil.tflite.checker.float16 import has_floats
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.checker.mixes import Mixes
from refutil.tflite.checker.segments import Segment, carried, cut
from refutil.tflite.checker.standard import SINGLE, Standard
from refutil.tflite.checker.tolerance import find_tolerance
from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.dumps.dump import Checksum, Dump, Gap, unusable
from refutil.tflite.dumps.stimulus import inputs_at, stimuli
from refutil.tflite.graph import Graph
from refutil.tflite.machine import keeps_state
from refutil.tflite.preparation import Values

_UNKNOWN_INPUT = (
    "its checksum is not that of the capture header's test input; "
    "give your own with --input, or dump it in full"
)


def with_test_inputs(graph: Graph, dumps: Mapping[int, Dump], step: int) -> dict[int, Dump]:
    """With values for the inputs that have only a checksum, if a capture header computed them."""
    found, step = dict(dumps), step if keeps_state(graph, 0) else 0
    summed = [i for i in graph.inputs if i in dumps and isinstance(dumps[i].content, Checksum)]
    for index in summed:
        found[index] = replace(dumps[index], content=unusable(index, _UNKNOWN_INPUT))
    for candidate in stimuli(graph) if summed else ():
        for index, values in zip(graph.inputs, inputs_at(candidate, step), strict=True):
            if index in summed and dumps[index].content == Checksum.of(values):
                found[index] = replace(dumps[index], content=values)
    return found


def recovered(graph: Unrolled, values: Values, standard: Standard) -> tuple[Unrolled, Values]:
    """Each checksum becomes the values that have it, or else a gap."""
    if not graph.checksums:
        return graph, values
    gaps, found = dict(graph.gaps), dict(values)
    for flat, checksum in graph.checksums.items():
        tensor, index = graph.tensors[flat], graph.numbers[flat]
        if checksum.size != tensor.nbytes:
            why = f"its checksum covers {checksum.size:,} bytes, but {tensor} has {tensor.nbytes:,}"
            gaps[flat] = unusable(index, why)
        elif tensor.data is not None and checksum != Checksum.of(tensor.data):
            gaps[flat] = Gap(f"the checksum of constant tensor {index} differs from the model's")
    summed = graph.checksums.keys() - gaps.keys() - graph.constants.keys()
    # Zeros hold the place of each until its turn comes.
    dumps = {i: x for i, x in values.items() if i not in graph.constants}
    dumps |= {flat: graph.tensors[flat].zeros() for flat in summed}
    gaps |= {
        x: Gap(f"tensor {graph.numbers[x]} has only a checksum: dump it in full") for x in summed
    }
    segments, _ = cut(replace(graph, gaps={x: gaps[x] for x in gaps.keys() - summed}), dumps)
    for segment in progress_over([x for x in segments if x.tensors[-1] in summed], "matching"):
        flat, unknown = segment.tensors[-1], segment.operands & gaps.keys()
        result = gaps[min(unknown)] if unknown else _behind(segment, standard)
        if isinstance(result, Gap):
            gaps[flat] = result
        else:
            dumps[flat] = found[flat] = result
            del gaps[flat]
    return replace(graph, gaps=gaps), found


def _behind(segment: Segment, standard: Standard) -> NDArray[Any] | Gap:
    flat = segment.tensors[-1]
    checksum, index = segment.graph.checksums[flat], segment.graph.numbers[flat]
    try:
        mixes = Mixes(segment)
    except NotApplicableError as error:
        return Gap(f"cannot compute {error}")
    for values in _results(mixes):
        if Checksum.of(values) == checksum:
            return values
    reason = f"no known rule gives the checksum of tensor {index}"
    calls = mixes.calls(mixes.of_profiles()[0].mix)
    looseness = (False,) if standard.profile else (False, True)
    if (standard.is_half and has_floats(calls)) or any(
        find_tolerance(calls, segment.actual, SINGLE, approximate=each) for each in looseness
    ):
        return Gap(f"{reason}, but it need not be exact: dump it in full")
    return Gap(f"{reason}: dump it in full", is_wrong=True)


def _results(mixes: Mixes) -> Iterator[NDArray[Any]]:
    """Under every rule, and then with each mistake."""
    for attempts in mixes.of_profiles, mixes.of_all_kinds:
        yield from (mixes.result(each.mix) for each in attempts())
    count = len(mixes.rules)
    for attempt in mixes.of_all_kinds() if count == 1 else mixes.of_profiles():
        calls = mixes.calls(attempt.mix)
        for place, mistake in product(range(count), MISTAKES if count <= LONGEST_SEGMENT else ()):
            wrong = mistake(calls[place])
            if wrong is not None and (result := carried(calls, place, wrong)) is not None:
                yield result
