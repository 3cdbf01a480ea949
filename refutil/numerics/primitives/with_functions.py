"""Sort, scatter and selection in windows, by any function: a region run on whole arrays."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from refutil import ops
from refutil.numerics import near_ties
from refutil.numerics.ensemble import Array, Runs, aligned, per_run
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives.indexing import OUTSIDE, scatter_places
from refutil.numerics.primitives.reductions import window_options


def _holds(node: LiveNode, *arrays: Array) -> Array:
    """The node's predicate. It gets no noise, so that all its answers agree with each other."""
    (found,) = node.call_rounded(False, node.definition.regions[0], [x[None] for x in arrays])
    return np.broadcast_to(found[0], arrays[0].shape)


def _sort_by(node: LiveNode, *operands: Runs) -> list[Runs]:
    """The comparator takes two elements of each operand in turn."""
    axis, comparator = node["dimension"] + 1, node.definition.regions[0]
    used = {x for each in comparator.nodes for x in each.operands}.union(comparator.results)
    pairs = zip(comparator.parameters[::2], comparator.parameters[1::2], strict=True)
    keys = [
        x[:1] if used.isdisjoint(pair) else near_ties.stretched(x)
        for x, pair in zip(operands, pairs, strict=True)
    ]
    lines = [np.moveaxis(each, axis, -1) for each in np.broadcast_arrays(*keys)]
    order = _order(node, lines)
    if not node["is_stable"]:
        backwards = _order(node, [each[..., ::-1] for each in lines])
        order = near_ties.either(order, order.shape[-1] - 1 - backwards)
    order = node.flips.note(np.moveaxis(order, -1, axis), *keys, of_indices=True)
    return [np.take_along_axis(each, order, axis) for each in operands]


def _order(node: LiveNode, lines: Sequence[Array]) -> Array:
    """Stable, along the last axis."""
    order = np.broadcast_to(np.arange(lines[0].shape[-1]), lines[0].shape).copy()
    for low, high in _merge_exchange(order.shape[-1]):
        first, second = order[..., low], order[..., high]
        pairs = [[np.take_along_axis(x, at, -1) for at in (first, second)] for x in lines]
        is_before = _holds(node, *(x for pair in pairs for x in pair))
        is_after = _holds(node, *(x for pair in pairs for x in pair[::-1]))
        swaps = np.where(is_before == is_after, second < first, is_after)
        order[..., low] = np.where(swaps, second, first)
        order[..., high] = np.where(swaps, first, second)
    return order


def _merge_exchange(size: int) -> Iterator[tuple[Array, Array]]:
    """The pairs of places that each stage of Batcher's sorting network compares."""
    bits = [1 << each for each in reversed(range((size - 1).bit_length()))]
    for bit in bits:
        for distance, side in (bit, 0), *((each - bit, bit) for each in bits if each > bit):
            (low,) = np.nonzero(np.arange(size - distance) & bit == side)
            yield low, low + distance


def _scatter_by(node: LiveNode, *operands: Runs) -> Sequence[Runs]:
    """The operands are some arrays, the indices, and the updates of each array.

    In each round, every place takes its next update.
    """
    count = len(operands) // 2
    results, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    places = scatter_places(node, results[0], indices, updates[0])
    rounds, shape = per_run(_earlier_updates, places), results[0].shape[1:]

    def spread(turn: int, at: Array, turns: Array, values: Array) -> Array:
        whole, chosen = np.zeros(shape, values.dtype), turns == turn
        whole.put(at[chosen], values[chosen])
        return whole

    for turn in range(rounds.max(initial=-1) + 1):
        placed = partial(per_run, partial(spread, turn), places, rounds)
        combined = node.call(node.definition.regions[0], [*results, *map(placed, updates)])
        is_updated = placed(places != OUTSIDE)
        results = tuple(
            np.where(*aligned(is_updated, *pair)) for pair in zip(combined, results, strict=True)
        )
    return results


def _earlier_updates(places: Array) -> Array:
    """How many go to the same place before each. It is -1 for one that is dropped."""
    order = np.argsort(places, axis=None, kind="stable")
    ranked, counts = places.take(order), np.empty(places.shape, np.int64)
    counts.put(order, np.arange(order.size) - np.searchsorted(ranked, ranked))
    return np.where(places == OUTSIDE, -1, counts)


def _choose_by(node: LiveNode, operand: Runs) -> Runs:
    """The flat index of each window's chosen element, or -1 if it has none."""
    window = ops.Window.over(operand.shape[1:], *window_options(node))
    choose = partial(ops.select_in_windows, select=partial(_holds, node), window=window)
    return node.flips.note(per_run(choose, near_ties.stretched(operand)), operand)


PRIMITIVES: dict[str, Primitive] = {
    "choose_by": _choose_by,
    "scatter_by": _scatter_by,
    "sort_by": _sort_by,
}
