"""Ops that move elements, or make them from nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from refutil import ops
from refutil.jax import near_ties
from refutil.jax.ensemble import Array, Runs, held, per_run
from refutil.jax.step import Rule, Step


def moving(function: Callable[..., Array]) -> Rule:
    """A rule from function(step, *arrays), which sees one run at a time and does not round."""
    return lambda step, *operands: per_run(partial(function, step), *operands)


def past_runs(axes: Sequence[int]) -> tuple[int, ...]:
    """An array's axes, as those of its Runs."""
    return tuple(int(axis) + 1 for axis in axes)


def _on_axes(function: Callable[..., Array], parameter: str) -> Rule:
    return lambda step, x: function(x, past_runs(step[parameter]))


def _transpose(step: Step, x: Runs) -> Runs:
    return x.transpose(0, *past_runs(step["permutation"]))


def _result_shape(step: Step) -> tuple[int, ...]:
    result: Any = step.equation.outvars[0]
    return tuple(result.aval.shape)


def _broadcast(step: Step, x: Runs) -> Runs:
    axes = past_runs(step["broadcast_dimensions"])
    return ops.broadcast_in_dim(x, (len(x), *step["shape"]), (0, *axes))


def _reshape(step: Step, x: Runs) -> Runs:
    if order := step["dimensions"]:
        x = x.transpose(0, *past_runs(order))
    return x.reshape(len(x), *_result_shape(step))


def _empty(step: Step) -> Runs:
    return np.zeros((1, *_result_shape(step)))


def _iota(step: Step) -> Runs:
    shape, axis = step["shape"], step["dimension"]
    line = held(np.arange(shape[axis]), step.dtype)[None]
    line = step.rounded_unless_exact(line)
    return ops.broadcast_in_dim(line, (len(line), *shape), (0, axis + 1))


def _update_slice(step: Step, x: Array, update: Array, *starts: Array) -> Array:
    result = x.copy()
    ops.clamped_slice(result, [int(start) for start in starts], update.shape)[...] = update
    return result


def _bitcast(step: Step, x: Runs) -> Runs:
    source, target = step.operand_dtype, step.dtype
    stored = np.ascontiguousarray(dtypes.round_to(near_ties.stretched(x), source))
    return stored.reshape(-1).view(target).reshape(len(x), *_result_shape(step))


def _split(step: Step, x: Runs) -> Sequence[Runs]:
    return np.split(x, np.cumsum(step["sizes"])[:-1], step["axis"] + 1)


def _unstack(step: Step, x: Runs) -> Sequence[Runs]:
    return np.unstack(x, axis=step["axis"] + 1)


def _unchanged(step: Step, *operands: Runs) -> Sequence[Runs]:
    return operands[: len(step.equation.outvars)]


_UNCHANGED = """copy dce_sink debug_callback debug_print device_put name optimization_barrier
    reshard sharding_constraint stop_gradient"""

RULES: dict[str, Rule] = {
    **dict.fromkeys(_UNCHANGED.split(), _unchanged),
    "bitcast_convert_type": _bitcast,
    "broadcast_in_dim": _broadcast,
    "concatenate": moving(lambda step, *xs: ops.concatenate(xs, step["dimension"])),
    "dynamic_slice": moving(
        lambda step, x, *starts: ops.clamped_slice(x, list(map(int, starts)), step["slice_sizes"])
    ),
    "dynamic_update_slice": moving(_update_slice),
    "empty": _empty,
    "empty2": _empty,
    "iota": _iota,
    "pad": moving(lambda step, x, value: ops.pad(x, value, step["padding_config"])),
    "reshape": _reshape,
    "rev": _on_axes(np.flip, "dimensions"),
    "slice": moving(
        lambda step, x: ops.strided_slice(
            x, step["start_indices"], step["limit_indices"], step["strides"]
        )
    ),
    "split": _split,
    "squeeze": _on_axes(np.squeeze, "dimensions"),
    "stack": moving(lambda step, *xs: np.stack(xs, step["axis"])),
    "tile": moving(lambda step, x: np.tile(x, step["reps"])),
    "transpose": _transpose,
    "unstack": _unstack,
}
