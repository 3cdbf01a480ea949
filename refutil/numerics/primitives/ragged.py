"""Grouped matrix products, as one dot for each group."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from refutil.numerics.ensemble import Array, Runs, held, in_full
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives import products
from refutil.numerics.primitives.loops import merged
from refutil.numerics.primitives.shapes import past_runs
from refutil.numerics.program import Value

_MATMUL = ((1,), (0,)), ((), ())


def _ragged_dot(node: LiveNode, lhs: Runs, rhs: Runs, sizes: Runs) -> Runs:
    """The groups lie along the `ragged_axis` of `lhs`. After a near-tie, runs differ in them."""
    if node["ragged_axis"] in node["dimension_numbers"][1][0]:  # grouping a batch changes nothing
        return _dot(node, lhs, rhs, node["dimension_numbers"], node.shape)
    results: list[Runs] = []
    for distinct in np.unique(sizes, axis=0):
        taking = (sizes == distinct).reshape(len(sizes), -1).all(axis=1)
        taken = [_grouped(node, lhs, rhs, distinct)]
        results = merged(taking, taken, results) if results else taken
    return results[0]


def _grouped(node: LiveNode, lhs: Runs, rhs: Runs, sizes: Array) -> Runs:
    (lhs_summed, rhs_summed), (lhs_batch, rhs_batch) = node["dimension_numbers"]
    rows = _other_axes(lhs, lhs_batch, lhs_summed)
    columns = _other_axes(rhs, rhs_batch, rhs_summed, node["group_axes"])
    splits_rows = node["ragged_axis"] in rows
    members = _members(node, lhs.shape[1:], lhs_batch, rows if splits_rows else lhs_summed, sizes)
    left = _merged_axes(lhs, lhs_batch, rows, lhs_summed)
    right = _merged_axes(rhs, rhs_batch, node["group_axes"], rhs_summed, columns)
    shape = 1 if splits_rows else len(members), *left.shape[1:3], right.shape[-1]
    result = held(np.zeros((1, *shape)), node.dtype)  # what no group covers stays zero
    for group, batch in np.argwhere(members.any(axis=-1)):
        (chosen,) = members[group, batch].nonzero()
        if splits_rows:
            pair = left[:, batch].take(chosen, 1), right[:, batch, group]
        else:
            pair = left[:, batch].take(chosen, 2), right[:, batch, 0].take(chosen, 1)
        part = _dot(node, *pair, _MATMUL, (pair[0].shape[1], pair[1].shape[2]))
        if len(part) > len(result):
            result = in_full(result).copy()
        if splits_rows:
            result[:, 0, batch][:, chosen] = part
        else:
            result[:, group, batch] = part
    return result.reshape(len(result), *node.shape)


def _members(
    node: LiveNode, shape: Sequence[int], batch: Sequence[int], axes: Sequence[int], sizes: Array
) -> Array:
    """For each group and batch, marks the group's places along `axes`, taken as one.

    `sizes` is one list, or one for each place along the axes that come before the ragged one.
    """
    if (sizes < 0).any():
        raise ValueError(f"the ragged dot at {node.definition.source} has a negative group size")
    lengths = [shape[axis] for axis in (*batch, *axes)]
    ragged = [*batch, *axes].index(node["ragged_axis"])
    sizes = np.moveaxis(np.broadcast_to(sizes, (*lengths[:ragged], sizes.shape[-1])), -1, 0)
    sizes = sizes[..., *[None] * (len(lengths) - ragged)]
    ends, places = sizes.cumsum(axis=0), np.indices(lengths, sparse=True)[ragged]
    inside = np.broadcast_to((ends - sizes <= places) & (places < ends), (len(sizes), *lengths))
    return inside.reshape(len(sizes), prod(lengths[: len(batch)]), prod(lengths[len(batch) :]))


def _dot(node: LiveNode, lhs: Runs, rhs: Runs, numbers: object, shape: tuple[int, ...]) -> Runs:
    """A plain dot, with the node's types and algorithm."""
    pairs = zip(node.definition.operands, (lhs, rhs), strict=False)
    dot = replace(
        node.definition,
        primitive="dot_general",
        operands=[Value(runs.shape[1:], source.dtype) for source, runs in pairs],
        results=[Value(shape, node.dtype)],
        attributes={**node.definition.attributes, "dimension_numbers": numbers},
    )
    return np.asarray(products.PRIMITIVES["dot_general"](replace(node, definition=dot), lhs, rhs))


def _other_axes(runs: Runs, *used: Sequence[int]) -> list[int]:
    return [axis for axis in range(runs.ndim - 1) if not any(axis in each for each in used)]


def _merged_axes(runs: Runs, *sets: Sequence[int]) -> Runs:
    """Makes one axis of each set of axes."""
    moved = runs.transpose(0, *past_runs([axis for axes in sets for axis in axes]))
    return moved.reshape(len(runs), *(prod(runs.shape[1 + at] for at in axes) for axes in sets))


PRIMITIVES: dict[str, Primitive] = {"ragged_dot_general": _ragged_dot}
