"""Opens whatever holds dumps: arrays, an archive, a folder, a log or TFLM's own file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

from literal.files import named_arrays, stored
from literal.files.formats.numbers import read_numbers
from refutil.tflite.dumps import layer_by_layer, log
from refutil.tflite.dumps.dump import Dump
from refutil.tflite.dumps.naming import find_dumps
from refutil.tflite.dumps.printed import LoggedRun, Printed
from refutil.tflite.graph import Graph
from refutil.tflite.machine import keeps_state
from refutil.tflite.streams import MAX_STEPS

Dumps: TypeAlias = Mapping[Any, Any] | str | os.PathLike[str]
"""Arrays by tensor index or name, or the path of a log, an archive or a folder of them."""

MAX_LOG_BYTES = 2**28

_LOST_RUN = LoggedRun(0, [], 0)
_NOTHING = (
    "it has no line from a capture header, and none such as `tensor 3 12 -7 0`. Nor is it a whole "
    "file from TFLM's layer_by_layer, or named after a tensor. If it is UTF-16, as from "
    "PowerShell's >, save it as UTF-8"
)


@dataclass(frozen=True)
class Recording:
    """The dumps for one check: those of one run or, if the model keeps state, of each time step.

    Attributes:
        content: equal for two that must get the same verdicts.
        is_log: whether it may go on past the time steps that matter.
        is_unguarded: whether it has values that came as text, with no checksum.
        objection: why it cannot be checked against this model at all.
    """

    steps: Sequence[Mapping[int, Dump]]
    notes: tuple[str, ...] = ()
    content: object = field(default_factory=object)
    is_log: bool = False
    is_unguarded: bool = False
    objection: str = ""


def open_dumps(graph: Graph, dumps: Dumps) -> list[Recording]:
    """Only a log can hold more than one."""
    if not isinstance(dumps, str | os.PathLike):
        return [Recording([find_dumps(graph, dumps)])]
    path = Path(dumps)
    if named_arrays.is_collection(path) or path.suffix.lower() == ".npy":
        return [_of_arrays(graph, path)]
    with path.open("rb") as file:
        data = file.read(MAX_LOG_BYTES + 1)
    try:
        if len(data) > MAX_LOG_BYTES:
            raise ValueError(f"it is over {MAX_LOG_BYTES >> 20} MiB, the limit for a single file")
        if found := layer_by_layer.read(graph, data):
            arrays = {i: stored.of_bytes(f"{path}[{i}]", content) for i, content in found.items()}
            return [Recording([find_dumps(graph, arrays)])]
        runs, notes = log.read(graph, data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if runs:
        return [_of_runs(graph, str(path), each, notes) for each in _by_check(graph, runs)]
    with suppress(ValueError):
        return [_of_arrays(graph, path)]
    raise ValueError(f"{path}: {' '.join(notes) or _NOTHING}")


def _of_arrays(graph: Graph, path: Path) -> Recording:
    arrays = named_arrays.open_arrays(path, whole=False)  # the verdicts say what is missing
    return Recording([find_dumps(graph, arrays)])


def _by_check(graph: Graph, runs: Sequence[LoggedRun]) -> Iterator[list[LoggedRun]]:
    """State lasts until a reset. A run whose number is skipped is one with no dumps."""
    if not keeps_state(graph, 0):
        for last, run in pairwise([runs[0], *runs]):
            if last.number is not None and (run.number or 0) > last.number + 1:
                yield [_LOST_RUN]
            yield [run]
        return
    steps: list[LoggedRun] = []
    for run in runs:
        number = len(steps) if run.number is None else min(run.number, MAX_STEPS)
        if number < len(steps) <= MAX_STEPS or (run.number == 0 and steps):
            yield steps
            steps = []
        steps += [*[_LOST_RUN] * (number - len(steps)), run]
    yield steps


def _of_runs(graph: Graph, path: str, runs: Sequence[LoggedRun], notes: list[str]) -> Recording:
    for run in runs:
        if run.objection:
            return Recording([], objection=f"{path}, line {run.line}: it {run.objection}")
    is_unguarded = any(run.number is None for run in runs)
    if is_unguarded and len(runs) > 1:
        notes = [
            *notes,
            f"The log's {len(runs)} runs were taken as the time steps after one reset.",
        ]
    steps = [
        {x.tensor: _dump(path, x) for x in run.dumps if not graph.tensors[x.tensor].unsupported}
        for run in runs
    ]
    content = tuple(tuple(each[1:] for each in run.dumps) for run in runs)
    return Recording(steps, tuple(notes), content, True, is_unguarded)


def _dump(path: str, printed: Printed) -> Dump:
    source, content = f"{path}, line {printed.line}", printed.content
    if isinstance(content, bytes):
        return Dump(printed.tensor, source, stored.of_bytes(source, content))
    if isinstance(content, str):
        text = stored.StoredArray(
            source, None, None, lambda dtype: (read_numbers(content, dtype, printed.line), None)
        )
        return Dump(printed.tensor, source, text)
    return Dump(printed.tensor, source, content)
