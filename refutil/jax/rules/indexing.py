"""Gather and scatter. Both first work out the flat place of every element that moves."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from refutil import ops
from refutil.jax import near_ties
from refutil.jax.ensemble import Array, Runs, held, per_run
from refutil.jax.error_model import format_unit, unit_roundoff
from refutil.jax.rules.reductions import window_options
from refutil.jax.step import Rule, Step
from refutil.jax.summation import Sum

_OUTSIDE = -1


def _places(
    indices: Array, shape: Sequence[int], sizes: Sequence[int], numbers: Any, clip: bool
) -> Array:
    """Where each element of a gather's result, or of a scatter's updates, lies in the operand."""
    window_axes, dropped, index_map, batched, index_batched = numbers
    batch_shape = indices.shape[:-1]
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    first, inside = np.zeros(batch_shape, np.int64), np.ones(batch_shape, bool)
    for position, axis in enumerate(index_map):
        start = np.clip(indices[..., position], 0, shape[axis] - sizes[axis])
        inside &= clip | (start == indices[..., position])
        first += start.astype(np.int64) * strides[axis]
    for axis, index_axis in zip(batched, index_batched, strict=True):
        first += np.indices(batch_shape, sparse=True)[index_axis] * strides[axis]
    kept = [axis for axis in range(len(shape)) if axis not in (*dropped, *batched)]
    grids = np.indices([sizes[axis] for axis in kept], sparse=True)
    offsets = sum((grid * strides[axis] for grid, axis in zip(grids, kept, strict=True)), 0)
    across = (..., *[None] * len(kept))
    places = np.where(inside[across], first[across] + offsets, _OUTSIDE)
    return np.moveaxis(places, range(len(batch_shape), places.ndim), window_axes)


def _gather(step: Step, operand: Runs, indices: Runs) -> Runs:
    clip = step["mode"] != GatherScatterMode.FILL_OR_DROP
    fill = held(np.asarray(0 if clip else step["fill_value"], step.dtype), step.dtype)
    shape, sizes, numbers = operand.shape[1:], step["slice_sizes"], step["dimension_numbers"]
    places = per_run(lambda each: _places(each, shape, sizes, numbers, clip), indices)
    return per_run(lambda x, at: np.where(at == _OUTSIDE, fill, x.take(at)), operand, places)


def _scatter_places(step: Step, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    shape, numbers = operand.shape[1:], step["dimension_numbers"]
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window = iter(updates.shape[1 + axis] for axis in numbers.update_window_dims)
    sizes = [1 if axis in single else next(window) for axis in range(len(shape))]
    clip = step["mode"] == GatherScatterMode.CLIP
    return per_run(lambda each: _places(each, shape, sizes, numbers, clip), indices)


def _combined(function: np.ufunc, operand: Array, places: Array, updates: Array) -> Array:
    result, inside = operand.flatten(), places != _OUTSIDE
    function.at(result, places[inside], updates[inside])
    return result.reshape(operand.shape)


def _scatter(step: Step, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    """Of two updates to one place, XLA may keep either."""

    def assigned(order: int, x: Array, places: Array, values: Array) -> Array:
        result, inside = x.copy(), places != _OUTSIDE
        result.put(places[inside][::order].copy(), values[inside][::order].copy())
        return result

    places = _scatter_places(step, operand, indices, updates)
    last, first = (per_run(partial(assigned, way), operand, places, updates) for way in (1, -1))
    result = near_ties.either(last, first)
    return result if result is last else step.flips.note(result, of_indices=True)


def _scatter_extreme(function: np.ufunc) -> Rule:
    return lambda step, operand, indices, updates: per_run(
        partial(_combined, function),
        operand,
        _scatter_places(step, operand, indices, updates),
        updates,
    )


def _scatter_multiply(step: Step, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    places = _scatter_places(step, operand, indices, updates)
    result = per_run(partial(_combined, np.multiply), operand, places, updates)
    if not step.rounds:
        return result
    count = _combined(np.add, np.zeros(operand.shape[1:]), places[0], np.ones(places.shape[1:]))
    return step.rounded(result, step.unit * np.sqrt(count) * np.abs(result[0]))


def _scatter_add(step: Step, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    return _added(step, operand, _scatter_places(step, operand, indices, updates), updates)


def _added(step: Step, operand: Runs, places: Runs, updates: Runs) -> Runs:
    """The sums build up in the result itself, so in its type, however narrow."""
    result = per_run(partial(_combined, np.add), operand, places, updates)
    if not step.rounds:
        return result

    def total(terms: Array) -> Array:
        own, added = np.split(terms, [operand[0].size])
        return _combined(np.add, own.reshape(operand.shape[1:]), places[0].ravel(), added)

    terms = np.concatenate([operand[0].ravel(), updates[0].ravel()])
    additions = np.maximum(total((terms != 0).astype(np.float64)) - 1, 0)
    if not additions.any():
        return result
    sums = Sum(total, [terms], result[0], additions)
    unit = max(unit_roundoff(step.dtype), format_unit(step.model.accumulate))
    # Updates come in an order of the user's making, so the worst is assumed where it is cheap.
    error = sums.error(unit, sums.worst_partials() if unit < 2.0**-20 else 0.0)
    return step.rounded_unless_exact(result, error)


def _chosen_in_windows(step: Step, operand: Runs) -> Runs:
    window = ops.Window.over(operand.shape[1:], *window_options(step))
    select = np.greater_equal if step["select_prim"].name == "ge" else np.less_equal
    chosen = per_run(
        lambda x: ops.select_in_windows(x, select, window), near_ties.stretched(operand)
    )
    return step.flips.note(chosen, operand)


def _select_and_scatter_add(step: Step, source: Runs, operand: Runs) -> Runs:
    return _added(step, np.zeros_like(operand[:1]), _chosen_in_windows(step, operand), source)


def _select_and_gather_add(step: Step, tangents: Runs, operand: Runs) -> Runs:
    chosen = _chosen_in_windows(step, operand)
    return per_run(lambda x, at: np.where(at == _OUTSIDE, 0, x.take(at)), tangents, chosen)


RULES: dict[str, Rule] = {
    "gather": _gather,
    "scatter": _scatter,
    "scatter-add": _scatter_add,
    "scatter-max": _scatter_extreme(np.maximum),
    "scatter-min": _scatter_extreme(np.minimum),
    "scatter-mul": _scatter_multiply,
    "scatter-sub": lambda step, x, indices, updates: _scatter_add(step, x, indices, -updates),
    "select_and_gather_add": _select_and_gather_add,
    "select_and_scatter_add": _select_and_scatter_add,
}
