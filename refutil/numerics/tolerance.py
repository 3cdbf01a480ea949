"""Turns the runs of each result of a program into a Bounded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from literal import Bounded, dtypes
from literal.comparison.bounded import distance, error_sums, nearest_of, peak, typical_size
from literal.dtypes import DType
from refutil.numerics.alternatives import distinct_axis, split_off_infinities, split_off_ties
from refutil.numerics.ensemble import MEMBERS, Array, Runs, blocks, root_mean_square, varies
from refutil.numerics.error_model import ErrorModel, underflow_error, unit_roundoff
from refutil.numerics.interpreter import evaluate
from refutil.numerics.near_ties import Flips
from refutil.numerics.program import Program

_SIGMAS = 8.0
_SAMPLE = 2**15  # elements that stand for a larger array in its aggregate limits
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
    return bounded_runs(program, *evaluate(program, model))


def bounded_runs(program: Program, results: Sequence[Runs], flips: Flips) -> list[Bounded]:
    types = [each.dtype for each in program.body.results]
    with np.errstate(all="ignore"):
        estimates = [_estimate(*pair, flips) for pair in zip(results, types, strict=True)]
        scales = _scales(estimates, program.arguments)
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
        for each, scale in zip(estimates, scales, strict=True)
    ]


def _estimate(runs: Runs, dtype: DType, flips: Flips) -> _Estimate:
    shape = runs.shape[1:]
    runs = runs.astype(dtypes.wide_type(dtype), copy=False).reshape(len(runs), -1)
    value = runs[0].copy()
    if not varies(runs) or not value.size:
        return _Estimate(value.reshape(shape), np.zeros(shape), dtype)
    # More elements give more chances of an outlier, and of a low estimate from so few members.
    sigmas = max(_SIGMAS, 6 + math.log10(value.size))
    masked = None
    if flips.any and not flips.of_noise and dtypes.is_float(dtype):
        runs, masked = split_off_infinities(runs)
    tolerance = np.concatenate([_tolerance(runs[:, cut], sigmas) for cut in blocks(value.size)])
    if dtypes.is_inexact(dtype):
        floor = 2 * underflow_error(dtype)
        tolerance[(tolerance > 0) | ((value != 0) & (np.abs(value) < floor))] += floor
    alternatives = None
    if flips.of_noise and flips.of_indices and not dtypes.is_inexact(dtype):
        tolerance[tolerance > 0] = np.inf
    elif flips.any and not flips.of_noise:
        alternatives = split_off_ties(runs, tolerance, dtype, flips, sigmas)
    limits = _aggregate_limits(runs, tolerance, alternatives)
    if masked is not None:
        # One member may be all there is of the finite side, so its noise is judged from others.
        unmasked = np.isinf(value) & np.isfinite(masked)
        if usual := typical_size(tolerance / np.abs(value)):
            tolerance[unmasked] = 2 * np.maximum(
                usual * np.abs(masked[unmasked]), typical_size(tolerance)
            )
        alternatives = masked[None] if alternatives is None else np.vstack([alternatives, masked])
    others = None if alternatives is None else alternatives.reshape(-1, *shape)
    are_indices = flips.of_indices and dtypes.is_integer(dtype) and others is not None
    axis = distinct_axis(runs.reshape(-1, *shape)) if are_indices else None
    return _Estimate(value.reshape(shape), tolerance.reshape(shape), dtype, limits, others, axis)


def _tolerance(runs: Runs, sigmas: float) -> Array:
    clean, members = runs[0], runs[1:]
    distances = members - clean if runs.dtype.kind in "fc" else distance(members, clean)
    deviation = root_mean_square(distances)
    if not np.isfinite(deviation).all():
        # A few members that left the function's domain or range are left out. Many leave no bound.
        same = (members == clean) | (np.isnan(members) & np.isnan(clean))
        usable = same | np.isfinite(distances)
        deviation = root_mean_square(np.where(usable & ~same, distances, 0))
        count = usable.sum(axis=0)
        enough = np.where(np.isfinite(clean), 2 * count >= MEMBERS, count == MEMBERS)
        deviation = np.where(enough, deviation * MEMBERS / count, np.inf)
    if runs.dtype.kind in "fc":
        # Noise as large as its value has often been squared or exponentiated, and has long tails.
        deviation *= 1 + 2 * (4 * deviation > np.abs(clean))
    return np.asarray(sigmas * deviation)


def _aggregate_limits(
    runs: Runs, tolerance: Array, alternatives: Array | None
) -> tuple[float, float]:
    """Bounded's `rms_limit` and `bias_limit`, going by the RMS error and the bias of each member.

    The members agree closely when the errors are many and independent. When one rounding moves the
    whole array they scatter, and the limits rise.
    """
    (judged,) = (np.isfinite(runs[0]) & (tolerance > 0)).nonzero()
    if judged.size > _SAMPLE:
        judged = np.sort(np.random.default_rng(0).choice(judged, _SAMPLE))
    sums = np.zeros((2, MEMBERS))
    for cut in (judged[block] for block in blocks(judged.size)):
        members, sides = runs[1:, cut], None if alternatives is None else alternatives[:, cut]
        sums += error_sums(nearest_of(runs[0, cut], sides, members), members, tolerance[cut])
    if not sums.any():
        return 1.0, 1.0
    squares, biases = sums / judged.size
    typical, scatter = math.sqrt(squares.mean()), squares.std() / squares.mean()
    rms_limit = typical * (1.5 + 4.5 * scatter)
    # The first term is for a bias that the noise does not imitate, such as that of a tanh.
    bias_limit = math.hypot(0.6 * typical, _SIGMAS * root_mean_square(biases))
    return min(1.0, rms_limit), min(1.0, bias_limit)


def _scales(estimates: Sequence[_Estimate], arguments: Sequence[Array]) -> list[float]:
    """For each result, the size beside which its errors count as large."""
    floats = [dtypes.widen(each) for each in arguments if dtypes.is_inexact(each.dtype)]
    of_arguments = min(filter(None, map(typical_size, floats)), default=0.0)
    own = [
        typical_size(value[(tolerance > 0) & (np.abs(value) > _CANCELLED * tolerance)])
        if dtypes.is_inexact(dtype)
        else 0.0
        for value, tolerance, dtype, *_ in estimates
    ]
    scales = []
    for (value, _, dtype, *_), size in zip(estimates, own, strict=True):
        if not dtypes.is_inexact(dtype):
            scales.append(typical_size(value))
            continue
        if size:
            # An error that is slight beside both the arguments and the largest result is not large.
            beside = min(peak(value), of_arguments)
        else:  # identically zero, as the gradient of a softmax's bias is
            size, beside = min(filter(None, own), default=0.0), of_arguments
        slight = unit_roundoff(dtype) ** 0.75 * beside
        scales.append(max(size, slight, 64 * underflow_error(dtype)))
    return scales
