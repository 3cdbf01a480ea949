"""Writes the plain nodes that stand for one node of a program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from refutil.numerics.program import Node, Value


@dataclass(frozen=True)
class Builder:
    """Adds to `nodes`. The new ones have the source line and the origin of `node`."""

    nodes: list[Node]
    node: Node

    def add(
        self, primitive: str, operands: Sequence[Value], shape: Sequence[int], **attributes: Any
    ) -> Value:
        """The result, which has the first operand's type."""
        result = Value(tuple(shape), operands[0].dtype)
        source, origin = self.node.source, self.node.origin
        self.nodes.append(Node(primitive, operands, [result], attributes, (), source, origin))
        return result

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        return self.add("reshape", [value], shape, dimensions=None, new_sizes=tuple(shape))

    def part(self, value: Value, axis: int, index: int, count: int) -> Value:
        """One of `count` equal parts along `axis`."""
        size = value.shape[axis] // count
        starts = _with_size((0,) * len(value.shape), axis, index * size)
        limits = _with_size(value.shape, axis, (index + 1) * size)
        shape = _with_size(value.shape, axis, size)
        return self.add(
            "slice", [value], shape, start_indices=starts, limit_indices=limits, strides=None
        )

    def concatenate(self, values: Sequence[Value], axis: int) -> Value:
        if len(values) == 1:
            return values[0]
        shape = _with_size(values[0].shape, axis, sum(each.shape[axis] for each in values))
        return self.add("concatenate", values, shape, dimension=axis)

    def stack(self, values: Sequence[Value], axis: int) -> Value:
        shape = values[0].shape
        return self.add("stack", values, (*shape[:axis], len(values), *shape[axis:]), axis=axis)

    def reduce(self, primitive: str, value: Value, axes: Sequence[int]) -> Value:
        shape = [size for axis, size in enumerate(value.shape) if axis not in axes]
        return self.add(primitive, [value], shape, axes=tuple(axes))


def _with_size(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])
