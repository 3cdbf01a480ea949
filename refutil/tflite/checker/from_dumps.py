"""Checks a model from dumps: once, or once for each run in a log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from literal.progress import progress_over
from refutil.tflite.checker.checksums import recovered, with_test_inputs
from refutil.tflite.checker.judge import judge_all
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.standard import Standard
from refutil.tflite.checker.time_steps import has_state, repeated
from refutil.tflite.checker.unrolling import unroll
from refutil.tflite.dumps.dump import Checksum, Dump, Gap, unusable
from refutil.tflite.dumps.naming import find_dumps
from refutil.tflite.dumps.sources import Dumps, Recording, open_dumps
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.machine import keeps_state
from refutil.tflite.streams import MAX_STEPS, Stream, check_count, runs_needed

_FEW_WRONG = 64  # more than one garbled input value reaches in a small layer
_UNGUARDED = (
    "These lines have no checksums, so a byte lost on the wire can look like a fault; "
    "`refutil capture` rules that out."
)


def check_dumps(
    graph: Graph,
    sources: Sequence[Dumps],
    count: int | None,
    stream: Stream | None,
    standard: Standard,
    run: int | None,
    finish: Callable[[CheckResult, int], CheckResult],
) -> CheckResult:
    """`finish` settles the verdicts of one check, which had so many time steps."""
    recordings = _recordings(graph, sources)
    # Each run of a model without state may have had its own input.
    is_paired = stream and len(stream) == len(recordings) > 1 and not keeps_state(graph, 0)
    numbers = range(len(recordings)) if run is None else [_numbered(run, len(recordings))]
    results: dict[int, CheckResult] = {}
    by_content: dict[object, CheckResult] = {}  # firmware often repeats one run without end
    for number in progress_over(numbers, "runs"):
        recording = recordings[number]
        if recording.objection:
            others = "; or choose another run with --run" * (len(recordings) > 1)
            raise ValueError(recording.objection + others)
        given = (1, stream[number : number + 1]) if stream and is_paired else (count, stream)
        key = recording.content, is_paired and number
        if key not in by_content:
            by_content[key] = finish(*_check(graph, recording, *given, standard))
        results[number] = replace(by_content[key], run=number if len(recordings) > 1 else None)
    if len(results) == 1:
        return results[number]
    worst = max(results.values(), key=lambda x: (bool(x.mismatches), not x.ok, x.run))
    return replace(worst, runs=tuple(results.values()))


def _recordings(graph: Graph, sources: Sequence[Dumps]) -> list[Recording]:
    """Several sources are the time steps of one check."""
    check_count(len(sources))
    opened = [open_dumps(graph, each) for each in sources]
    if len(opened) == 1:
        return opened[0]
    for source, found in zip(sources, opened, strict=True):
        if len(found) > 1:
            raise ValueError(f"{source}: it has {len(found)} runs, so check it by itself")
    parts = [each for (each,) in opened]
    joined = Recording(
        [step for each in parts for step in each.steps],
        tuple(note for each in parts for note in each.notes),
        is_unguarded=any(each.is_unguarded for each in parts),
        objection=max(each.objection for each in parts),
    )
    return [joined]


def _numbered(run: int, count: int) -> int:
    if isinstance(run, bool) or not isinstance(run, int | np.integer):
        raise TypeError(f"run must be a number, got {type(run).__name__}")
    if not -count <= run < count:
        raise ValueError(f"there is no run {run}: the dumps hold {count}, which count from 0")
    return int(run) % count


def _check(
    graph: Graph, recording: Recording, count: int | None, stream: Stream | None, standard: Standard
) -> tuple[CheckResult, int]:
    steps = recording.steps[: count if recording.is_log else None]
    if count not in (None, len(steps)):
        raise ValueError(f"there are {count} time steps, but dumps of {len(steps)}")
    if len(steps) > MAX_STEPS:
        raise ValueError(f"the log has over {MAX_STEPS:,} time steps: take the first with --steps")
    if given := repeated(stream, len(steps)):
        steps = [_with_inputs(graph, *each) for each in zip(steps, given, strict=True)]
    steps = [with_test_inputs(graph, dumps, step) for step, dumps in enumerate(steps)]
    ops = tuple(judge_all(*recovered(*unroll(graph, steps), standard), standard))
    if recording.is_log and count is None and len(steps) < (needed := runs_needed(graph)):
        doubt = (
            f"the log ends after {len(steps)} of the {needed} runs that its state needs: "
            f"if the device did not crash, give --steps {len(steps)}"
        )
        ops = tuple(op.doubting(doubt) if has_state(graph, op.index) else op for op in ops)
    is_slight = any(
        op.comparison is not None and op.comparison.mismatch_count < _FEW_WRONG and not op.causes
        for op in ops
    )
    notes = *recording.notes, _UNGUARDED * (recording.is_unguarded and is_slight)
    return CheckResult(graph, ops, notes=notes), len(steps)


def _with_inputs(
    graph: Graph, dumps: Mapping[int, Dump], inputs: Sequence[ArrayLike]
) -> dict[int, Dump]:
    given = find_dumps(graph, dict(zip(graph.inputs, checked_inputs(graph, inputs), strict=True)))
    for index in dumps.keys() & given.keys():
        dumped = dumps[index].content
        if not isinstance(dumped, Checksum | Gap):
            raise ValueError(
                f"tensor {index} is both among the dumps and given as an input; keep one"
            )
        if isinstance(dumped, Checksum) and dumped != Checksum.of(given[index].content):
            gap = unusable(index, "its checksum is not that of the input that was given")
            given[index] = replace(dumps[index], content=gap)
    return {**dumps, **given}
