"""Ops that rank elements. The ranked values never jump, but their indices and payloads do."""

from collections.abc import Callable, Sequence

import numpy as np

from refutil.jax import near_ties
from refutil.jax.ensemble import Array, Runs
from refutil.jax.rules.jumps import total_order
from refutil.jax.step import Rule, Step


def _index_of(extreme: Callable[..., Array]) -> Rule:
    return lambda step, x: step.flips.note(
        extreme(near_ties.stretched(x), axis=step["axes"][0] + 1), x, of_indices=True
    )


def _top_k(step: Step, operand: Runs) -> list[Runs]:
    axis = step["axis"] + 1

    def order(x: Runs) -> Runs:
        return np.argsort(~total_order(x), axis, kind="stable").take(range(step["k"]), axis)

    indices = step.flips.note(order(near_ties.stretched(operand)), operand, of_indices=True)
    return [np.take_along_axis(operand, order(operand), axis), indices]


def _sort(step: Step, *operands: Runs) -> list[Runs]:
    axis, keys = step["dimension"] + 1, operands[: step["num_keys"]]
    results = [np.take_along_axis(operands[0], _order(keys, axis), axis)]
    if len(operands) > 1:
        stretched = list(map(near_ties.stretched, keys))
        order = _order(stretched, axis)
        if not step["is_stable"]:
            backwards = _order([np.flip(key, axis) for key in stretched], axis)
            order = near_ties.either(order, order.shape[axis] - 1 - backwards)
        order = step.flips.note(order, *keys, of_indices=True)
        results += [np.take_along_axis(each, order, axis) for each in operands[1:]]
    return results


def _order(keys: Sequence[Runs], axis: int) -> Runs:
    """Stable, with NaN last and the two zeros equal."""
    parts = [
        part for key in keys for part in ((key.real, key.imag) if np.iscomplexobj(key) else (key,))
    ]
    return np.asarray(np.lexsort(np.broadcast_arrays(*parts)[::-1], axis))


RULES: dict[str, Rule] = {
    "argmax": _index_of(np.argmax),
    "argmin": _index_of(np.argmin),
    "sort": _sort,
    "top_k": _top_k,
}
