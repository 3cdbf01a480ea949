"""Finds the runs of a model in a serial log."""

import bisect
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from refutil.tflite.dumps import captured_lines, plain_lines
from refutil.tflite.dumps.plain_lines import Stray
from refutil.tflite.dumps.printed import LoggedRun, Printed, lost
from refutil.tflite.graph import Graph

_ESCAPE = re.compile(r"\x1b\[[0-?]{0,40}[ -/]?[@-~]")  # a terminal's colours and cursor moves
_LINE_END = re.compile(r"\r*\n\r?|\r")


def read(graph: Graph, data: bytes) -> tuple[list[LoggedRun], list[str]]:
    """The runs in order, and remarks on what was passed over."""
    # Noise on the wire is in no encoding, and all that we read is ASCII.
    lines = _LINE_END.split(_ESCAPE.sub("", data.decode("ascii", "replace")))
    plain, strays = plain_lines.read(graph, lines)
    foreign = [each for each in plain if each.tensor >= len(graph.tensors)]
    remarks = [
        f"Line {x.line} names tensor {x.tensor}, which the model lacks." for x in foreign[:1]
    ]
    strays += [Stray(each.line, None) for each in foreign]
    runs = _by_run(graph, [each for each in plain if each.tensor < len(graph.tensors)])
    starts = [run[0].line for run in runs]
    # What is left of a dump must not pass for one that was left out on purpose.
    for line, tensor in sorted(strays, key=lambda each: each.line):
        if place := bisect.bisect(starts, line):
            why = "names it, but no values follow" if tensor is not None else "has stray numbers"
            runs[place - 1] += lost(graph, runs[place - 1], line, f"line {line} {why}", tensor)
    logged = [LoggedRun(run[0].line, run) for run in runs] + captured_lines.read(graph, lines)
    return sorted(logged, key=lambda run: run.line), remarks


def _by_run(graph: Graph, dumps: Sequence[Printed]) -> list[list[Printed]]:
    """A log may start and end in the middle of a run, whose dumps must not join another's."""
    indices = [each.tensor for each in dumps if graph.varies(each.tensor)]
    if len(set(indices)) == len(indices):
        return list(_split(graph, dumps, None))
    opener = _opener(graph, indices)
    runs = list(_split(graph, dumps, opener))
    head, tail = ({x.tensor for x in run}.intersection(indices) for run in (runs[0], runs[-1]))
    if opener not in head and head.isdisjoint(tail) and head | tail == set(indices):
        raise ValueError(
            f"cannot tell whether its runs start with tensor {indices[0]} or with tensor {opener}; "
            f"print tensor {opener} first, or delete the lines before line {runs[1][0].line} if "
            "they are the end of an earlier run"
        )
    return runs


def _opener(graph: Graph, indices: Sequence[int]) -> int:
    """The tensor that each run dumps first: the lowest index, or else the first to be written."""
    falls = {later for earlier, later in pairwise(indices) if later < earlier}
    if indices[0] not in graph.inputs and falls <= {min(indices)}:
        return min(indices)
    written = dict.fromkeys(graph.inputs, -1) | {x: at for at, x in enumerate(graph.computed)}
    return min(indices, key=lambda index: written.get(index, len(written)))


def _split(graph: Graph, dumps: Sequence[Printed], opener: int | None) -> Iterator[list[Printed]]:
    """A tensor may come again with the same values, as the input of the next op."""
    run: dict[int, Printed] = {}
    for each in dumps:
        differs = run.get(each.tensor, each).content != each.content
        if differs or (each.tensor == opener and any(map(graph.varies, run))):
            yield list(run.values())
            run = {}
        run.setdefault(each.tensor, each)
    yield from [list(run.values())] if run else ()
