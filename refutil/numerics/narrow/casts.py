"""Marks where a good kernel with 16-bit arguments may round, whatever types its reference has.

It may round the operands of a matrix product and its finished sums. It may also round both factors
of an elementwise product, and that product, if only linear steps are left before a result or a
matrix product. That covers a table of cosines and a cast before a norm's weight. It leaves out what
a later step would magnify (a position, an exponent, a running sum or a recurrent state), and a
norm's statistic, whose rounding would move the whole row.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.dataflow import (
    MOVES,
    PRODUCTS,
    Dataflow,
    is_cast,
    is_narrow,
    is_wide_float,
    passes_on,
)
from refutil.numerics.program import Node, Region, Value

OPERANDS, FACTORS = "dot operands", "factors"  # the kinds of cast

_SHIFTS = MOVES | {"add", "add_mask", "sub"}
_EPILOGUE = _SHIFTS | {"max", "min"}  # with a bias or a bound, nothing folds into the operands
_CASTING = PRODUCTS | {"add", "div", "mul"}
_LINEAR = _SHIFTS | {"div", "max", "min", "mul", "reduce_sum", "scatter-add"}


def with_casts(region: Region) -> Region:
    """The region, which has no calls, with a `narrowed` node at each such place."""
    return _Casts(region, [_own_format(each.dtype) for each in region.parameters], True).region()


def _own_format(dtype: DType) -> DType | None:
    return dtype if dtypes.is_float(dtype) and dtype.itemsize <= 2 else None


def _coarsest(formats: Sequence[DType | None]) -> DType | None:
    """A 16-bit format if there is one, as only those are cast to."""
    known = (each for each in formats if each is not None)
    return max(known, key=lambda each: (is_narrow(each), dtypes.unit_roundoff(each)), default=None)


def _size(value: Value) -> int:
    return math.prod(value.shape)


def _broadcasts(node: Node) -> bool:
    """As it does for a scale or a bias."""
    return any(_size(each) < _size(node.results[0]) for each in node.operands)


class _Casts:
    def __init__(self, source: Region, formats: Sequence[DType | None], is_last: bool) -> None:
        self.source, self.flow = source, Dataflow(source)
        # The type of the narrow arguments from which each value comes.
        self.formats = dict(zip(source.parameters, formats, strict=True))
        self.nodes: list[Node] = []
        self.casts: dict[tuple[Value, bool], Value] = {}
        self.rounded: set[Value] = set()
        self.read_back: set[Value] = set()
        self.statistics: set[Value] = set()
        self.magnified = set() if is_last else set(source.results)
        for node in reversed(source.nodes):
            is_linear = passes_on(node, _LINEAR) and self.magnified.isdisjoint(node.results)
            if not (is_linear or node.primitive in PRODUCTS):
                self.magnified.update(node.operands)

    def region(self) -> Region:
        for node in self.source.nodes:
            format = _coarsest([self.formats.get(each) for each in node.operands])
            for value in node.results:
                if dtypes.is_float(value.dtype):
                    self.formats[value] = format if is_wide_float(value.dtype) else value.dtype
            if node.primitive == "reduce_sum" or any(
                each in self.statistics and _size(each) == _size(node.results[0])
                for each in node.operands
                if node.primitive not in PRODUCTS and node.results
            ):
                self.statistics.update(node.results)
            self.nodes += list(self._rewritten(node, format))
        return Region(self.source.parameters, self.nodes, self.source.results)

    def _rewritten(self, node: Node, format: DType | None) -> Iterator[Node]:
        is_last = node.primitive in ("composite", "cond") and self.magnified.isdisjoint(
            node.results
        )
        bodies = [_Casts(r, [format] * len(r.parameters), is_last).region() for r in node.regions]
        operands = [
            self._cast(node, each, format, FACTORS)
            if each in self.read_back and format is not None and not is_cast(node)
            else each
            for each in node.operands
        ]
        new = replace(node, operands=operands, regions=bodies)
        if format is not None and node.primitive in PRODUCTS:
            new = replace(new, attributes={**node.attributes, "narrow_operands": True})
        if format is None or not is_narrow(format) or not passes_on(node, _CASTING):
            yield new
        elif node.primitive in PRODUCTS:
            yield from [new] if node.attributes.get("algorithm") else self._product(new, format)
        elif node.primitive == "add":
            yield from self._sum(new, format)
        elif any(map(self._is_constant, node.operands)):
            yield self._scaling(new, format)
        elif self._casts_factors(node):
            factors = [
                each
                if each in self.statistics and _size(each) < _size(node.results[0])
                else self._cast(node, each, format, FACTORS)
                for each in new.operands
            ]
            yield from self._stored(replace(new, operands=factors), format, FACTORS)
        elif node.primitive == "div" and self._is_beside_product(node):
            yield self._normalizing(new, format)
        else:
            yield new

    def _product(self, node: Node, format: DType) -> Iterator[Node]:
        """A kernel may fold later steps into an operand, such as a scale or a second weight.

        It then rounds even an operand that was exact.
        """
        (result,), (lhs, rhs, *others) = node.results, node.operands
        are_scores = any(
            use.primitive in ("exp", "exp2")
            or (use.primitive in ("mul", "div") and _broadcasts(use))
            for use in self.flow.uses(result, _SHIFTS)
        )
        epilogue = self.flow.uses(
            result, _EPILOGUE, lambda use: use.primitive in MOVES or _broadcasts(use)
        )
        lhs = self._cast(node, lhs, format, OPERANDS, is_folded=any(epilogue))
        node = replace(node, operands=[lhs, self._cast(node, rhs, format, OPERANDS), *others])
        yield from [node] if are_scores else self._stored(node, format, OPERANDS)

    def _sum(self, node: Node, format: DType) -> Iterator[Node]:
        """Scaled sums of 8-bit products may be stored before a 16-bit bias is added.

        A sum that is a 16-bit result too, as a residual is, may be read back from there.
        """
        operands = [
            self._cast(node, each, format, FACTORS)
            if (own := self.formats.get(each)) is not None and not is_narrow(own)
            else each
            for each in node.operands
        ]
        (result,) = node.results
        yield replace(node, operands=operands)
        casts = [each for each in self.flow.users[result] if is_cast(each)]
        if any(each.results[0] in self.flow.results for each in casts):
            self.read_back.add(result)

    def _scaling(self, node: Node, format: DType) -> Node:
        """The scale of a matrix product, such as 1 / sqrt(d), may be held in 16 bits."""
        if not self._is_beside_product(node):
            return node
        operands = [
            self._cast(node, each, format, OPERANDS) if self._is_constant(each) else each
            for each in node.operands
        ]
        return replace(node, operands=operands)

    def _cast(
        self, user: Node, value: Value, format: DType, kind: str, is_folded: bool = False
    ) -> Value:
        if value in self.rounded and not is_folded:
            return value
        is_rounded = all(map(self._is_rounded, self.flow.origins(value)))
        if not is_wide_float(value.dtype) or (is_rounded and not is_folded):
            return value
        if (value, is_folded) not in self.casts:
            self.casts[value, is_folded] = result = Value(value.shape, value.dtype)
            self.rounded.add(result)
            attributes = {"format": format, "kind": kind, "is_folded": is_folded}
            self.nodes.append(Node("narrowed", [value], [result], attributes, (), user.source))
        return self.casts[value, is_folded]

    def _normalizing(self, node: Node, format: DType) -> Node:
        """Attention that is split over its keys stores the sum of each part's weights."""
        dividend, divisor = node.operands
        makers = (self.flow.makers.get(each) for each in self.flow.origins(divisor))
        if not all(each and each.primitive == "reduce_sum" for each in makers):
            return node
        return replace(node, operands=[dividend, self._cast(node, divisor, format, OPERANDS)])

    def _is_beside_product(self, node: Node) -> bool:
        origins = (each for operand in node.operands for each in self.flow.origins(operand))
        neighbours = *map(self.flow.makers.get, origins), *self.flow.uses(node.results[0])
        return any(each and each.primitive in PRODUCTS for each in neighbours)

    def _is_constant(self, value: Value) -> bool:
        return _size(value) == 1 and self.formats.get(value) is None

    def _is_rounded(self, value: Value) -> bool:
        maker = self.flow.makers.get(value)
        return _own_format(value.dtype) is not None and not (
            maker and maker.attributes.get("if_few")
        )

    def _stored(self, node: Node, format: DType, kind: str) -> Iterator[Node]:
        """Rounds the node's result, if further arithmetic takes it that would not do so itself."""
        (result,) = node.results
        uses = [each for each in self.flow.uses(result) if each.primitive not in PRODUCTS]
        if is_narrow(result.dtype) or all(self._casts_factors(each) for each in uses):
            yield node
            return
        exact = Value(result.shape, result.dtype)
        yield replace(node, results=[exact])
        yield Node("narrowed", [exact], [result], {"format": format, "kind": kind}, (), node.source)

    def _casts_factors(self, node: Node) -> bool:
        is_product = node.primitive == "mul" or (
            node.primitive == "div" and not self._is_beside_product(node)
        )
        is_last = is_product and node.results[0] not in self.magnified
        return is_last and not any(map(self._is_constant, node.operands))
