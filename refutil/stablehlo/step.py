"""What the rule for an op works with, as it writes that op in the program form of `numerics`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from literal import dtypes
from literal.dtypes import DType
from refutil.errors import NotApplicableError
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.primitives import PRIMITIVES, is_elementwise
from refutil.numerics.program import Node, Program, Region, Value
from refutil.stablehlo.module import Block, Op, Variable

BOOL = np.dtype(bool)

# A rule takes a Step and the operands' arrays, and returns the array of each result.
Rule: TypeAlias = Callable[..., Value | Sequence[Value]]
# Gives the value of each unspecified element, from its type.
Filler: TypeAlias = Callable[[DType], Any]

_MOST_FOLDED = 4096  # elements
_DEEPEST_FOLD = 8


class Scope(Protocol):
    """The region that is being written."""

    nodes: list[Node]
    makers: dict[Value, Node]
    aliases: dict[Value, Value]  # a parameter that always has the value of one further out
    filler: Filler | None

    def region(self, block: Block, captured: Sequence[Variable]) -> Region: ...
    def passed(self, captured: Sequence[Variable]) -> list[Value]: ...
    def called(self, function: str, op: Op, operands: Sequence[Value]) -> list[Value]: ...


@dataclass(frozen=True)
class Step:
    """One op. `results` have the shapes and types to give, and `step[name]` is an attribute."""

    scope: Scope = field(repr=False)
    op: Op
    results: Sequence[Value]

    def __getitem__(self, name: str) -> Any:
        return self.op[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.op.get(name, default)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.results[0].shape

    @property
    def dtype(self) -> DType:
        return self.results[0].dtype

    def several(
        self,
        primitive: str,
        operands: Sequence[Value],
        like: Sequence[Value],
        regions: Sequence[Region] = (),
        **attributes: Any,
    ) -> list[Value]:
        """Adds a node, whose results have the shapes and types of `like`."""
        results = [Value(each.shape, each.dtype) for each in like]
        # Each node of an op has an origin of its own, or they would share their rounding errors.
        node = Node(primitive, operands, results, attributes, regions, self.op.source)
        self.scope.nodes.append(node)
        self.scope.makers.update(dict.fromkeys(results, node))
        return results

    def node(
        self, primitive: str, operands: Sequence[Value], sizes: Sequence[int], **attributes: Any
    ) -> Value:
        """Adds a node with one result, of shape `sizes` and the first operand's type."""
        like = Value(tuple(sizes), operands[0].dtype)
        return self.several(primitive, operands, [like], **attributes)[0]

    def result(self, primitive: str, *operands: Value, **attributes: Any) -> Value:
        """Adds the node that gives the op's result."""
        return self.several(primitive, operands, self.results, **attributes)[0]

    def each(
        self, primitive: str, *operands: Value, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        """Adds an elementwise node, whose result has the last operand's type by default.

        StableHLO spells out each broadcast. The error model tells a number or a row's scale by its
        shape, so the node takes its operands as they were before that.
        """
        compact = list(map(self._unexpanded, operands))
        shape = np.broadcast_shapes(*(each.shape for each in compact))
        like = Value(shape, operands[-1].dtype if dtype is None else np.dtype(dtype))
        (made,) = self.several(primitive, compact, [like], **attributes)
        return self.expanded(made, np.broadcast_shapes(*(each.shape for each in operands)))

    def test(self, primitive: str, *operands: Value, **attributes: Any) -> Value:
        return self.each(primitive, *operands, dtype=BOOL, **attributes)

    def converted(self, value: Value, dtype: DTypeLike) -> Value:
        if value.dtype == dtype:
            return value
        return self.each("convert_element_type", value, dtype=dtype)

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        if value.data is not None:
            return Value(tuple(shape), value.dtype, value.data.reshape(shape), value.is_literal)
        return self.node("reshape", [value], shape, dimensions=None, new_sizes=tuple(shape))

    def transposed(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        shape = [value.shape[axis] for axis in order]
        return self.node("transpose", [value], shape, permutation=tuple(order))

    def broadcast(self, value: Value, shape: Sequence[int], axes: Sequence[int]) -> Value:
        """First it gains axes of size 1, and then it is expanded."""
        source = self._unexpanded(value)
        if not source.shape:
            return self.expanded(source, shape)
        sizes = dict(zip(axes, source.shape, strict=True))
        ranked = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
        if tuple(axes) != tuple(range(len(shape))):
            source = self._broadcast(source, ranked, axes)
        return self.expanded(source, shape)

    def expanded(self, value: Value, shape: Sequence[int]) -> Value:
        """Repeats a scalar, or an array of the same rank along its axes of size 1."""
        if value.shape == tuple(shape):
            return value
        return self._broadcast(value, shape, range(len(value.shape)), expands=True)

    def _broadcast(
        self, value: Value, shape: Sequence[int], axes: Sequence[int], **marks: bool
    ) -> Value:
        sizes, axes = tuple(shape), tuple(axes)
        return self.node(
            "broadcast_in_dim", [value], sizes, shape=sizes, broadcast_dimensions=axes, **marks
        )

    def _unexpanded(self, value: Value) -> Value:
        while (node := self.scope.makers.get(value)) and node.attributes.get("expands"):
            value = node.operands[0]
        return value

    def function(self, position: int = 0) -> Region:
        """One of the op's regions, as a function of scalars that may capture only constants."""
        block = self.op.regions[position]
        if self.scope.passed(block.captured):
            raise NotApplicableError("with a function that uses a variable from outside")
        return self.scope.region(block, block.captured)

    def mapped(self, function: Region, *operands: Value) -> list[Value]:
        """Applies a function of scalars to each element of some arrays."""
        names = dict(zip(function.parameters, operands, strict=True))
        for node in function.nodes:
            if not is_elementwise(node):
                raise NotApplicableError(f"with a function that uses {node.primitive}")
            given, (made,) = (names.get(each, each) for each in node.operands), node.results
            names[made] = self.each(node.primitive, *given, dtype=made.dtype, **node.attributes)
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        return [self.expanded(names.get(each, each), shape) for each in function.results]

    def known(self, value: Value, depth: int = _DEEPEST_FOLD) -> Array | None:
        """The values of a small array that a few ops make from constants."""
        while value in self.scope.aliases:
            value = self.scope.aliases[value]
        node = self.scope.makers.get(value)
        if node is None or not depth or math.prod(value.shape) > _MOST_FOLDED:
            return value.data
        parts = [node, *(inner for body in node.regions for inner in body.walk())]
        if any(each.primitive not in PRIMITIVES or each.primitive == "while" for each in parts):
            return None
        operands, arrays = list(dict.fromkeys(node.operands)), []
        for each in operands:
            if (array := self.known(each, depth - 1)) is None:
                return None
            arrays.append(array)
        return true_values(Program(Region(operands, [node], [value]), arrays))[0]

    def integers(self, value: Value, what: str) -> Any:
        """Those of an operand that stands for an attribute."""
        if (array := self.known(value)) is None:
            raise NotApplicableError(f"with {what} that are not constant")
        return array.tolist()

    def unspecified(self, value: Value, why: str, where: Callable[[], Value]) -> Value:
        """Marks the elements that StableHLO leaves to the implementation, if they are wanted."""
        if self.scope.filler is None:
            return value
        filling = Value.constant(self.scope.filler(value.dtype), value.dtype)
        return self.each("select_n", where(), value, filling, unspecified=f"{self.op.name} {why}")


def number(value: complex, dtype: DType) -> Value:
    wide = np.array(value, dtypes.wide_type(dtype))
    return Value.constant(wide, dtype, is_literal=True)
