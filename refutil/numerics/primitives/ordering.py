"""Ops that rank elements. The ranked values never jump, but their indices and payloads do."""

from collections.abc import Callable, Sequence

import numpy as np

from refutil.numerics import near_ties
from refutil.numerics.ensemble import MEMBERS, RUNS, Array, Runs
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives.discontinuous import total_order


def _index_of(extreme: Callable[..., Array]) -> Primitive:
    return lambda node, x: node.flips.note(
        extreme(near_ties.stretched(x), axis=node["axes"][0] + 1), x, of_indices=True
    )


def _top_k(node: LiveNode, operand: Runs) -> list[Runs]:
    axis = node["axis"] + 1

    def order(x: Runs) -> Runs:
        return np.argsort(~total_order(x), axis, kind="stable").take(range(node["k"]), axis)

    indices = node.flips.note(order(near_ties.stretched(operand)), operand, of_indices=True)
    return [np.take_along_axis(operand, order(operand), axis), indices]


def _sort(node: LiveNode, *operands: Runs) -> list[Runs]:
    axis, keys = node["dimension"] + 1, operands[: node["num_keys"]]
    results = [np.take_along_axis(operands[0], _order(keys, axis), axis)]
    if len(operands) > 1:
        stretched = list(map(near_ties.stretched, keys))
        order = _order(stretched, axis)
        if node.get("open_ranks"):
            order = _with_ties_rotated(node, order, stretched, axis)
        elif not node["is_stable"]:
            backwards = _order([np.flip(key, axis) for key in stretched], axis)
            order = near_ties.either(order, order.shape[axis] - 1 - backwards)
        order = node.flips.note(order, *keys, of_indices=True)
        results += [np.take_along_axis(each, order, axis) for each in operands[1:]]
    return results


def _with_ties_rotated(node: LiveNode, order: Runs, keys: Sequence[Runs], axis: int) -> Runs:
    """Each run turns every group of equal keys one step further, so each member has every place.

    This suits a payload of indices, where a result that repeats one is found out. `open_ranks` is
    the span of the places that matter.
    """
    ranked = [np.moveaxis(np.take_along_axis(key, order, axis), axis, -1) for key in keys]
    pairs = ((each[..., 1:], each[..., :-1]) for each in ranked)
    ties = np.all([(a == b) | ((a != a) & (b != b)) for a, b in pairs], axis=0)
    if not (node.is_noisy and ties.any()):
        return order
    size, edge = order.shape[axis], np.zeros_like(ties[..., :1])
    places = np.arange(size)
    starts = np.maximum.accumulate(np.where(np.concatenate([edge, ties], -1), 0, places), -1)
    stops = np.where(np.concatenate([ties, edge], -1), size, places + 1)
    sizes = np.minimum.accumulate(stops[..., ::-1], -1)[..., ::-1] - starts
    # In a larger group, the runs cannot show every member.
    node.flips.of_noise |= bool((sizes[..., slice(*node["open_ranks"])] > RUNS).any())
    steps = np.arange(RUNS).reshape(RUNS, *[1] * (order.ndim - 1))
    steps = np.where(sizes > RUNS, steps * (sizes - 1) // MEMBERS, steps)
    turned = np.moveaxis(starts + (places - starts + steps) % sizes, -1, axis)
    return np.take_along_axis(order, turned, axis)


def _order(keys: Sequence[Runs], axis: int) -> Runs:
    """Stable, with NaN last and the two zeros equal."""
    parts = [
        part for key in keys for part in ((key.real, key.imag) if np.iscomplexobj(key) else (key,))
    ]
    return np.asarray(np.lexsort(np.broadcast_arrays(*parts)[::-1], axis))


PRIMITIVES: dict[str, Primitive] = {
    "argmax": _index_of(np.argmax),
    "argmin": _index_of(np.argmin),
    "sort": _sort,
    "top_k": _top_k,
}
