"""Holds a segment to other versions of its dumps, of which some values may be unknown."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal import ErrorSpec, dtypes
from literal.comparison.bounded import peak
from literal.comparison.elementwise import agree
from refutil.tflite.checker.coincidence import distance, is_telling, promising_distance
from refutil.tflite.checker.distortions import Distortion, Undone
from refutil.tflite.checker.mixes import Mixes
from refutil.tflite.checker.segments import Segment, with_changes
from refutil.tflite.checker.standard import Standard
from refutil.tflite.invocation import Invocation
from refutil.tflite.preparation import Values

# Of the largest magnitude. A fit is never a pass, so it needs no derived tolerance.
_SINGLE_ROUNDING, _HALF_ROUNDING = 2.0**-14, 2.0**-7
_SHARES_AT_LOW = 0, 1, 0.5, 0.5  # of the unknown values, in each trial of their effect


class Rules:
    """A segment under each mix of rules, of which the nearest to the dump comes `first`.

    Raises NotApplicableError if it cannot be computed.
    """

    def __init__(self, segment: Segment, standard: Standard) -> None:
        self.segment, self._mixes = segment, Mixes(segment)
        is_half = standard.is_half or segment.actual.dtype.itemsize == 2
        self._rounding = _HALF_ROUNDING if is_half else _SINGLE_ROUNDING
        is_alone = len(segment.positions) == 1
        attempts = self._mixes.of_all_kinds() if is_alone else self._mixes.of_profiles()
        nearest, *self._others = (x.mix for x in sorted(attempts, key=lambda x: x.remoteness))
        self.first = self._mixes.calls(nearest)
        self.near = promising_distance(self.first[-1].result, segment.actual)

    @property
    def inputs(self) -> list[int]:
        """The dumped tensors whose values the ops take at Eval."""
        read = {call.op.inputs[slot] for call in self.first for slot in call.arrays}
        dumped = self.segment.operands & self.segment.dumps.keys()
        return sorted(dumped & read)

    def spec(self, right: NDArray[Any]) -> ErrorSpec | None:
        return ErrorSpec(self._rounding * peak(right)) if dtypes.is_inexact(right.dtype) else None

    def others(self) -> Iterator[list[Invocation]]:
        return map(self._mixes.calls, self._others)


class Match(NamedTuple):
    """A segment's output with its gaps filled in, and the values of it that were reproduced."""

    output: Undone
    compared: NDArray[np.bool_]


class Recomputation:
    """What a segment gives if some of its inputs have other values than their dumps."""

    def __init__(self, rules: Rules, inputs: Mapping[int, Undone]) -> None:
        self._rules, self._inputs = rules, inputs
        self._values = {index: each.values for index, each in inputs.items()}
        self._first = self._result(rules.first, self._values)

    def match(self, output: Undone) -> Match | None:
        """If some rule gives the known values of `output`, or all of them that it can tell."""
        if self._first is None or not output.known.any():
            return None
        if distance(self._first, *output) > self._rules.near:
            return None
        shared = output.known & self.known
        # What was made up for the inputs may well be right, and then everything is reproduced.
        places = [output.known] + [shared] * bool(shared.any() and (shared != output.known).any())
        for compared, result in product(places, self._results):
            if agree(result[compared], output.values[compared], self._spec):
                values = np.where(output.known, output.values, result)
                return Match(Undone(values, output.known | self.known), compared)
        return None

    def is_telling(self, match: Match, distortion: Distortion | None = None) -> bool:
        """Whether the match could not be chance, nor a small fault of another kind.

        Wrong values count only if it reproduces them, and not if the output's `distortion` merely
        puts them out of sight, as in a padding channel.
        """
        (values, _), compared = match
        rules = self._rules
        counted = distortion.holders(rules.segment.actual, compared) if distortion else compared
        seen = values[compared]
        if values.squeeze().ndim > 1:  # keeps the pixels, so that those that repeat count once
            seen = np.where(compared, values, seen[0])
        return all(
            is_telling(calls[-1].result, rules.segment.actual, self._spec, counted, seen)
            for calls in chain([rules.first], rules.others())
        )

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        """The pixels that stay the same, whatever the unknown values of the inputs are."""
        shape = self._rules.segment.actual.shape
        changed = np.zeros(shape, bool)
        if not all(each.known.all() for each in self._inputs.values()):
            fills = zip(*map(_filled, self._inputs.values()), strict=True)
            for fill in fills:
                result = self._result(self._rules.first, dict(zip(self._inputs, fill, strict=True)))
                changed |= True if result is None else result != self._first
        return ~np.broadcast_to(changed.any(-1, keepdims=True) if shape else changed, shape)

    @cached_property
    def _results(self) -> list[NDArray[Any]]:
        others = (self._result(calls, self._values) for calls in self._rules.others())
        return [each for each in (self._first, *others) if each is not None]

    @cached_property
    def _spec(self) -> ErrorSpec | None:
        assert self._first is not None
        return self._rules.spec(self._first)

    @staticmethod
    def _result(calls: list[Invocation], changes: Values) -> NDArray[Any] | None:
        with np.errstate(all="ignore"):  # distorted bytes can be any float
            return with_changes(calls, changes)


def _filled(input: Undone) -> Iterator[NDArray[Any]]:
    """With its unknown values at each extreme, and at random extremes."""
    dtype, rng = input.values.dtype, np.random.default_rng(0)
    if dtypes.is_integer(dtype):
        low, high = np.array(dtypes.integer_range(dtype), dtype)
    else:
        low, high = np.array([-(2**10), 0 if dtype == np.bool_ else 2**10]).astype(dtype)
    for share in _SHARES_AT_LOW:
        is_low = rng.random(input.known.shape) < share
        yield np.where(input.known, input.values, np.where(is_low, low, high))
