"""Reductions: over axes, over windows, and cumulative."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from refutil import ops
from refutil.jax.ensemble import Array, Runs, held, per_run, with_noise
from refutil.jax.error_model import unit_roundoff
from refutil.jax.rules.shapes import past_runs
from refutil.jax.step import Rule, Step
from refutil.jax.summation import Sum, rounding_steps, squared

# XLA reduces a narrow type in that type, this many terms at a time.
REDUCE_RUN, _CUMULATIVE_RUN = 32, 16


def window_options(step: Step) -> list[Any]:
    names = "window_dimensions window_strides padding base_dilation window_dilation"
    return [step.equation.params.get(name) for name in names.split()]


def _accumulator(step: Step, run: int) -> tuple[float, int | None]:
    """The precision of the running result, and how many terms it takes at most."""
    unit = step.model.accumulator_unit(step.dtype)
    return (unit, None) if unit >= unit_roundoff(step.dtype) else (unit_roundoff(step.dtype), run)


def _rounded_sum(step: Step, result: Runs, sums: Sum, partials: ArrayLike) -> Runs:
    unit, run = _accumulator(step, REDUCE_RUN)
    error = sums.error(unit, partials, run)
    return step.rounded_unless_exact(result, error)


def _reduce_sum(step: Step, operand: Runs) -> Runs:
    axes = tuple(step["axes"])
    result = np.asarray(operand.sum(past_runs(axes)))
    count = prod(operand.shape[1 + axis] for axis in axes)
    if not step.rounds or count < 2:
        return result
    sums = Sum(partial(np.sum, axis=axes), [operand[0]], result[0], count, [axes])
    return _rounded_sum(step, result, sums, sums.partials_along_axes())


def _window_sum(step: Step, operand: Runs) -> Runs:
    def total(terms: Array) -> Array:
        return ops.reduce_window(np.asarray(terms), 0, np.add, *window_options(step))

    result = per_run(total, operand)
    if not step.rounds:
        return result
    sums = Sum(total, [operand[0]], result[0], prod(step["window_dimensions"]))
    return _rounded_sum(step, result, sums, sums.worst_partials() / 4)


def _reduce_prod(step: Step, operand: Runs) -> Runs:
    result = np.asarray(operand.prod(past_runs(step["axes"])))
    if not step.rounds:
        return result
    count = prod(operand.shape[1 + axis] for axis in step["axes"])
    unit, _ = _accumulator(step, REDUCE_RUN)
    return step.rounded(result, unit * np.sqrt(count) * np.abs(result[0]))


def _identity(function: np.ufunc, step: Step) -> Array:
    if function.identity is not None:
        return held(function.identity, step.dtype)
    low, high = (-np.inf, np.inf) if step.rounds else dtypes.integer_range(step.dtype)
    return held(np.asarray(low if function is np.maximum else high, step.dtype), step.dtype)


def _exact_reduction(function: np.ufunc) -> Rule:
    return lambda step, x: function.reduce(
        x, past_runs(step["axes"]), initial=_identity(function, step)[()]
    )


def _exact_window(function: np.ufunc) -> Rule:
    return lambda step, operand: per_run(
        lambda x: ops.reduce_window(x, _identity(function, step), function, *window_options(step)),
        operand,
    )


def _cumulative(function: np.ufunc, error: Callable[..., Array | None] | None = None) -> Rule:
    """`error(step, terms, results, counts)` sees the clean run, in order along its last axis."""

    def rule(step: Step, operand: Runs) -> Runs:
        axis, way = step["axis"] + 1, -1 if step["reverse"] else 1
        terms = np.moveaxis(operand, axis, -1)[..., ::way]
        result = function.accumulate(terms, -1, terms.dtype)
        if error is not None and step.rounds and result.size:
            size = error(step, terms[0], result[0], np.arange(1, terms.shape[-1] + 1))
            if size is None:
                result = step.rounded_unless_exact(result)
            else:
                # The results along a line share many additions, and so half of their variance.
                half, line = size * np.sqrt(0.5), result[0, ..., -1:]
                result = with_noise(step.rounded(result, half), half, line, -step.salt)
        return np.moveaxis(result[..., ::way], -1, axis)

    return rule


def _cumsum_error(step: Step, terms: Array, results: Array, counts: Array) -> Array | None:
    total = partial(np.cumsum, axis=-1)
    partials = total(squared(results)) / counts
    unit, run = _accumulator(step, _CUMULATIVE_RUN)
    return Sum(total, [terms], results, counts, [[-1]]).error(unit, partials, run)


def _cumprod_error(step: Step, terms: Array, results: Array, counts: Array) -> Array:
    unit, _ = _accumulator(step, _CUMULATIVE_RUN)
    return np.asarray(unit * np.sqrt(counts) * np.abs(results))


def _cumlogsumexp_error(step: Step, terms: Array, results: Array, counts: Array) -> Array:
    unit, run = _accumulator(step, _CUMULATIVE_RUN)
    return np.asarray(unit * np.sqrt(rounding_steps(counts, run)) * (np.abs(results) + 1))


RULES: dict[str, Rule] = {
    "cumlogsumexp": _cumulative(np.logaddexp, _cumlogsumexp_error),
    "cummax": _cumulative(np.maximum),
    "cummin": _cumulative(np.minimum),
    "cumprod": _cumulative(np.multiply, _cumprod_error),
    "cumsum": _cumulative(np.add, _cumsum_error),
    "reduce_and": _exact_reduction(np.bitwise_and),
    "reduce_max": _exact_reduction(np.maximum),
    "reduce_min": _exact_reduction(np.minimum),
    "reduce_or": _exact_reduction(np.bitwise_or),
    "reduce_prod": _reduce_prod,
    "reduce_sum": _reduce_sum,
    "reduce_window_max": _exact_window(np.maximum),
    "reduce_window_min": _exact_window(np.minimum),
    "reduce_window_sum": _window_sum,
    "reduce_xor": _exact_reduction(np.bitwise_xor),
}
