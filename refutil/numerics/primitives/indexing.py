"""Gather and scatter. Both first work out the flat place of every element that moves."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from refutil import ops
from refutil.numerics import near_ties
from refutil.numerics.ensemble import Array, Runs, held, per_run
from refutil.numerics.error_model import format_unit, unit_roundoff
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.pieces.decisions import anywhere
from refutil.numerics.primitives.reductions import window_options
from refutil.numerics.summation import Sum

OUTSIDE = -1


def _places(node: LiveNode, indices: Array, shape: Sequence[int], sizes: Sequence[int]) -> Array:
    """Where each element of a gather's result, or of a scatter's updates, lies in the operand.

    A window that does not fit is moved if the node says to `clip`. Or else it is dropped, but for
    the elements that do fit if the node `splits_windows`.
    """
    clip, splits = node["clip"], node.get("splits_windows")
    window_axes, dropped, index_map, batched, index_batched = node["dimension_numbers"]
    batch_shape = indices.shape[:-1]
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    kept = [axis for axis in range(len(shape)) if axis not in (*dropped, *batched)]
    grids = dict(zip(kept, np.indices([sizes[axis] for axis in kept], sparse=True), strict=True))
    across = (..., *[None] * len(kept))
    first, inside = np.zeros(batch_shape, np.int64), np.ones(batch_shape, bool)[across]
    for position, axis in enumerate(index_map):
        start = np.asarray(np.minimum(indices[..., position], shape[axis]), np.int64)
        if clip:
            start = np.clip(start, 0, shape[axis] - sizes[axis])
        elif splits:
            own = start[across] + grids.get(axis, 0)
            inside = inside & (own >= 0) & (own < shape[axis])
        else:
            inside = inside & ((start >= 0) & (start <= shape[axis] - sizes[axis]))[across]
        first += start * strides[axis]
    for axis, index_axis in zip(batched, index_batched, strict=True):
        first += np.indices(batch_shape, sparse=True)[index_axis] * strides[axis]
    offsets = sum((grid * strides[axis] for axis, grid in grids.items()), 0)
    places = np.where(inside, first[across] + offsets, OUTSIDE)
    return np.moveaxis(places, range(len(batch_shape), places.ndim), window_axes)


def _gather(node: LiveNode, operand: Runs, indices: Runs) -> Runs:
    clip = node["clip"]
    fill = held(np.asarray(0 if clip else node["fill_value"], node.dtype), node.dtype)
    places = per_run(lambda x: _places(node, x, operand.shape[1:], node["slice_sizes"]), indices)
    return per_run(lambda x, at: np.where(at == OUTSIDE, fill, x.take(at)), operand, places)


def scatter_places(node: LiveNode, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    shape, numbers = operand.shape[1:], node["dimension_numbers"]
    window_axes, dropped, _, batched, _ = numbers
    window = iter(updates.shape[1 + axis] for axis in window_axes)
    sizes = [1 if axis in (*dropped, *batched) else next(window) for axis in range(len(shape))]
    return per_run(lambda each: _places(node, each, shape, sizes), indices)


def _combined(function: np.ufunc, operand: Array, places: Array, updates: Array) -> Array:
    result, inside = operand.flatten(), places != OUTSIDE
    function.at(result, places[inside], updates[inside])
    return result.reshape(operand.shape)


def _scatter(node: LiveNode, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    """Of two updates to one place, XLA may keep either."""

    def assigned(order: int, x: Array, places: Array, values: Array) -> Array:
        result, inside = x.copy(), places != OUTSIDE
        result.put(places[inside][::order].copy(), values[inside][::order].copy())
        return result

    places = scatter_places(node, operand, indices, updates)
    last, first = (per_run(partial(assigned, way), operand, places, updates) for way in (1, -1))
    result = near_ties.either(last, first)
    return result if result is last else node.flips.note(result, of_indices=True)


def _scatter_extreme(function: np.ufunc) -> Primitive:
    return lambda node, operand, indices, updates: per_run(
        partial(_combined, function),
        operand,
        scatter_places(node, operand, indices, updates),
        updates,
    )


def _scatter_multiply(node: LiveNode, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    places = scatter_places(node, operand, indices, updates)
    result = per_run(partial(_combined, np.multiply), operand, places, updates)
    if not node.rounds:
        return result
    count = _combined(np.add, np.zeros(operand.shape[1:]), places[0], np.ones(places.shape[1:]))
    return node.rounded(result, node.unit * np.sqrt(count) * np.abs(result[0]))


def _scatter_add(node: LiveNode, operand: Runs, indices: Runs, updates: Runs) -> Runs:
    return _added(node, operand, scatter_places(node, operand, indices, updates), updates)


def _added(node: LiveNode, operand: Runs, places: Runs, updates: Runs) -> Runs:
    """The sums build up in the result itself, so in its type, however narrow."""
    result = per_run(partial(_combined, np.add), operand, places, updates)
    if not node.rounds:
        return result

    def total(terms: Array) -> Array:
        own, added = np.split(terms, [operand[0].size])
        return _combined(np.add, own.reshape(operand.shape[1:]), places[0].ravel(), added)

    terms = np.concatenate([operand[0].ravel(), updates[0].ravel()])
    additions = np.maximum(total((terms != 0).astype(np.float64)) - 1, 0)
    most = 0  # as a power of two, on which all the pieces can agree
    while anywhere("more additions", (additions > most).any):
        most = max(2 * most, 1)
    if not most:
        return result
    sums = Sum(total, [terms], result[0], additions, most=most)
    unit = max(unit_roundoff(node.dtype), format_unit(node.model.accumulate))
    # Updates come in an order of the user's making, so the worst is assumed where it is cheap.
    error = sums.error(unit, sums.worst_partials() if unit < 2.0**-20 else 0.0)
    return node.rounded_unless_exact(result, error)


def _chosen_in_windows(node: LiveNode, operand: Runs) -> Runs:
    window = ops.Window.over(operand.shape[1:], *window_options(node))
    select = np.greater_equal if node["select"] == "ge" else np.less_equal
    chosen = per_run(
        lambda x: ops.select_in_windows(x, select, window), near_ties.stretched(operand)
    )
    return node.flips.note(chosen, operand)


def _select_and_scatter_add(node: LiveNode, source: Runs, operand: Runs) -> Runs:
    return _added(node, np.zeros_like(operand[:1]), _chosen_in_windows(node, operand), source)


def _select_and_gather_add(node: LiveNode, tangents: Runs, operand: Runs) -> Runs:
    chosen = _chosen_in_windows(node, operand)
    return per_run(lambda x, at: np.where(at == OUTSIDE, 0, x.take(at)), tangents, chosen)


PRIMITIVES: dict[str, Primitive] = {
    "gather": _gather,
    "scatter": _scatter,
    "scatter-add": _scatter_add,
    "scatter-max": _scatter_extreme(np.maximum),
    "scatter-min": _scatter_extreme(np.minimum),
    "scatter-mul": _scatter_multiply,
    "scatter-sub": lambda node, x, indices, updates: _scatter_add(node, x, indices, -updates),
    "select_and_gather_add": _select_and_gather_add,
    "select_and_scatter_add": _select_and_scatter_add,
}
