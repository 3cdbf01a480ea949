"""Searches for the input of an op that works on each element, or each row, by itself.

The op runs on a pool of many inputs at once. Each place then takes the best of its values.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.quant import Quantization
from refutil.tflite.invocation import Invocation
from refutil.tflite.vectors.layers.cutting import Arrays
from refutil.tflite.vectors.layers.draws import is_free, uniform
from refutil.tflite.vectors.layers.goals import Goals
from refutil.tflite.vectors.vector import invocations

_POOL = 2**17  # elements, which is twice every pair of 8-bit values
_POOL_OF_ROWS = 2**20  # the rules of SOFTMAX differ on about one element in 100,000


class PoolSolver:
    """The pool has several *draws* of each input. A *unit* is an element, or a row of `width`."""

    def __init__(self, goals: Goals, rng: np.random.Generator, width: int) -> None:
        self._goals, self._rng, self._width = goals, rng, width
        self._shape = goals.call.output.shape
        self._depth = -(-(_POOL if width == 1 else _POOL_OF_ROWS) // goals.call.output.size)
        self._varied = _varied(goals)
        self._pool = self._drawn()
        self._call = self._pooled()
        self._unsaturated = self._by_unit(self._call.unsaturated.astype(np.float64))

    @classmethod
    def of(cls, goals: Goals, rng: np.random.Generator) -> "PoolSolver | None":
        """None if the op's elements and rows depend on each other, or it refuses the pool."""
        output = goals.call.output
        if output.quantization and _varied(goals):
            with suppress(NotApplicableError):
                for width in (1, *output.shape[-1:]):
                    if _is_local(goals, rng, width):
                        return cls(goals, rng, width)
        return None

    def rounding(self, pending: NDArray[np.bool_]) -> Arrays | None:
        """The rarer a difference, the more it counts. Places with none come nearest to a tie."""
        differs, distance = self._differences, self._distance_from_ties
        if not differs.any() and distance.min() > 0.1:
            return None
        best = np.argmin(distance, axis=0)
        rarity = (0.01 + pending) / np.maximum(differs.sum(axis=(1, 2)), 1)
        scores = np.zeros(distance.shape)
        for weight, pair in zip(rarity, differs, strict=True):
            scores += weight * pair
        best = np.where(scores.any(axis=0), np.argmax(scores, axis=0), best)
        taken = np.zeros(len(best), bool)
        for pair in np.argsort(-rarity):  # so that no pair is crowded out by rarer ones
            draws, units = np.nonzero(differs[pair] & ~taken)
            if pending[pair] and units.size:
                last = np.argmax(units)
                best[units[last]], taken[units[last]] = draws[last], True
        return self._chosen(best)

    def saturation(self, signs: list[int]) -> Arrays:
        """A third of the places go furthest each way, and the rest are random."""
        best = np.zeros(self._unsaturated.shape[1], int)
        by_sign = [(sign * self._unsaturated).max(axis=2) for sign in signs]
        for turn, heights in enumerate(by_sign):
            best[turn::3] = np.argmax(heights, axis=0)[turn::3]
        for turn, heights in enumerate(by_sign[: len(best)]):  # a constant may allow just a few
            draw, unit = np.unravel_index(np.argmax(heights), heights.shape)
            if not turn or self._width == 1:
                best[unit] = draw
        return self._chosen(best)

    def _drawn(self) -> Arrays:
        pool, rng = uniform(self._goals.layer, self._rng), self._rng
        shape = (self._depth, *self._shape)
        codes = rng.permutation(int(np.prod(shape))).reshape(shape)
        is_enumerable = self._width == 1 and sum(pool[at].itemsize for at in self._varied) <= 2
        for turn, position in enumerate(self._varied):
            dtype = pool[position].dtype
            if dtypes.is_float(dtype):
                pool[position] = self._near_ties(shape, dtype)
            elif is_enumerable:
                pool[position] = (codes >> 8 * turn).astype(dtype)
            else:
                pool[position] = self._of_any_spread(shape, dtype)
        return pool

    def _near_ties(self, shape: tuple[int, ...], dtype: dtypes.DType) -> NDArray[Any]:
        """Floats within two of their own steps of a tie of the output, or past its range."""
        output = self._goals.call.output
        assert output.quantization
        scales, zero_points = output.quantization.along(output.shape)
        low, high = dtypes.integer_range(output.dtype)
        levels = self._rng.integers(low - 16, high + 16, shape) - zero_points + 0.5
        bits = dtypes.bits(dtypes.round_to(levels * scales.astype(np.float64), dtype))
        return np.asarray((bits + self._rng.integers(-2, 3, shape)).astype(bits.dtype).view(dtype))

    def _of_any_spread(self, shape: tuple[int, ...], dtype: dtypes.DType) -> NDArray[Any]:
        """Each unit has a spread of its own, from a few steps to more than the whole range."""
        low, high = dtypes.integer_range(dtype)
        units = (int(np.prod(shape)) // self._width, 1)
        spread = (high - low) * 2 ** self._rng.uniform(-6, 0.5, units)
        values = self._rng.uniform(-1, 1, (units[0], self._width)) * spread
        if self._width > 1:  # in some rows one value stands far above all the others
            rows = np.flatnonzero(self._rng.random(units[0]) < 1 / 16)
            values[rows] -= high - low
            values[rows, self._rng.integers(self._width, size=len(rows))] = high - low
        return np.clip(np.rint(values + (low + high) / 2), low, high).astype(dtype).reshape(shape)

    def _pooled(self) -> Invocation:
        model = self._goals.layer.model
        for index in (*(model.inputs[at] for at in self._varied), model.outputs[0]):
            scales = model.tensors[index].quantization
            if scales and scales.per_channel:
                scales = Quantization(scales.scales, scales.zero_points, scales.axis + 1)
            model = model.with_tensor(index, shape=(self._depth, *self._shape), quantization=scales)
        return invocations(model, self._pool, profile=self._goals.profile)[0]

    @cached_property
    def _differences(self) -> NDArray[np.bool_]:
        """For each pair, each draw of the pool and each unit."""
        rules = list(self._goals.plans)
        if len(rules) == 1:
            return np.zeros((0, *self._unsaturated.shape[:2]), bool)
        results = [self._by_unit(self._call.with_rule(rule).result) for rule in rules]
        return np.asarray(self._goals.differences(np.array(results)).any(axis=-1))

    @cached_property
    def _distance_from_ties(self) -> NDArray[np.float64]:
        """Of the real result, in steps. It is 0.5 where that is unknown or clamped."""
        quantization, (low, high) = self._call.output.quantization, self._goals.limits
        assert quantization
        scales, zero_points = quantization.along(self._call.output.shape)
        try:
            real = self._call.in_floats().result
        except NotApplicableError:  # an op that converts has no float form
            real = _real_input(self._call)
        steps = np.nan_to_num(real.astype(np.float64) / scales, posinf=0, neginf=0) + zero_points
        distance = np.where((steps > low[1]) & (steps < high[1]), np.abs(steps % 1 - 0.5), 0.5)
        # The noise keeps every place from taking the same few values.
        noise = self._rng.uniform(0, 0.01, self._unsaturated.shape[:2])
        return np.asarray(self._by_unit(distance).min(axis=2) + noise)

    def _by_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(self._depth, -1, self._width)

    def _chosen(self, draws: NDArray[Any]) -> Arrays:
        inputs = list(self._pool)
        for position in self._varied:
            chosen = self._by_unit(inputs[position])[draws, np.arange(len(draws))]
            inputs[position] = chosen.reshape(self._goals.layer.inputs[position].shape)
        return inputs


def _real_input(call: Invocation) -> NDArray[Any]:
    floats = call.in_floats().operands
    return next(x.data for x in floats if x and x.data is not None and x.shape == call.output.shape)


def _varied(goals: Goals) -> list[int]:
    """The inputs that have a value for each element of the output."""
    model = goals.layer.model
    tensors = enumerate(model.tensors[index] for index in model.inputs)
    is_single = len(model.outputs) == 1
    return [
        at for at, x in tensors if is_single and is_free(x) and x.shape == goals.call.output.shape
    ]


def _is_local(goals: Goals, rng: np.random.Generator, width: int) -> bool:
    """Whether changing every other unit of the inputs changes just those units of the output."""
    first, second = uniform(goals.layer, rng), uniform(goals.layer, rng)
    output, varied = goals.call.output, _varied(goals)
    is_changed = (np.arange(output.size) // width % 2 == 0).reshape(output.shape)
    other = [second[at] if at in varied else each for at, each in enumerate(first)]
    mixed = [
        np.where(is_changed, other[at], x) if at in varied else x for at, x in enumerate(first)
    ]
    results = [goals.call.plan(*goals.operands(each)) for each in (first, other, mixed)]
    return np.array_equal(np.where(is_changed, results[1], results[0]), results[2])
