"""The time steps that a check covers."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from refutil.tflite.dumps.sources import Dumps
from refutil.tflite.graph import Graph
from refutil.tflite.machine import callees, keeps_state
from refutil.tflite.signatures import Inputs
from refutil.tflite.streams import Stream, check_count, steps_to_fill


def dumps_by_step(dumps: Dumps | Sequence[Dumps] | None) -> Sequence[Dumps]:
    by_step = [dumps] if isinstance(dumps, str | os.PathLike | Mapping) else dumps
    if not isinstance(by_step, list | tuple):
        kind = type(dumps).__name__
        raise TypeError(f"dumps must map tensor indices or names to arrays, got {kind}")
    return by_step


def given_steps(
    inputs: Inputs | None, steps: int | Sequence[Inputs] | None
) -> tuple[int | None, Sequence[Inputs] | None]:
    """Their number and their inputs, where those are given. One set of inputs serves them all."""
    if isinstance(steps, list | tuple):
        if inputs is not None:
            raise TypeError("give either inputs or a list of steps")
        return check_count(len(steps)), steps
    if not isinstance(steps, int | np.integer | None) or isinstance(steps, bool):
        raise TypeError(f"steps must be a number or a list, got {type(steps).__name__}")
    return None if steps is None else check_count(int(steps)), None if inputs is None else [inputs]


def repeated(stream: Stream | None, count: int) -> Stream | None:
    return stream and list(stream) * (count // len(stream))


def has_state(graph: Graph, position: int) -> bool:
    return graph.reads_state(position) or keeps_state(graph, *callees(graph.ops[position]))


def unfilled_note(graph: Graph, count: int, seed: int) -> str:
    if count == 1 or steps_to_fill(graph, seed, count):
        return ""
    return f"The state is not full after {count} time steps, so its oldest part was not checked."
