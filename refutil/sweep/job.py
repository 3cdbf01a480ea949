"""Calls the function and its reference on a chunk of inputs, and tallies the scores."""

import itertools
import math
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from literal import dtypes
from literal.conversion import as_array, has_type
from refutil import extended_precision
from refutil.processes import pickling
from refutil.sweep.float64 import scores_in_float64
from refutil.sweep.inputs import Array, Inputs
from refutil.sweep.references import NAMED
from refutil.sweep.scoring import Kind, Scores, UlpSpec
from refutil.sweep.tally import Tally
from refutil.sweep.ties import correctly_rounded
from refutil.worker import time_limit

Function = Callable[..., Any]

DEFAULT_TIMEOUT = 120.0
_SMALLEST_SUBNORMAL = np.ones(1, np.uint32).view(np.float32)


class SweepError(RuntimeError):
    """The sweep did not finish, so there is no verdict."""


@dataclass(frozen=True)
class Job:
    function: Function
    reference: Function | str
    """A key of NAMED, or the user's own."""
    inputs: Inputs
    spec: UlpSpec
    timeout: float = math.inf
    deadlines: dict[range, float] = field(default_factory=dict)
    """For each chunk that is in a call in this process, when that times out."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Uses cloudpickle, whatever pickler an executor has."""
        return _unpickle, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        fields = (self.function, self.reference, self.inputs, self.spec, self.timeout)
        return pickling.dumps(fields, "the function or its reference", "sweep")

    @property
    def is_integer_op(self) -> bool:
        """Whether the reference is one of XLA's ops on integers, which are exact and wrap."""
        integers = dtypes.is_integer(self.inputs.dtype) and dtypes.is_integer(self.spec.dtype)
        return integers and isinstance(self.reference, str) and bool(NAMED[self.reference].integer)

    def run(self, chunk: range) -> tuple[range, Tally]:
        """The chunk comes back with its tally, so that neither can stand in for another."""
        # Once it has freed a large array, glibc stops handing each block's memory back to the OS.
        np.empty(2**24, np.uint8)
        tally = Tally(self.inputs, self.spec)
        with np.errstate(all="ignore"):
            for patterns in self.inputs.blocks(chunk):
                wide = self.wide_operands(patterns)
                self.deadlines[chunk] = time.monotonic() + self.timeout
                with time_limit(self.timeout):
                    actual, expected = self.actual(patterns), self.expected(wide)
                del self.deadlines[chunk]
                scores = self._classify(patterns, wide, expected, actual)
                tally.add(patterns, expected, actual, scores)
        return chunk, tally

    def wide_operands(self, patterns: Array) -> list[Array]:
        return [dtypes.widen(operand) for operand in self.inputs.operands(patterns)]

    def actual(self, patterns: Array) -> Array:
        result = _call("the function", self.function, self.inputs.operands(patterns))
        if result.dtype != self.spec.dtype:
            raise TypeError(
                f"the function returned {result.dtype}, not {self.spec.dtype}: cast its result, "
                "or give the result dtype if it is meant to differ"
            )
        if _SMALLEST_SUBNORMAL.astype(np.float64)[0] == 0:
            raise SweepError(
                "the CPU is set to treat subnormals as zero, which would blind the reference too; "
                "loading a library that was linked with -ffast-math can do that"
            )
        return result.astype(np.float64)

    def expected(self, wide: list[Array]) -> Array:
        """In float64 or, for float64 results, in long doubles if the reference can."""
        if self.spec.is_float64 and extended_precision.IS_AVAILABLE:
            extended = [operand.astype(np.longdouble) for operand in wide]
            if isinstance(self.reference, str):
                return NAMED[self.reference].float64(*extended)
            with suppress(Exception):  # whatever the user's code raises on a type new to it
                result = np.asarray(self.reference(*extended))
                if extended_precision.is_extended(result) and result.shape == wide[0].shape:
                    return result.astype(np.longdouble, casting="safe")
        # The product is a copy that the reference may overwrite, and its NaNs are quiet.
        if not isinstance(self.reference, str):
            return _own_reference(self.reference, [operand * 1 for operand in wide])
        named = NAMED[self.reference]
        if named.integer and self.is_integer_op:
            return dtypes.round_to(named.integer(*wide), self.spec.dtype).astype(np.float64)
        return named.float64(*(operand * 1.0 for operand in wide))

    def _classify(
        self, patterns: Array, wide: list[Array], expected: Array, actual: Array
    ) -> Scores:
        """Adds what depends on the operands: signalling NaNs and flushed inputs."""
        if dtypes.is_integer(self.inputs.dtype):
            return self._score_with_ties(wide, expected, actual)
        if self.reference in ("power", "hypot") or self.reference in (np.power, np.hypot):
            # These two can ignore a NaN, as in pow(NaN, 0) = 1, but need not if it signals.
            signals = np.any([_is_signalling(x) for x in self.inputs.operands(patterns)], axis=0)
            np.copyto(expected, np.nan, where=signals & np.isnan(actual))
        scores = self._score_with_ties(wide, expected, actual)
        if scores.kinds is None and scores.errors.max() <= self.spec.max_ulp:
            return scores
        return self._mark_flushed_inputs(scores, wide, actual)

    def _score_with_ties(self, wide: list[Array], expected: Array, actual: Array) -> Scores:
        """A bound of half an ULP demands correct rounding. Integer types have no rule for ties."""
        if self.spec.is_float64:
            return scores_in_float64(self.reference, self.spec, wide, expected, actual)
        scores = self.spec.score(expected, actual)
        if self.spec.max_ulp != 0.5 or dtypes.is_integer(self.spec.dtype):
            return scores
        ties = scores.errors == 0.5
        if not ties.any():
            return scores
        ties &= scores.of_kind(Kind.MEASURED)
        name = self.reference if isinstance(self.reference, str) else None
        right = correctly_rounded(name, [x[ties] for x in wide], expected[ties], self.spec.dtype)
        ties[ties] = right != actual[ties]
        return scores.marked(ties, Kind.TIE)

    def _mark_flushed_inputs(self, scores: Scores, wide: list[Array], actual: Array) -> Scores:
        """Marks the wrong results that are right for a zero in place of a subnormal operand."""
        tiny = float(dtypes.finfo(self.inputs.dtype).smallest_normal)
        subnormal = [(np.abs(operand) < tiny) & (operand != 0) for operand in wide]
        wrong = ~self._right_or_flushed(scores)
        choices = [
            [x, np.where(mask, x * 0, x)] if (mask & wrong).any() else [x]
            for x, mask in zip(wide, subnormal, strict=True)
        ]
        for operands in itertools.islice(itertools.product(*choices), 1, None):
            if_flushed = self._score_with_ties(
                list(operands), self.expected(list(operands)), actual
            )
            explained = wrong & self._right_or_flushed(if_flushed)
            scores = scores.marked(explained, Kind.FLUSHED_INPUT)
        return scores

    def _right_or_flushed(self, scores: Scores) -> Array:
        right = scores.of_kind(Kind.MEASURED) & (scores.errors <= self.spec.max_ulp)
        return np.asarray(right | scores.of_kind(Kind.FLUSHED_RESULT))


@lru_cache(maxsize=1)  # so that a jitted function compiles once in a worker, not for each chunk
def _unpickle(pickled: bytes) -> Job:
    return Job(*pickle.loads(pickled))


def _own_reference(reference: Function, operands: list[Array]) -> Array:
    result = _call("the reference", reference, operands)
    if dtypes.is_inexact(result.dtype) and result.dtype != np.float64:
        raise TypeError(f"the reference returned {result.dtype}: it must work in float64")
    return result.astype(np.float64)


def _call(role: str, function: Function, operands: list[Array]) -> Array:
    shape = operands[0].shape
    try:
        result = function(*operands)
        if has_type(result):
            result = as_array(result)  # an asynchronous backend raises its errors here
    except (Exception, SystemExit) as error:
        given = " and ".join(f"{operand.dtype}[{shape[0]}]" for operand in operands)
        raise SweepError(
            f"{role}, called with {given}, raised {type(error).__name__}: {error}"
        ) from error
    if not isinstance(result, np.ndarray):
        raise TypeError(f"{role} returned {type(result).__name__}, not an array")
    if result.shape != shape:
        raise ValueError(f"{role} returned shape {result.shape} for inputs of shape {shape}")
    return result


def _is_signalling(values: Array) -> Array:
    """A NaN signals if its top fraction bit is clear, in the types that follow IEEE 754."""
    if not np.isinf(dtypes.round_to(np.inf, values.dtype)):
        return np.zeros(values.shape, bool)
    quiet_bit = 1 << (int(dtypes.finfo(values.dtype).nmant) - 1)
    return np.asarray(np.isnan(values) & (dtypes.bits(values) & quiet_bit == 0))
