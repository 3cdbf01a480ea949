"""Where it is no fault to read only the start of an input."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.errors import NotApplicableError
from refutil.tflite.checker.segments import Segment, leading_to
from refutil.tflite.invocation import Invocation
from refutil.tflite.profiles import DEFAULT_PROFILE
from refutil.tflite.random_draws import random_values

_LOOK_BACK = 16  # tensors
_DRAWS = 24  # so that even a single bool does not agree by chance


def first_everywhere(values: NDArray[Any]) -> NDArray[Any]:
    """The first pixel of an image, with all its channels, or else the first value."""
    is_image = values.ndim == 4 and values.shape[1] * values.shape[2] > 1
    return np.broadcast_to(values[0, 0, 0] if is_image else values.flat[0], values.shape).copy()


def _is_uniform(values: NDArray[Any]) -> bool:
    return values.size > 1 and np.array_equal(values, first_everywhere(values))


def needs_only_start(call: Invocation, slot: int) -> bool:
    """Whether the op selects from just the start of this operand, as a slice may."""
    operand, rng, results = call.operands[slot], np.random.default_rng(0), set()
    assert operand is not None
    assert operand.data is not None
    start = first_everywhere(operand.data)
    if not np.isin(call.result.flat[:1], start.flat[: start.shape[-1]]).all():  # a quick no
        return False
    for _ in range(_DRAWS):
        values = random_values(operand, rng)
        try:
            result, same = (call.result_for({slot: x}) for x in (values, first_everywhere(values)))
        except NotApplicableError:
            return False
        if not np.array_equal(result, same):
            return False
        results.add(result.tobytes())
    return len(results) > 1


def is_broadcast(segment: Segment, tensor: int, values: NDArray[Any]) -> bool:
    """Whether the ops before a tensor make it uniform whatever they read, as from one pixel."""
    graph = segment.graph
    if tensor not in graph.writers or not _is_uniform(values):
        return False
    dumps, waiting = dict(segment.dumps), [tensor]
    for index in islice(waiting, _LOOK_BACK):
        if index in graph.writers and (index not in dumps or _is_uniform(dumps[index])):
            dumps.pop(index, None)
            waiting += [i for i in graph.ops[graph.writers[index]].inputs if i is not None]
    before = leading_to(graph, tensor, dumps)
    read = before.operands - graph.invariant
    if (
        len(before.positions) > _LOOK_BACK
        or read.intersection(graph.inputs) - dumps.keys()
        or not graph.obstacles.keys().isdisjoint(before.positions)
    ):
        return False
    results = []
    for rng in map(np.random.default_rng, range(2)):
        others = {
            index: random_values(graph.tensors[index], rng) for index in dumps if index in read
        }
        try:
            results.append(replace(before, dumps=dumps | others).run(DEFAULT_PROFILE)[-1].result)
        except NotApplicableError:
            return False
    return all(map(_is_uniform, results)) and not np.array_equal(results[0], results[1])
