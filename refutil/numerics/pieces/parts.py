"""Parts of a program's values, and the nodes that compute one part from others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from refutil.numerics.pieces.axes import operand_axes
from refutil.numerics.program import Node, Region, Value
from refutil.numerics.rewriting import inlined, rewritten

Cut: TypeAlias = tuple[int | None, ...]
"""For each axis along which some result is cut, the axis of a value that is cut with it, if any."""


class Part(NamedTuple):
    value: Value
    cut: Cut

    def shape(self, counts: Sequence[int]) -> tuple[int, ...]:
        """Its shape, given how many indices are kept along each axis that is cut."""
        kept = dict(zip(self.cut, counts, strict=True))
        return tuple(kept.get(axis, size) for axis, size in enumerate(self.value.shape))


def operand_parts(node: Node, cut: Cut) -> list[Part] | None:
    """What is needed for such a part of the results. None if they cannot be cut so."""
    whole = [None] * len(node.operands)
    found = [whole if axis is None else operand_axes(node, axis) for axis in cut]
    if len(axes := [each for each in found if each is not None]) < len(cut):
        return None
    return [Part(x, tuple(each[i] for each in axes)) for i, x in enumerate(node.operands)]


def flattened(region: Region) -> Region:
    """The same function without calls or unused nodes, and with each iota a broadcast line."""
    return _pruned(inlined(rewritten(region, _simplified)))


def _simplified(node: Node) -> Iterator[Node]:
    if node.primitive == "composite":
        yield replace(node, primitive="call")
    elif node.primitive == "iota" and len(shape := node.results[0].shape) > 1:
        axis = node.attributes["dimension"]
        line = Value((shape[axis],), node.results[0].dtype)
        yield replace(node, results=[line], attributes={"shape": line.shape, "dimension": 0})
        attributes = {"shape": shape, "broadcast_dimensions": (axis,)}
        yield replace(node, primitive="broadcast_in_dim", operands=[line], attributes=attributes)
    else:
        yield node


def _pruned(region: Region) -> Region:
    needed = set(region.results)

    def kept() -> Iterable[Node]:
        for node in reversed(region.nodes):
            if not needed.isdisjoint(node.results):
                needed.update(node.operands)
                yield replace(node, regions=[*map(_pruned, node.regions)]) if node.regions else node

    return Region(region.parameters, list(kept())[::-1], region.results)
