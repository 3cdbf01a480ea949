"""Finds the runs of a model in a serial log."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from refutil.tflite.dumps import captured_lines, plain_lines
from refutil.tflite.dumps.printed import LoggedRun, Printed
from refutil.tflite.graph import Graph

_ESCAPE = re.compile(r"\x1b\[[0-?]{0,40}[ -/]?[@-~]")  # a terminal's colours and cursor moves
_LINE_END = re.compile(r"\r*\n\r?|\r")


def read(graph: Graph, data: bytes) -> tuple[list[LoggedRun], list[str]]:
    """The runs in order, and remarks on what was passed over."""
    # Noise on the wire is in no encoding, and all that we read is ASCII.
    lines = _LINE_END.split(_ESCAPE.sub("", data.decode("ascii", "replace")))
    plain = plain_lines.read(graph, lines)
    remarks = [
        f"Line {each.line} names tensor {each.tensor}, which the model lacks."
        for each in plain
        if each.tensor >= len(graph.tensors)
    ]
    plain = [each for each in plain if each.tensor < len(graph.tensors)]
    runs = [*captured_lines.read(graph, lines), *map(LoggedRun, _by_run(graph, plain))]
    return sorted(runs, key=lambda run: min(each.line for each in run.dumps)), remarks[:1]


def _by_run(graph: Graph, dumps: Sequence[Printed]) -> list[list[Printed]]:
    """A log may start and end in the middle of a run, whose dumps must not join another's."""
    indices = [each.tensor for each in dumps]
    if len(set(indices)) == len(indices):
        return [list(dumps)] if dumps else []
    opener = _opener(graph, indices)
    runs = list(_split(dumps, opener))
    head, tail = ({each.tensor for each in run} for run in (runs[0], runs[-1]))
    if opener not in head and head.isdisjoint(tail) and head | tail == set(indices):
        raise ValueError(
            f"cannot tell whether its runs start with tensor {indices[0]} or with tensor {opener}; "
            f"print tensor {opener} first, or delete the lines before line {runs[1][0].line} if "
            "they are the end of an earlier run"
        )
    return runs


def _opener(graph: Graph, indices: Sequence[int]) -> int:
    """The tensor that each run dumps first: the lowest index, or else the first to be written."""
    if all(later > earlier or later == min(indices) for earlier, later in set(pairwise(indices))):
        return min(indices)
    written = dict.fromkeys(graph.inputs, -1) | {x: at for at, x in enumerate(graph.computed)}
    return min(indices, key=lambda index: written.get(index, len(written)))


def _split(dumps: Sequence[Printed], opener: int) -> Iterator[list[Printed]]:
    run: dict[int, Printed] = {}
    for each in dumps:
        if run and (each.tensor == opener or each.tensor in run):
            yield list(run.values())
            run = {}
        run[each.tensor] = each
    yield list(run.values())
