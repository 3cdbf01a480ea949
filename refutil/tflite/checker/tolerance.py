"""What a right result may differ by, where no rule fixes every bit of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import Bounded, Comparison, ErrorSpec, compare, dtypes
from literal.comparison.bounded import peak
from literal.comparison.pairing import Problem
from refutil.numerics.ensemble import Runs
from refutil.numerics.interpreter import evaluate
from refutil.numerics.near_ties import Flips
from refutil.numerics.program import Program
from refutil.numerics.tolerance import bounded_runs
from refutil.tflite.checker.approximations import drift, is_approximation, reach, real_steps
from refutil.tflite.checker.standard import HALF, SINGLE, Arithmetic
from refutil.tflite.float_program import program_of, without_flips
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Trait

_COARSEST = 0.1  # of a value, or of the average one: a larger error in float16 is never `close`
_TOO_FAR = (
    "it is off by {}, which rounding could cause here, "
    "but so could a fault: use shorter sums or other inputs, or dump more tensors"
)


@dataclass(frozen=True, eq=False)
class Tolerance:
    """Unless it `proves`, a result that is near enough to `expected` may still be wrong.

    `approximation` is the op, if it is a quantized one that is held to its real function.
    """

    expected: Bounded
    proves: bool
    approximation: Invocation | None = None
    arithmetic: Arithmetic = SINGLE

    def admits(self, actual: NDArray[Any]) -> bool:
        """Whether no element is too far off. It is quicker than `judge`, which says where."""
        value, tolerance = self.expected.value, self.expected.tolerance
        with np.errstate(invalid="ignore"):
            stray_nans = np.isnan(actual) & np.isfinite(value) & np.isfinite(tolerance)
            return not (stray_nans | (np.abs(actual - value) > tolerance)).any()

    def judge(self, actual: NDArray[Any]) -> Comparison:
        if self.proves and not self.approximation:
            comparison = compare(self.expected, actual)
            if comparison and is_far(self.expected.value, actual, self.arithmetic):
                share = f"over {self.arithmetic.farthest:.1%} of the largest value"
                also = f", or {_COARSEST:.0%} of an average one" * (self.arithmetic is not SINGLE)
                reason = _TOO_FAR.format(share + also)
                return Comparison(actual.size, (Problem("", reason, "inconclusive"),))
            return comparison
        spec = ErrorSpec(self.expected.tolerance)
        comparison = compare(self.expected.value, _in_doubles(actual), spec)
        if comparison and self.approximation and (problem := drift(self.approximation, actual)):
            return Comparison(actual.size, (problem,))
        return comparison


def find_tolerance(
    calls: Sequence[Invocation], actual: NDArray[Any], arithmetic: Arithmetic, *, approximate: bool
) -> Tolerance | None:
    """None if the rules fix every bit. With `approximate`, approximations need follow no rule."""
    last = calls[-1]
    loose = {
        call: (real_steps(call), reach(call))
        for call in calls
        if approximate and is_approximation(call)
    }
    if len(calls) == 1 and loose:
        return Tolerance(Bounded(*loose[last], np.float64), True, last)
    is_narrow = arithmetic is not SINGLE
    is_inexact = is_narrow or any(dtypes.is_inexact(call.output.dtype) for call in calls)
    if not (loose if approximate else is_inexact):
        return None
    ranges = {call: (np.ceil(x - far), np.floor(x + far)) for call, (x, far) in loose.items()}
    program = program_of(calls, ranges, rounds_operands=is_narrow)
    (runs,), flips = evaluate(program, arithmetic.model)
    if flips.any and not loose and (found := _unless_flipped(calls, program, actual, arithmetic)):
        return found
    if loose or flips.any:
        # An error has become a whole step. That could happen in any element, so none is proved.
        value = _in_doubles(last.result)
        with np.errstate(invalid="ignore"):
            return Tolerance(Bounded(value, 2 * peak(runs - value), value.dtype), False)
    if not dtypes.is_inexact(last.output.dtype):
        return None
    return _of_floats(calls, program, runs, arithmetic)


def _unless_flipped(
    calls: Sequence[Invocation], program: Program, actual: NDArray[Any], arithmetic: Arithmetic
) -> Tolerance | None:
    """Few of the roundings that could flip do. If `actual` shows none, it is held to floats."""
    if not dtypes.is_inexact(actual.dtype) or is_far(calls[-1].result, actual, arithmetic):
        return None
    program = without_flips(program)
    (runs,), flips = evaluate(program, arithmetic.model)
    if flips.any:
        return None
    tolerance = _of_floats(calls, program, runs, arithmetic)
    return tolerance if tolerance.proves and tolerance.judge(actual) else None


def _of_floats(
    calls: Sequence[Invocation], program: Program, runs: Runs, arithmetic: Arithmetic
) -> Tolerance:
    (expected,) = bounded_runs(program, [runs], Flips())
    scale = max(peak(expected.value), float(np.finfo(np.float32).eps))
    # Weights that are only unpacked on the way leave the op as good as alone.
    is_alone = all(Trait.CONVERTS in call.kernel.traits for call in calls[:-1])
    proves = is_alone or expected.tolerance.max(initial=0) <= arithmetic.widest * scale
    return Tolerance(replace(expected, scale=scale), proves, arithmetic=arithmetic)


def _in_doubles(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.complex128 if dtypes.is_complex(values.dtype) else np.float64)


def is_far(expected: NDArray[Any], actual: NDArray[Any], arithmetic: Arithmetic) -> bool:
    """Whether a float result is too far off to pass under any tolerance."""
    if not dtypes.is_inexact(actual.dtype):
        return False
    arithmetic = HALF if actual.dtype.itemsize == 2 else arithmetic
    with np.errstate(all="ignore"):
        errors = np.abs(expected - actual)
        sizes = np.abs(expected)
        if arithmetic is not SINGLE and (ordinary := sizes[np.isfinite(sizes) & (sizes > 0)]).size:
            # The error of a long sum in float16 can exceed every value of a softmax but its peak.
            limits = _COARSEST * np.maximum(sizes, ordinary.mean()) + arithmetic.flushed
            if (np.isfinite(errors) & (errors > limits)).any():
                return True
    return peak(errors) > arithmetic.farthest * peak(expected) + arithmetic.flushed
