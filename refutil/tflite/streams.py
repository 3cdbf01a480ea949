"""The inputs of successive time steps, and how many a model needs to fill its state."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refutil.errors import NotApplicableError
from refutil.tflite.graph import Graph
from refutil.tflite.machine import keeps_state
from refutil.tflite.random_draws import random_inputs, varied_inputs
from refutil.tflite.runner import Runner

Stream: TypeAlias = Sequence[Sequence[ArrayLike]]
"""The model's inputs for each time step."""

MAX_STEPS = 1000
MOST_BY_DEFAULT = 256
_FEWEST_STEPS, _USUAL_STEPS = 3, 8
_STRIDE = 2**32  # between the seeds of two time steps
_STEADY = 0.25  # of the average number of elements that a time step writes for the first time


def check_count(count: int) -> int:
    if not 1 <= count <= MAX_STEPS:
        raise ValueError(f"there must be from 1 to {MAX_STEPS:,} time steps, got {count:,}")
    return count


def random_stream(model: Graph, seed: int, count: int) -> Iterator[list[NDArray[Any]]]:
    """It starts with `random_inputs(model, seed)`."""
    return (random_inputs(model, seed + step * _STRIDE) for step in range(count))


def varied_streams(model: Graph, seed: int, count: int, is_half: bool) -> Iterator[Stream]:
    """`varied_inputs`, with other values at each time step.

    For a device that `is_half`, the floats are ones that it need not round.
    """
    by_step = (varied_inputs(model, seed + step * _STRIDE) for step in range(count))
    for stream in zip(*by_step, strict=True):
        yield [list(map(_in_half, inputs)) if is_half else inputs for inputs in stream]


def _in_half(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.float16).astype(values.dtype) if values.dtype == np.float32 else values


def runs_needed(model: Graph) -> int:
    """How many runs after a reset a log should hold."""
    return steps_to_fill(model, 0) or MOST_BY_DEFAULT


def steps_to_fill(model: Graph, seed: int, most: int = MOST_BY_DEFAULT) -> int | None:
    """Enough for the first input to reach the oldest slot of each delay line, and be read there.

    None if that takes more than `most`.
    """
    if not keeps_state(model, 0):
        return 1
    runner = Runner(model)
    first: dict[Hashable, NDArray[Any]] = {}
    written: dict[Hashable, NDArray[np.bool_]] = {}
    try:
        runner.validate(0)
        for step, inputs in enumerate(random_stream(model, seed, max(most, _FEWEST_STEPS))):
            runner.run(0, inputs)
            is_filling = False
            for key, value in runner.state.items():
                if value.shape == first.setdefault(key, value).shape:
                    before = written.get(key, np.zeros(value.shape, bool))
                    written[key] = before | (value != first[key])
                    # A delay line fills at a steady rate. Later, a dead channel may wake by chance.
                    fresh, total = (written[key] ^ before).sum(), written[key].sum()
                    is_filling |= bool(fresh * step > _STEADY * total)
            if step and not is_filling:
                return max(step + 1, _FEWEST_STEPS)
    except NotApplicableError:
        return _USUAL_STEPS
    return None
