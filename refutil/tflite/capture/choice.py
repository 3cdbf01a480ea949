"""Chooses the test input on which a check would prove the most."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from literal import dtypes
from literal.progress import progress_over
from refutil import quant
from refutil.errors import NotApplicableError
from refutil.tflite.checker.checking import check
from refutil.tflite.dumps.stimulus import Stimulus, inputs_at, stimuli
from refutil.tflite.graph import Graph, Shape
from refutil.tflite.preparation import Values
from refutil.tflite.session import Session


class ChosenInput(NamedTuple):
    """`unproved` has the ops that would be unchecked on a right device, or None if not known.

    `shapes` are those that the tensors take, which need not be the declared ones.
    """

    stimuli: Sequence[Stimulus]
    shapes: Mapping[int, Shape] = {}
    unproved: tuple[int, ...] | None = None
    idle_clamps: int = 0


def choose(graph: Graph, count: int) -> ChosenInput:
    """For a check of `count` time steps."""
    candidates, tried = stimuli(graph), []
    for candidate in progress_over(candidates, "trying inputs"):
        with suppress(NotApplicableError):  # the model refuses this input, or we lack a kernel
            session = Session(graph)
            steps = [session.run_all(inputs_at(candidate, step)) for step in range(count)]
            dumps = [{i: x for i, x in each.items() if i not in graph.fixed} for each in steps]
            unproved = tuple(op.index for op in check(graph, dumps).ops if not op.passed)
            shapes = {index: values.shape for index, values in dumps[0].items()}
            tried.append(ChosenInput(candidate, shapes, unproved, sum(_idle_clamps(graph, steps))))
            if not unproved and not tried[-1].idle_clamps:
                break
    return min(
        tried,
        key=lambda x: (len(x.unproved or ()), x.idle_clamps),
        default=ChosenInput(candidates[0]),
    )


def _idle_clamps(graph: Graph, steps: Sequence[Values]) -> Iterator[bool]:
    """For each limit of a float op's activation, whether no value reached it."""
    for op in graph.ops:
        limits = quant.ACTIVATIONS.get(op.options.get("activation", op.name), ())
        for limit in filter(np.isfinite, limits):
            if dtypes.is_float(graph.tensors[index := op.outputs[0]].dtype):
                yield not any((values[index] == limit).any() for values in steps)
