"""Turns the runs of each result of a program into a Bounded."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from literal import Bounded, dtypes
from literal.comparison.bounded import differ, distance, typical_size
from literal.dtypes import DType
from refutil.numerics.alternatives import distinct_axis, split_off_infinities, split_off_ties
from refutil.numerics.ensemble import Array, Runs, magnitude_range, root_mean_square
from refutil.numerics.error_model import ErrorModel, underflow_error, unit_roundoff
from refutil.numerics.findings import Findings
from refutil.numerics.interpreter import evaluate_into
from refutil.numerics.near_ties import Flips
from refutil.numerics.program import Program
from refutil.numerics.summary import SIGMAS, Summary, member_sums, tolerance_of

_SAMPLE = 2**14
_CANCELLED = 1e-5  # of its tolerance: a smaller value is zero, but for float64's own rounding


class _Estimate(NamedTuple):
    value: Array
    tolerance: Array
    dtype: DType
    limits: tuple[float, float] = (1.0, 1.0)
    alternatives: Array | None = None
    distinct_axis: int | None = None


def bounded_results(program: Program, model: ErrorModel) -> list[Bounded]:
    """Each result's true value, with the tolerance that the model's rounding calls for."""
    with np.errstate(all="ignore"):
        kept, findings = _evaluated(program, model)
        overflows = findings.first_overflow is not None
        if model.range != "either" or not (overflows or findings.has_underflow):
            return kept
        lost, _ = _evaluated(program, replace(model, range="declared"))
        return list(map(partial(_kept_or_lost, overflows), kept, lost))


def _evaluated(program: Program, model: ErrorModel) -> tuple[list[Bounded], Findings]:
    results, findings = evaluate_into(program, model, Summary)
    if findings.flips.any and not all(each.has_looked for each in results):
        del results  # the first near-tie came after some of them
        results, findings = evaluate_into(program, model, partial(Summary, expects_ties=True))
    return _bounded(program, results, findings.flips), findings


def _kept_or_lost(overflows: bool, kept: Bounded, lost: Bounded) -> Bounded:
    """Both are right. IEEE 754's comes first: there a value overflows, and a subnormal is kept."""
    first, second = (dtypes.widen(dtypes.round_to(each.value, each.dtype)) for each in (kept, lost))
    differs = differ(first, second) & ~(distance(first, second) <= kept.tolerance / 64)
    if not differs.any():
        return kept
    return either_of(lost, kept, differs) if overflows else either_of(kept, lost, differs)


def either_of(first: Bounded, second: Bounded, differs: Array) -> Bounded:
    """Accepts the values of both, where they differ."""
    if not differs.any():
        return first
    others = [np.where(differs, second.value, first.value)[None]]
    others += [each.alternatives for each in (first, second) if each.alternatives is not None]
    tolerance = np.where(differs, np.maximum(first.tolerance, second.tolerance), first.tolerance)
    return replace(first, tolerance=tolerance, alternatives=np.concatenate(others))


def bounded_runs(program: Program, results: Sequence[Runs], flips: Flips) -> list[Bounded]:
    """The same, from what `evaluate` returned."""
    summaries = list(map(Summary, program.body.results))
    with np.errstate(all="ignore"):
        for summary, runs in zip(summaries, results, strict=True):
            summary.put(tuple(slice(0, size) for size in summary.shape), runs, flips)
        return _bounded(program, summaries, flips)


def _bounded(program: Program, results: Sequence[Summary], flips: Flips) -> list[Bounded]:
    estimates = [_estimate(each, flips) for each in results]
    return [
        Bounded(
            each.value,
            each.tolerance,
            each.dtype,
            rms_limit=each.limits[0],
            bias_limit=each.limits[1],
            scale=scale,
            alternatives=each.alternatives,
            distinct_axis=each.distinct_axis,
        )
        for each, scale in zip(estimates, _scales(estimates, program.arguments), strict=True)
    ]


def _estimate(summary: Summary, flips: Flips) -> _Estimate:
    shape, dtype = summary.shape, summary.dtype
    if not summary.varies or not summary.value.size:
        return _Estimate(summary.value, np.zeros(shape), dtype)
    value, tolerance = summary.value.reshape(-1), summary.tolerance.reshape(-1)
    places, runs = summary.suspects
    sides = masked = None
    if flips.of_noise and flips.of_indices and not dtypes.is_inexact(dtype):
        tolerance[tolerance > 0] = np.inf
    elif places.size and flips.any and not flips.of_noise:
        if dtypes.is_float(dtype):
            runs, masked = split_off_infinities(runs)
            tolerance[places] = tolerance_of(runs, dtype, summary.sigmas)
        sides = split_off_ties(runs, places, tolerance, dtype, flips, summary.sigmas)
    sums = summary.error_sums + member_sums(runs, tolerance[places], sides)
    count = int(np.count_nonzero(np.isfinite(value) & (tolerance > 0)))
    limits = _aggregate_limits(sums, count)
    if dtypes.is_inexact(dtype):
        limits = _allowing_zeros(limits, value, tolerance, dtype, count)
    if masked is not None:
        # One member may be all there is of the finite side, so its noise is judged from others.
        unmasked = np.isinf(runs[0]) & np.isfinite(masked)
        if usual := typical_size(tolerance / np.abs(value)):
            tolerance[places[unmasked]] = 2 * np.maximum(
                usual * np.abs(masked[unmasked]), typical_size(tolerance)
            )
        sides = masked[None] if sides is None else np.vstack([sides, masked])
    if sides is None:
        return _Estimate(summary.value, summary.tolerance, dtype, limits)

    def whole(part: Array) -> Array:
        array = summary.value.copy()
        array.put(places, part)
        return array

    are_indices = flips.of_indices and dtypes.is_integer(dtype)
    axis = distinct_axis(map(whole, runs), shape) if are_indices else None
    others = np.array(list(map(whole, sides)))
    return _Estimate(summary.value, summary.tolerance, dtype, limits, others, axis)


def _aggregate_limits(sums: Array, count: int) -> tuple[float, float]:
    """Bounded's `rms_limit` and `bias_limit`, going by the RMS error and the bias of each member.

    The members agree closely when the errors are many and independent. When one rounding moves the
    whole array they scatter, and the limits rise.
    """
    if not sums.any():
        return 1.0, 1.0
    squares, biases = sums / count
    typical, scatter = math.sqrt(squares.mean()), squares.std() / squares.mean()
    rms_limit = typical * (1.5 + 4.5 * scatter)
    # The first term is for a bias that the noise does not imitate, such as that of a tanh.
    bias_limit = math.hypot(0.6 * typical, SIGMAS * root_mean_square(biases))
    # The last digits depend on the order in which the sums were taken.
    return float(f"{min(1, rms_limit):.6g}"), float(f"{min(1, bias_limit):.6g}")


def _allowing_zeros(
    limits: tuple[float, float], value: Array, tolerance: Array, dtype: DType, count: int
) -> tuple[float, float]:
    """A value too small for its type becomes zero, which may be a larger error than its noise."""
    least = float(dtypes.finfo(dtype).smallest_subnormal) / 2
    if magnitude_range(value)[0] >= least:
        return limits
    lost = np.flatnonzero((value != 0) & (tolerance > 0) & (np.abs(value) < least))
    if not lost.size:
        return limits
    shares = np.abs(value[lost]) / tolerance[lost]
    rms, bias = math.sqrt(shares @ shares / count), float(shares.sum() / count)
    return min(1, max(limits[0], 1.01 * rms)), min(1, max(limits[1], 1.01 * bias))


def _typical_size(value: Array, tolerance: Array) -> float:
    """Of the elements that are neither exact nor cancelled. A sample will do, if it has enough."""

    def usable(value: Array, tolerance: Array) -> Array:
        return np.asarray(value[(tolerance > 0) & (np.abs(value) > _CANCELLED * tolerance)])

    if value.size > _SAMPLE:
        at = np.random.default_rng(0).integers(value.size, size=_SAMPLE)
        if (sample := usable(value.take(at), tolerance.take(at))).size > _SAMPLE / 16:
            return typical_size(sample)
    return typical_size(usable(value, tolerance))


def _scales(estimates: Sequence[_Estimate], arguments: Sequence[Array]) -> list[float]:
    """For each result, the size beside which its errors count as large."""
    floats = [each for each in arguments if dtypes.is_inexact(each.dtype)]
    of_arguments = min(filter(None, map(typical_size, floats)), default=0.0)
    own = [
        _typical_size(value, tolerance) if dtypes.is_inexact(dtype) else 0.0
        for value, tolerance, dtype, *_ in estimates
    ]
    scales = []
    for (value, _, dtype, _, others, _), size in zip(estimates, own, strict=True):
        if not size and others is not None:  # only its near-ties are inexact
            size = typical_size(others)
        if not dtypes.is_inexact(dtype):
            scales.append(typical_size(value))
            continue
        if size:
            # An error that is slight beside both the arguments and the largest result is not large.
            beside = min(magnitude_range(value)[1], of_arguments)
        else:  # identically zero, as the gradient of a softmax's bias is
            size, beside = min(filter(None, own), default=0.0), of_arguments
        slight = unit_roundoff(dtype) ** 0.75 * beside
        scales.append(max(size, slight, 64 * underflow_error(dtype)))
    return scales
