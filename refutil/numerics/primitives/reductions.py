"""Reductions: over axes, over windows, and cumulative."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from refutil import ops
from refutil.numerics.ensemble import Array, Runs, held, per_run, with_noise
from refutil.numerics.error_model import unit_roundoff
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives.shapes import past_runs
from refutil.numerics.serial_sums import LazyTerms, Terms
from refutil.numerics.summation import Sum, rounding_steps, squared

_DRIFT = 0.5  # roundoffs for each of many equal factors; a pairwise product has about that


def window_options(node: LiveNode) -> list[Any]:
    names = "window_dimensions window_strides padding base_dilation window_dilation"
    return [node.get(name) for name in names.split()]


def _accumulator(node: LiveNode, group: int) -> tuple[float, int | None]:
    """The precision of the running result, and how many terms it takes at most."""
    unit = node.model.accumulator_unit(node.dtype)
    return (unit, None) if unit >= unit_roundoff(node.dtype) else (unit_roundoff(node.dtype), group)


def _rounded_sum(
    node: LiveNode, result: Runs, sums: Sum, terms: LazyTerms, partials: ArrayLike
) -> Runs:
    unit, group = _accumulator(node, node.model.reduce_terms)
    sums = replace(sums, is_of_mean=node.get("is_of_mean", False))
    return node.rounded_sum(result, sums, terms, sums.error(unit, partials, group))


def _reduce_sum(node: LiveNode, operand: Runs) -> Runs:
    axes = tuple(node["axes"])
    result = np.asarray(operand.sum(past_runs(axes)))
    count = prod(operand.shape[1 + axis] for axis in axes)
    if not node.rounds or count < 2:
        return result
    sums = Sum(partial(np.add.reduce, axis=axes), [operand[0]], result[0], count, [axes])

    def terms() -> Terms:
        lines = np.moveaxis(operand[:1], past_runs(sorted(axes)), range(-len(axes), 0))
        return lambda positions: lines[np.unravel_index(positions, result[:1].shape)]

    return _rounded_sum(node, result, sums, terms, sums.partials_along_axes())


def _window_sum(node: LiveNode, operand: Runs) -> Runs:
    def total(terms: Array) -> Array:
        return ops.reduce_window(np.asarray(terms), 0, np.add, *window_options(node))

    def terms() -> Terms:
        windows = ops.window_view(operand[0], *window_options(node))
        return lambda positions: windows[np.unravel_index(positions, node.shape)]

    result = per_run(total, operand)
    if not node.rounds:
        return result
    sums = Sum(total, [operand[0]], result[0], prod(node["window_dimensions"]))
    return _rounded_sum(node, result, sums, terms, sums.worst_partials() / 4)


def _drifting(node: LiveNode, factors: Runs) -> Runs:
    """In a tree, the products of equal factors are equal, so their rounding errors add up.

    So do those of factors near 1, as (1 + a)(1 + b) loses ab if a and b are below the root of the
    roundoff. So a part of the noise goes on the factors, keyed by value. Powers of two are exact.
    """
    if not node.rounds:
        return factors
    unit, _ = _accumulator(node, node.model.reduce_terms)
    sizes = np.abs(factors[0])
    noise = np.where(np.frexp(sizes)[0] == 0.5, 0, _DRIFT * unit) * sizes
    signed = np.copysign(noise, factors[0].real)
    return with_noise(factors.copy(), signed, sizes, -node.salt, sizes, sqrt(unit))


def _product_error(node: LiveNode, results: Array, counts: ArrayLike) -> Array:
    """The part of the noise that `_drifting` leaves."""
    unit, _ = _accumulator(node, node.model.reduce_terms)
    return np.asarray(unit * np.sqrt(np.multiply(counts, 1 - _DRIFT**2)) * np.abs(results))


def _reduce_prod(node: LiveNode, operand: Runs) -> Runs:
    result = np.asarray(_drifting(node, operand).prod(past_runs(node["axes"])))
    if not node.rounds:
        return result
    count = prod(operand.shape[1 + axis] for axis in node["axes"])
    return node.rounded(result, _product_error(node, result[0], count))


def _identity(function: np.ufunc, node: LiveNode) -> Array:
    if function.identity is not None:
        return held(function.identity, node.dtype)
    low, high = (
        (-np.inf, np.inf) if dtypes.is_inexact(node.dtype) else dtypes.integer_range(node.dtype)
    )
    bound = np.asarray(low if function is np.maximum else high, dtypes.wide_type(node.dtype))
    return held(bound, node.dtype)


def _exact_reduction(function: np.ufunc) -> Primitive:
    return lambda node, x: function.reduce(
        x, past_runs(node["axes"]), initial=_identity(function, node)[()]
    )


def _exact_window(function: np.ufunc) -> Primitive:
    return lambda node, operand: per_run(
        lambda x: ops.reduce_window(x, _identity(function, node), function, *window_options(node)),
        operand,
    )


def _cumulative(function: np.ufunc, error: Callable[..., Array | None] | None = None) -> Primitive:
    """`error(node, terms, results, counts)` sees the clean run, in order along its last axis."""

    def evaluate(node: LiveNode, operand: Runs) -> Runs:
        axis, way = node["axis"] + 1, -1 if node["reverse"] else 1
        terms = np.moveaxis(operand, axis, -1)[..., ::way]
        result = function.accumulate(terms, -1, terms.dtype)
        if error is not None and node.rounds and result.size:
            size = error(node, terms[0], result[0], np.arange(1, terms.shape[-1] + 1))
            if size is None:
                result = node.rounded_unless_exact(result)
            else:
                # The results along a line share many additions, and so half of their variance.
                half, line = size * np.sqrt(0.5), result[0, ..., -1:]
                result = with_noise(node.rounded(result, half), half, line, -node.salt)
        return np.moveaxis(result[..., ::way], -1, axis)

    return evaluate


def _cumsum_error(node: LiveNode, terms: Array, results: Array, counts: Array) -> Array | None:
    total = partial(np.cumsum, axis=-1)
    partials = total(squared(results)) / counts
    unit, group = _accumulator(node, node.model.cumulative_terms)
    return Sum(total, [terms], results, counts, [[-1]]).error(unit, partials, group)


def _cumprod(node: LiveNode, operand: Runs) -> Runs | Sequence[Runs]:
    evaluate = _cumulative(np.multiply, lambda node, _, *rest: _product_error(node, *rest))
    return evaluate(node, _drifting(node, operand))


def _cumlogsumexp_error(node: LiveNode, terms: Array, results: Array, counts: Array) -> Array:
    unit, group = _accumulator(node, node.model.cumulative_terms)
    return np.asarray(unit * np.sqrt(rounding_steps(counts, group)) * (np.abs(results) + 1))


PRIMITIVES: dict[str, Primitive] = {
    "cumlogsumexp": _cumulative(np.logaddexp, _cumlogsumexp_error),
    "cummax": _cumulative(np.maximum),
    "cummin": _cumulative(np.minimum),
    "cumprod": _cumprod,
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
