"""Reductions whose combining function is a jaxpr of the user's, run on whole arrays."""

from collections.abc import Sequence
from math import prod

import numpy as np

from refutil import ops
from refutil.jax.ensemble import Runs, aligned, per_run
from refutil.jax.rules.reductions import REDUCE_RUN, window_options
from refutil.jax.rules.shapes import past_runs
from refutil.jax.step import Rule, Step


def _reduce(step: Step, *operands: Runs) -> Sequence[Runs]:
    arrays, inits = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    axes = sorted(past_runs(step["dimensions"]))
    moved = [np.moveaxis(each, axes, range(-len(axes), 0)) for each in arrays]
    return _fold(step, [_merge_last(each, len(axes)) for each in moved], inits)


def _reduce_window(step: Step, *operands: Runs) -> Sequence[Runs]:
    arrays, inits = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    window = ops.Window.over(arrays[0].shape[1:], *window_options(step))
    views = [per_run(window.view, *pair) for pair in zip(arrays, inits, strict=True)]
    return _fold(step, [_merge_last(view, len(window.shape)) for view in views], inits)


def _merge_last(runs: Runs, count: int) -> Runs:
    kept = runs.ndim - count
    return runs.reshape(*runs.shape[:kept], prod(runs.shape[kept:]))


def _fold(step: Step, arrays: Sequence[Runs], inits: Sequence[Runs]) -> Sequence[Runs]:
    """Removes the last axis, a run at a time. As in XLA, `inits` must be identities."""
    while (length := arrays[0].shape[-1]) > REDUCE_RUN:
        config = [(0, 0, 0)] * (arrays[0].ndim - 2) + [(0, -length % REDUCE_RUN, 0)]
        padded = [
            per_run(lambda x, init, config=config: ops.pad(x, init, config), *pair)
            for pair in zip(arrays, inits, strict=True)
        ]
        split = (-(-length // REDUCE_RUN), REDUCE_RUN)
        arrays = _fold(step, [each.reshape(each.shape[:-1] + split) for each in padded], inits)
    shape = arrays[0].shape[1:-1]

    def filled(runs: Runs) -> Runs:
        return np.broadcast_to(aligned(runs, np.empty((0, *shape)))[0], (len(runs), *shape))

    results = list(map(filled, inits))
    for position in range(length):
        items = [each[..., position] for each in arrays]
        results = list(map(filled, step.call(step["jaxpr"], [*results, *items])))
    return results


RULES: dict[str, Rule] = {"reduce": _reduce, "reduce_window": _reduce_window}
