"""Reductions whose combining function is a region, run on whole arrays."""

from collections.abc import Sequence
from math import prod

import numpy as np

from refutil import ops
from refutil.numerics.ensemble import Runs, aligned, per_run
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives.reductions import window_options
from refutil.numerics.primitives.shapes import past_runs


def _reduce(node: LiveNode, *operands: Runs) -> Sequence[Runs]:
    arrays, inits = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    axes = sorted(past_runs(node["dimensions"]))
    moved = [np.moveaxis(each, axes, range(-len(axes), 0)) for each in arrays]
    return _fold(node, [_merge_last(each, len(axes)) for each in moved], inits)


def _reduce_window(node: LiveNode, *operands: Runs) -> Sequence[Runs]:
    arrays, inits = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    window = ops.Window.over(arrays[0].shape[1:], *window_options(node))
    views = [per_run(window.view, *pair) for pair in zip(arrays, inits, strict=True)]
    return _fold(node, [_merge_last(view, len(window.shape)) for view in views], inits)


def _merge_last(runs: Runs, count: int) -> Runs:
    kept = runs.ndim - count
    return runs.reshape(*runs.shape[:kept], prod(runs.shape[kept:]))


def _fold(node: LiveNode, arrays: Sequence[Runs], inits: Sequence[Runs]) -> Sequence[Runs]:
    """Removes the last axis, a group of terms at a time. As in XLA, `inits` must be identities."""
    group = node.model.reduce_terms
    while (length := arrays[0].shape[-1]) > group:
        config = [(0, 0, 0)] * (arrays[0].ndim - 2) + [(0, -length % group, 0)]
        padded = [
            per_run(lambda x, init, config=config: ops.pad(x, init, config), *pair)
            for pair in zip(arrays, inits, strict=True)
        ]
        split = (-(-length // group), group)
        arrays = _fold(node, [each.reshape(each.shape[:-1] + split) for each in padded], inits)
    shape = arrays[0].shape[1:-1]

    def filled(runs: Runs) -> Runs:
        return np.broadcast_to(aligned(runs, np.empty((0, *shape)))[0], (len(runs), *shape))

    results = list(map(filled, inits))
    for position in range(length):
        items = [each[..., position] for each in arrays]
        results = list(map(filled, node.call(node.definition.regions[0], [*results, *items])))
    return results


PRIMITIVES: dict[str, Primitive] = {"reduce": _reduce, "reduce_window": _reduce_window}
