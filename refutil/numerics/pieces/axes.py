"""The axes along which a node can be worked out a part at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import TypeAlias

from refutil.numerics.primitives import ELEMENTWISE
from refutil.numerics.program import Node, Value

Axes: TypeAlias = Sequence[int | None]
"""Some axis of each operand, or None for an operand that is needed whole."""
_Rule: TypeAlias = Callable[[Node, int], Axes | None]


def operand_axes(node: Node, axis: int) -> Axes | None:
    """Part of the results along `axis` needs only the same part of the operands along these.

    It is None where that is not so, as along the axis of a sort, or where no rule says.
    """
    if node.primitive in _RULES:
        return _RULES[node.primitive](node, axis)
    return _elementwise(node, axis) if node.primitive in ELEMENTWISE else None


def on_parts(node: Node, operands: Sequence[Value], results: Sequence[Value]) -> Node:
    """The same node for parts of its operands, with any shape among its attributes to match."""
    attributes = dict(node.attributes)
    if "shape" in attributes:
        attributes["shape"] = results[0].shape
    for name in attributes.keys() & ("limit_indices", "slice_sizes"):
        sizes = zip(attributes[name], node.operands[0].shape, operands[0].shape, strict=True)
        attributes[name] = tuple(part if old == whole else old for old, whole, part in sizes)
    return replace(node, operands=operands, results=results, attributes=attributes)


def _unless_broadcast(node: Node, axis: int, operands: Sequence[Value]) -> Axes:
    size = node.results[0].shape[axis]
    return [axis if each.shape and each.shape[axis] == size else None for each in operands]


def _elementwise(node: Node, axis: int) -> Axes:
    return _unless_broadcast(node, axis, node.operands)


def _first(node: Node, axis: int, is_untouched: bool = True) -> Axes | None:
    return [axis, *[None] * (len(node.operands) - 1)] if is_untouched else None


def _others(value: Value, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(value.shape)) if axis not in axes]


def _but_along(name: str) -> _Rule:
    """For a node that works along the axis, or axes, in its attribute `name`."""

    def rule(node: Node, axis: int) -> Axes | None:
        if (along := node.attributes.get(name)) is None:
            return None
        touched = along if isinstance(along, Sequence) else [along % len(node.results[0].shape)]
        return None if axis in touched else [axis] * len(node.operands)

    return rule


def _removing(name: str) -> _Rule:
    def rule(node: Node, axis: int) -> Axes:
        removed = node.attributes[name]
        removed = removed if isinstance(removed, Sequence) else [removed]
        return [_others(node.operands[0], removed)[axis]]

    return rule


def _broadcast(node: Node, axis: int) -> Axes:
    axes = list(node.attributes["broadcast_dimensions"])
    is_given = axis in axes and node.operands[0].shape[axes.index(axis)] > 1
    return [axes.index(axis) if is_given else None]


def _reshape(node: Node, axis: int) -> Axes | None:
    old, new = node.operands[0].shape, node.results[0].shape
    before = 1
    for source in node.attributes["dimensions"] or range(len(old)):
        if before == prod(new[:axis]) and old[source] == new[axis]:
            return [source]
        before *= old[source]
    return None


def _stack(node: Node, axis: int) -> Axes | None:
    new = node.attributes["axis"]
    return None if axis == new else [axis - (axis > new)] * len(node.operands)


def _same_size(node: Node, axis: int) -> Axes | None:
    old, new = node.operands[0].shape, node.results[0].shape
    return _first(node, axis, len(old) == len(new) and old[axis] == new[axis])


def _update_slice(node: Node, axis: int) -> Axes | None:
    whole, update, *starts = node.operands
    return [axis, axis, *[None] * len(starts)] if whole.shape[axis] == update.shape[axis] else None


def _pad(node: Node, axis: int) -> Axes | None:
    return _first(node, axis, not any(node.attributes["padding_config"][axis]))


def _windows(node: Node, axis: int) -> Axes | None:
    names = "window_dimensions", "window_strides", "base_dilation", "window_dilation"
    steps = [each[axis] for each in map(node.attributes.get, names) if each is not None]
    padding = node.attributes.get("padding")
    pads = padding is not None and not isinstance(padding, str) and any(padding[axis])
    return None if pads or max(steps) > 1 else _elementwise(node, axis)


def _fft(node: Node, axis: int) -> Axes | None:
    batch_axes = len(node.results[0].shape) - len(node.attributes["fft_lengths"])
    return _first(node, axis, axis < batch_axes)


def _dot(node: Node, axis: int) -> Axes:
    summed, batch = node.attributes["dimension_numbers"]
    left, right = (_others(node.operands[i], [*summed[i], *batch[i]]) for i in (0, 1))
    pairs = [*zip(*batch, strict=True), *((a, None) for a in left), *((None, a) for a in right)]
    return [*pairs[axis], *_unless_broadcast(node, axis, node.operands[2:])]


def _convolution(node: Node, axis: int) -> Axes | None:
    image, kernel, result = node.attributes["dimension_numbers"]
    bias = _unless_broadcast(node, axis, node.operands[2:])
    if node.attributes["batch_group_count"] > 1:
        return None
    if axis == result[0]:
        return [image[0], None, *bias]
    is_feature = axis == result[1] and node.attributes["feature_group_count"] == 1
    return [None, kernel[0], *bias] if is_feature else None


def _gather(node: Node, axis: int) -> Axes | None:
    window_axes, dropped, index_map, batched, index_batched = node.attributes["dimension_numbers"]
    table = node.operands[0]
    if axis in window_axes:
        source = _others(table, [*dropped, *batched])[list(window_axes).index(axis)]
        is_whole = node.attributes["slice_sizes"][source] == table.shape[source]
        return [source, None] if is_whole and source not in index_map else None
    source = _others(node.results[0], window_axes).index(axis)
    return [dict(zip(index_batched, batched, strict=True)).get(source), source]


def _scatter(node: Node, axis: int) -> Axes | None:
    window_axes, dropped, index_map, batched, index_batched = node.attributes["dimension_numbers"]
    target, _, updates = node.operands
    if axis in batched:
        source = index_batched[list(batched).index(axis)]
        return [axis, source, _others(updates, window_axes)[source]]
    if axis in dropped or axis in index_map:
        return None
    source = window_axes[_others(target, [*dropped, *batched]).index(axis)]
    return [axis, None, source] if updates.shape[source] == target.shape[axis] else None


def _for(names: str, rule: _Rule) -> dict[str, _Rule]:
    return dict.fromkeys(names.split(), rule)


_REDUCTIONS = "and max min or prod sum xor"

_RULES: dict[str, _Rule] = {
    **_for("either step_function", lambda node, axis: None),  # they see whole arrays
    **_for("bitcast_convert_type dynamic_slice slice tile", _same_size),
    **_for("cumlogsumexp cummax cummin cumprod cumsum split top_k", _but_along("axis")),
    **_for("concatenate sort", _but_along("dimension")),
    **_for("reduce_window_max reduce_window_min reduce_window_sum", _windows),
    **_for("scatter scatter-add scatter-max scatter-min scatter-mul scatter-sub", _scatter),
    **_for("argmax argmin", _removing("axes")),
    **{f"reduce_{name}": _removing("axes") for name in _REDUCTIONS.split()},
    "broadcast_in_dim": _broadcast,
    "conv_general_dilated": _convolution,
    "copy": lambda node, axis: _first(node, axis, len(node.operands) == 1),
    "dot_general": _dot,
    "dynamic_update_slice": _update_slice,
    "exact": _but_along("along"),
    "fft": _fft,
    "fill": lambda node, axis: [None] * len(node.operands),
    "gather": _gather,
    "pad": _pad,
    "reshape": _reshape,
    "rev": _but_along("dimensions"),
    "squeeze": _removing("dimensions"),
    "stack": _stack,
    "transpose": lambda node, axis: [node.attributes["permutation"][axis]],
    "unstack": _removing("axis"),
}
