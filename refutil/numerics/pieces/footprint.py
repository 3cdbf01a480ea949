"""How much memory each value of a region is expected to take."""

from collections.abc import Iterable
from math import prod

from literal import dtypes
from refutil.numerics.ensemble import RUNS
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.primitives import shapes
from refutil.numerics.program import Node, Region, Value

_EXACT = {*shapes.PRIMITIVES, "abs", "gather", "max", "min", "neg", "select_n"}


class Footprint:
    """A value has a row for every run once it, or anything before it, may have been rounded.

    `model` is None for the clean run alone.
    """

    def __init__(self, region: Region, model: ErrorModel | None) -> None:
        self.is_noisy = model is not None
        self._elements: dict[Value, int] = {}
        self._varying: set[Value] = set()

        def add(value: Value, rounds: bool, inherits: bool = False, is_view: bool = False) -> None:
            varies = inherits or (self.is_noisy and rounds and dtypes.is_inexact(value.dtype))
            size = {"b": 1, "c": 16}.get(value.dtype.kind, 8) * (RUNS if varies else 1)
            self._elements[value] = 0 if is_view else size
            if varies:
                self._varying.add(value)

        def add_constants(values: Iterable[Value]) -> None:
            for value in values:
                if value.data is not None and value not in self._elements:
                    add(value, bool(model and model.intermediates) and not value.is_literal)

        for value in region.parameters:
            add(value, True)
        for node in region.nodes:
            add_constants(node.operands)
            inherits = not self._varying.isdisjoint(node.operands)
            for value in node.results:
                add(value, not _is_exact(node), inherits, node.primitive == "broadcast_in_dim")
        add_constants(region.results)
        self._sizes = {x: size * prod(x.shape) for x, size in self._elements.items()}
        self.largest = max(self._sizes.values(), default=0)
        self.total = sum(self._sizes.values())

    def of_element(self, value: Value) -> int:
        """In bytes, like every size here. A broadcast takes none of its own."""
        return self._elements[value]

    def of(self, value: Value) -> int:
        return self._sizes[value]

    def of_all(self, values: Iterable[Value]) -> int:
        return sum(map(self.of, values))


def _is_exact(node: Node) -> bool:
    if node.primitive == "convert_element_type":
        return node.results[0].dtype.itemsize >= 2 * node.operands[0].dtype.itemsize
    return node.primitive in _EXACT
