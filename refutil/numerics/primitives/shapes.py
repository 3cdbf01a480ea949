"""Ops that move elements, or make them from nothing."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from literal import dtypes
from refutil import ops
from refutil.numerics import near_ties
from refutil.numerics.ensemble import Array, Runs, held, per_run
from refutil.numerics.live_node import LiveNode, Primitive


def moving(function: Callable[..., Array]) -> Primitive:
    """A primitive from function(node, *arrays), which sees one run at a time and does not round."""
    return lambda node, *operands: per_run(partial(function, node), *operands)


def past_runs(axes: Sequence[int]) -> tuple[int, ...]:
    """An array's axes, as those of its Runs."""
    return tuple(int(axis) + 1 for axis in axes)


def _on_axes(function: Callable[..., Array], parameter: str) -> Primitive:
    return lambda node, x: function(x, past_runs(node[parameter]))


def _transpose(node: LiveNode, x: Runs) -> Runs:
    return x.transpose(0, *past_runs(node["permutation"]))


def _broadcast(node: LiveNode, x: Runs) -> Runs:
    axes = past_runs(node["broadcast_dimensions"])
    return ops.broadcast_in_dim(x, (len(x), *node["shape"]), (0, *axes))


def _reshape(node: LiveNode, x: Runs) -> Runs:
    if order := node["dimensions"]:
        x = x.transpose(0, *past_runs(order))
    return x.reshape(len(x), *node.shape)


def _iota(node: LiveNode) -> Runs:
    shape, axis = node["shape"], node["dimension"]
    line = held(np.arange(shape[axis]), node.dtype)[None]
    line = node.rounded_unless_exact(line)
    return ops.broadcast_in_dim(line, (len(line), *shape), (0, axis + 1))


def _update_slice(node: LiveNode, x: Array, update: Array, *starts: Array) -> Array:
    result = x.copy()
    ops.clamped_slice(result, [int(start) for start in starts], update.shape)[...] = update
    return result


def _bitcast(node: LiveNode, x: Runs) -> Runs:
    """The first of several elements has the lowest bits. Types of one width keep any shape."""
    source, target = node.operand_dtype, node.dtype
    widths = dtypes.bit_width(source), dtypes.bit_width(target)
    stored = np.ascontiguousarray(dtypes.round_to(near_ties.stretched(x), source)).reshape(-1)
    if min(widths) < 8:
        octets = stored.view(np.uint8).reshape(stored.size, source.itemsize)
        bits = np.unpackbits(octets, axis=1, count=widths[0], bitorder="little")
        stored = np.packbits(bits.reshape(-1, widths[1]), axis=1, bitorder="little").reshape(-1)
    return stored.view(target).reshape(x.shape if widths[0] == widths[1] else (len(x), *node.shape))


def _split(node: LiveNode, x: Runs) -> Sequence[Runs]:
    return np.split(x, np.cumsum(node["sizes"])[:-1], node["axis"] + 1)


def _unstack(node: LiveNode, x: Runs) -> Sequence[Runs]:
    return np.unstack(x, axis=node["axis"] + 1)


PRIMITIVES: dict[str, Primitive] = {
    "bitcast_convert_type": _bitcast,
    "broadcast_in_dim": _broadcast,
    "concatenate": moving(lambda node, *xs: ops.concatenate(xs, node["dimension"])),
    "copy": lambda node, *operands: operands[: len(node.definition.results)],
    "dynamic_slice": moving(
        lambda node, x, *starts: ops.clamped_slice(x, list(map(int, starts)), node["slice_sizes"])
    ),
    "dynamic_update_slice": moving(_update_slice),
    "exact": moving(lambda node, *xs: node["function"](*xs)),
    "fill": lambda node: np.full((1, *node.shape), node.get("value", 0)),
    "iota": _iota,
    "pad": moving(lambda node, x, value: ops.pad(x, value, node["padding_config"])),
    "reshape": _reshape,
    "rev": _on_axes(np.flip, "dimensions"),
    "slice": moving(
        lambda node, x: ops.strided_slice(
            x, node["start_indices"], node["limit_indices"], node["strides"]
        )
    ),
    "split": _split,
    "squeeze": _on_axes(np.squeeze, "dimensions"),
    "stack": moving(lambda node, *xs: np.stack(xs, node["axis"])),
    "tile": moving(lambda node, x: np.tile(x, node["reps"])),
    "transpose": _transpose,
    "unstack": _unstack,
}
