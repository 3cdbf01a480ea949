"""Solves for the input of an op that rounds a weighted sum, such as a convolution.

The scales decide at which sums the rules differ. For an element of the output, the inputs under
its weights are then moved until they give just such a sum, and stay fixed from then on.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.plan import Plan
from refutil.tflite.vectors.layers.cutting import Arrays
from refutil.tflite.vectors.layers.draws import around, uniform
from refutil.tflite.vectors.layers.goals import Goals
from refutil.tflite.vectors.layers.taps import taps_of

_ELEMENTS = 48  # that one case aims at
_TRIES = 32  # for one way in which the rules split
_MOST_STEPS = 2**19  # over all channels; that is every step of 2,048 8-bit channels
_NEAR = np.arange(-2, 2)  # from the first sum past a step
_LARGEST_SUM = 2**30  # runtimes that add in 32 bits still have room for the bias


class SumSolver:
    def __init__(self, goals: Goals, rng: np.random.Generator) -> None:
        self._goals, self._rng = goals, rng
        self._shape = goals.call.output.shape
        self._channels = self._shape[-1]
        self._pixels = goals.call.output.size // self._channels

    @staticmethod
    def applies(goals: Goals) -> bool:
        """The op's first operand at Eval must be its first input, and only that operand."""
        inputs = goals.layer.inputs
        is_first = [each is inputs[0] for each in goals.operands(inputs)]
        is_alone = is_first[0] and not any(is_first[1:])
        return bool(is_alone and goals.call.output.ndim and goals.limits and taps_of(goals.call))

    def rounding(self, pending: NDArray[np.bool_]) -> Arrays:
        """Inputs that tell apart as many of the pending pairs as they can."""
        draft = _Draft(self._goals, around(self._goals.layer, self._rng), self._rng)
        if self._goals.call.plan.rescale is None:
            self._aim_at_halves(draft)
            return draft.inputs
        channels, sums, splits = self._candidates
        pending, untried = pending.copy(), list(range(len(splits)))
        while untried:
            best = max(untried, key=lambda at: np.sum(splits[at][0] & pending))
            untried.remove(best)
            pairs, members = splits[best]
            if not np.any(pairs & pending):
                break
            # The last channel comes first, as it lies in the tail of a vector loop.
            chosen = [members[np.argmax(channels[members])], *self._rng.choice(members, _TRIES)]
            places = zip(self._places(), chosen, strict=False)
            if any(draft.aim(pixel, channels[at], sums[at]) for pixel, at in places):
                pending &= ~pairs
        for pixel, (_, members) in islice(zip(self._places(), cycle(splits)), _ELEMENTS):
            at = self._rng.choice(members)
            draft.aim(pixel, channels[at], sums[at])
        return draft.inputs

    def saturation(self, signs: list[int]) -> Arrays:
        """Inputs with the greatest sums of these signs, first in the channels that go furthest."""
        draft = _Draft(self._goals, uniform(self._goals.layer, self._rng), self._rng)
        plan, furthest = self._goals.call.plan, {}
        for sign, ends in zip((-1, 1), self._reach, strict=True):
            outputs = self._rescaled(plan, ends[None])[0] if plan.rescale else ends
            furthest[sign] = int(np.argmax(sign * outputs))
        for sign in signs:
            pixels = islice(zip(self._inner_places(), cycle([furthest[sign]])), _TRIES)
            any(draft.push(pixel, channel, sign) for pixel, channel in pixels)
        for pixel, sign in islice(zip(self._places(), cycle(signs)), _ELEMENTS):
            draft.push(pixel, int(self._rng.integers(self._channels)), sign)
        return draft.inputs

    def _places(self) -> Iterator[int]:
        """The last pixel and the first, which kernels often treat apart, and then any."""
        yield from (self._pixels - 1, 0)
        while True:
            yield int(self._rng.integers(self._pixels))

    def _inner_places(self) -> Iterator[int]:
        """First the middle, where no weight meets padding."""
        middle = tuple(size // 2 for size in self._shape[:-1])
        yield int(np.ravel_multi_index(middle, self._shape[:-1])) if middle else 0
        yield from islice(self._places(), 2, None)

    def _aim_at_halves(self, draft: "_Draft") -> None:
        """For an average: sums halfway between two multiples of the count, or next to that."""
        low, high = (int(limit) for _, limit in self._goals.limits)
        for pixel in islice(self._places(), _ELEMENTS):
            channel = int(self._rng.integers(self._channels))
            count = len(draft.taps(pixel, channel)[0])
            half = (count + int(self._rng.integers(2))) // 2
            draft.aim(
                pixel, channel, int(self._rng.integers(low, max(high, low + 1))) * count + half
            )

    @cached_property
    def _reach(self) -> NDArray[np.int64]:
        """The least and the greatest sum of each channel, in the middle of the output."""
        draft = _Draft(self._goals, self._goals.layer.inputs, self._rng)
        pixel = next(self._inner_places())
        return np.array([draft.reach(pixel, channel) for channel in range(self._channels)]).T

    @cached_property
    def _candidates(self) -> tuple[NDArray[Any], NDArray[Any], list[tuple[Any, NDArray[Any]]]]:
        """Channels and sums next to a step of the output, and their splits.

        A split has the pairs that some candidates tell apart, which may be none, and their indices.
        """
        sums = (self._steps()[:, None] + _NEAR[:, None]).reshape(-1, self._channels)
        plans = self._goals.plans.values()
        results = np.array([plan.saturate(self._rescaled(plan, sums)) for plan in plans])
        rows, channels = np.nonzero((sums >= self._reach[0]) & (sums <= self._reach[1]))
        sums, results = sums[rows, channels], results[:, rows, channels]
        is_split = (results != results[0]).any(axis=0)
        found = np.flatnonzero(is_split)
        differs = self._goals.differences(results[:, found])
        codes = np.zeros(len(found), np.uint64)
        for pair in differs:
            codes = codes * np.uint64(3) + pair  # a hash: it may wrap
        splits = [
            (differs[:, first], found[codes == codes[first]])
            for first in np.unique(codes, return_index=True)[1]
        ]
        closest = np.flatnonzero(~is_split & np.isin(_NEAR[rows % len(_NEAR)], (-1, 0)))
        splits += [(np.zeros(len(differs), bool), closest)] * bool(closest.size)
        return channels, sums, splits

    def _steps(self) -> NDArray[np.int64]:
        """For levels of the output and for each channel, the least sum that gives the level."""
        (_, low), (_, high) = self._goals.limits
        levels = np.arange(low + 1, max(high, low + 1) + 1)
        count = min(len(levels), max(_MOST_STEPS // self._channels, 8), 2**10)
        levels = self._rng.choice(levels, count, replace=False)[:, None]
        below, above = (np.tile(each, (count, 1)) for each in self._reach + np.array([[-3], [3]]))
        while np.any(above - below > 1):
            middle = (below + above) >> 1
            is_past = self._rescaled(self._goals.call.plan, middle) >= levels
            below, above = np.where(is_past, below, middle), np.where(is_past, middle, above)
        return above

    def _rescaled(self, plan: Plan, sums: NDArray[np.int64]) -> NDArray[Any]:
        """Of any number of rows of channels. A plan may need whole rows of an image."""
        row = self._shape[-2:] if len(self._shape) > 2 else self._shape[-1:]
        size = int(np.prod(row))
        padded = np.resize(sums, (-(-sums.size // size), *row))
        return plan.rescaled(padded).reshape(-1, self._channels)[: len(sums)]


class _Draft:
    """Inputs, of which the first is changed one element of the output at a time."""

    def __init__(self, goals: Goals, inputs: Arrays, rng: np.random.Generator) -> None:
        call = goals.call_on(inputs) if len(goals.call.arrays) > 1 else goals.call
        self._taps_at, self._shape = taps_of(call), call.output.shape
        self._inputs, self._rng = inputs, rng
        self._start = inputs[0].astype(np.int64).ravel()
        self._values, self._is_fixed = self._start.copy(), np.zeros(self._start.size, bool)
        self._ends = dtypes.integer_range(inputs[0].dtype)
        self._sums = call.plan.computed(*goals.operands(inputs)) if call.plan.rescale else None
        quantization = goals.layer.model.tensors[goals.layer.model.inputs[0]].quantization
        self._zero = quantization.zero_points[0] if quantization else 0

    @property
    def inputs(self) -> Arrays:
        first, *others = self._inputs
        return [self._values.reshape(first.shape).astype(first.dtype), *others]

    def taps(self, pixel: int, channel: int) -> tuple[NDArray[Any], NDArray[Any], int]:
        """The inputs that are still free, their weights, and the sum as it stands."""
        assert self._taps_at
        at = tuple(map(int, np.unravel_index(pixel * self._shape[-1] + channel, self._shape)))
        indices, weights = self._taps_at(at)
        total = int(weights @ self._values[indices])
        if self._sums is not None:  # they have the bias and the zero point
            total += int(self._sums[at]) - int(weights @ self._start[indices])
        is_free = ~self._is_fixed[indices] & (weights != 0)
        return indices[is_free], weights[is_free], total

    def reach(self, pixel: int, channel: int) -> tuple[int, int]:
        indices, weights, total = self.taps(pixel, channel)
        products = np.multiply.outer(np.subtract(self._ends, self._zero), weights)
        rest = total - int(weights @ (self._values[indices] - self._zero))
        least, greatest = int(products.min(axis=0).sum()), int(products.max(axis=0).sum())
        return rest + max(least, -_LARGEST_SUM), rest + min(greatest, _LARGEST_SUM)

    def push(self, pixel: int, channel: int, sign: int) -> bool:
        return self.aim(pixel, channel, self.reach(pixel, channel)[sign > 0], exactly=False)

    def aim(self, pixel: int, channel: int, target: int, exactly: bool = True) -> bool:
        """Whether the element now has this sum."""
        indices, weights, total = self.taps(pixel, channel)
        if not indices.size:
            return False
        old, change = self._values[indices], int(target) - total
        new = _nearly(old, weights, change, self._ends)
        if new is not None and exactly:
            rest = change - int(weights @ (new - old))
            new = _exactly(new, weights, rest, self._ends, self._rng)
        if new is None:
            return False
        self._values[indices], self._is_fixed[indices] = new, True
        return True


def _nearly(
    values: NDArray[Any], weights: NDArray[Any], change: int, ends: tuple[int, int]
) -> NDArray[Any] | None:
    """Each value goes the same share of the way to its end, and some go one step further."""
    room = np.where((weights > 0) == (change > 0), ends[1], ends[0]) - values
    most = int(weights @ room)
    if abs(change) >= abs(most):
        return values + room if change == most else None
    moves = np.trunc(room * (change / most)).astype(np.int64)
    steps = np.sign(room - moves)
    is_taken = np.cumsum(np.abs(steps * weights)) <= abs(change - int(weights @ moves))
    return np.asarray(values + moves + steps * is_taken)


def _exactly(
    values: NDArray[Any],
    weights: NDArray[Any],
    change: int,
    ends: tuple[int, int],
    rng: np.random.Generator,
) -> NDArray[Any] | None:
    """Jiggles a few values at random, until one of their weights divides what is left."""
    few = rng.permutation(len(values))[:9]
    tried = np.clip(values[few] + rng.integers(-8, 9, (128, len(few))), *ends)
    left = change - (tried - values[few]) @ weights[few]
    moves, remainders = np.divmod(left[:, None], weights[few])
    fits = (remainders == 0) & (tried + moves >= ends[0]) & (tried + moves <= ends[1])
    if not fits.any():
        return None
    row, column = np.argwhere(fits)[0]
    solved = values.copy()
    solved[few] = tried[row]
    solved[few[column]] += moves[row, column]
    return solved
