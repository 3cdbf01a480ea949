"""How much memory each value of a region is expected to take."""

from collections.abc import Iterable
from math import prod

from literal import dtypes
from refutil.numerics.ensemble import RUNS
from refutil.numerics.error_model import ErrorModel, unit_roundoff
from refutil.numerics.primitives import shapes
from refutil.numerics.program import Node, Region, Value

_EXACT = {*shapes.PRIMITIVES, "abs", "gather", "max", "min", "neg", "select_n"}


class Footprint:
    """A float has a row for every run once it may have been rounded. Others mostly have one.

    `model` is None for the clean run alone.
    """

    def __init__(self, region: Region, model: ErrorModel | None) -> None:
        self._model = model
        self._rounded = set(region.parameters)
        self._views = {n.results[0] for n in region.nodes if n.primitive == "broadcast_in_dim"}
        for node in region.nodes if model else ():
            if not _is_exact(node) or any(map(self._varies, node.operands)):
                self._rounded.update(node.results)

    def of_element(self, value: Value) -> int:
        """In bytes, like the two below. A broadcast takes none of its own."""
        size = 1 if dtypes.is_bool(value.dtype) else 16 if dtypes.is_complex(value.dtype) else 8
        return 0 if value in self._views else size * (RUNS if self._varies(value) else 1)

    def of(self, value: Value) -> int:
        return self.of_element(value) * prod(value.shape)

    def of_all(self, values: Iterable[Value]) -> int:
        return sum(map(self.of, values))

    def _varies(self, value: Value) -> bool:
        if self._model is None or not dtypes.is_inexact(value.dtype):
            return False
        if value.data is None:
            return value in self._rounded
        return not value.is_literal and self._model.unit(value.dtype) > unit_roundoff(value.dtype)


def _is_exact(node: Node) -> bool:
    if node.primitive == "convert_element_type":
        return node.results[0].dtype.itemsize >= 2 * node.operands[0].dtype.itemsize
    return node.primitive in _EXACT
