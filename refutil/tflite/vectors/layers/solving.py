"""Chooses the inputs of a layer's cases."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite.vectors.layers.cutting import Arrays
from refutil.tflite.vectors.layers.draws import around, in_bands, is_free, on_halves, uniform
from refutil.tflite.vectors.layers.goals import Goals
from refutil.tflite.vectors.layers.pools import PoolSolver
from refutil.tflite.vectors.layers.sums import SumSolver

_MOST_ROUNDING_CASES = 6
_MOST_DRAWS, _MOST_DRAWN = 16, 2**18


class Solver(Protocol):
    def rounding(self, pending: NDArray[np.bool_]) -> Arrays | None: ...

    def saturation(self, signs: list[int]) -> Arrays | None: ...


def solved_inputs(goals: Goals, rng: np.random.Generator) -> Iterator[tuple[str, Arrays]]:
    """Each case's name and inputs. A further case is kept only if it shows something new."""
    yield "typical", goals.layer.inputs
    model = goals.layer.model
    if not any(is_free(model.tensors[index]) for index in model.inputs):
        return
    solver: Solver = (
        SumSolver(goals, rng)
        if SumSolver.applies(goals)
        else PoolSolver.of(goals, rng) or _BestOfDraws(goals, rng)
    )
    yield from _numbered("rounding", _rounding(goals, solver))
    if saturated := list(_saturation(goals, solver)):
        yield from _numbered("saturation", saturated)
    else:  # the typical input may be mostly zeros, or the same everywhere
        with suppress(NotApplicableError):
            if _is_finite(goals, inputs := uniform(goals.layer, rng)):
                yield "random", inputs


def _is_finite(goals: Goals, inputs: Arrays) -> bool:
    """False if the inputs are outside the op's domain, as negative ones are for LOG."""
    result = goals.call.plan(*goals.operands(inputs))
    return not dtypes.is_inexact(result.dtype) or bool(np.isfinite(dtypes.widen(result)).all())


def _numbered(name: str, cases: Iterable[Arrays]) -> Iterator[tuple[str, Arrays]]:
    return ((f"{name}_{number}", inputs) for number, inputs in enumerate(cases, 1))


def _rounding(goals: Goals, solver: Solver) -> Iterator[Arrays]:
    pending = np.ones(len(goals.pairs), bool)
    for turn in range(_MOST_ROUNDING_CASES):
        if (inputs := solver.rounding(pending)) is None:
            return
        settled = pending & goals.told_apart(inputs)
        if turn and not settled.any():
            return
        yield inputs
        pending &= ~settled
        if not pending.any():
            return


def _saturation(goals: Goals, solver: Solver) -> Iterator[Arrays]:
    """A float op needs a case only for a limit that its typical input does not reach."""
    is_float = dtypes.is_inexact(goals.call.output.dtype)
    reached = goals.reached(goals.layer.inputs) if is_float else set()
    pending = [sign for sign, _ in reversed(goals.limits) if sign not in reached]
    for turn in range(len(pending)):
        if not pending or (inputs := solver.saturation(pending)) is None:
            return
        reached = goals.reached(inputs).intersection(pending)
        if reached or not (turn or is_float):
            yield inputs
        # If neither was reached, the other one gets the first choice of inputs.
        pending = [sign for sign in reversed(pending) if sign not in reached]


class _BestOfDraws:
    """For any other op, the best of a few random inputs."""

    def __init__(self, goals: Goals, rng: np.random.Generator) -> None:
        self._goals, self._rng = goals, rng

    def rounding(self, pending: NDArray[np.bool_]) -> Arrays | None:
        if not pending.any():
            return None
        layer = self._goals.layer
        count = int(np.clip(_MOST_DRAWN // self._goals.call.output.size, 2, _MOST_DRAWS))
        draws: Iterable[Arrays] = (
            [on_halves(layer, self._rng, symmetric) for symmetric in (True, False)]
            if dtypes.is_float(self._goals.call.output.dtype)
            else ((uniform, around)[turn % 2](layer, self._rng) for turn in range(count))
        )
        inputs, score = _best(draws, lambda x: int(np.sum(self._goals.told_apart(x) & pending)))
        return inputs if score else None

    def saturation(self, signs: list[int]) -> Arrays | None:
        def draws() -> Iterator[Arrays]:
            yield from (uniform(layer, rng, spread) for spread in (1, 4, 32))
            yield from (in_bands(layer, rng, axis) for axis in (-1, 1, 0))

        layer, rng = self._goals.layer, self._rng
        return _best(draws(), lambda x: len(self._goals.reached(x) & set(signs)), len(signs))[0]


def _best(
    draws: Iterable[Arrays], score: Callable[[Arrays], int], enough: int | None = None
) -> tuple[Arrays | None, int]:
    """The first with the highest score, among those that the op takes."""
    best: tuple[Arrays | None, int] = None, 0
    for inputs in draws:
        with suppress(NotApplicableError):
            if (found := score(inputs)) > best[1] or best[0] is None:
                best = inputs, found
        if best[1] == enough:
            break
    return best
