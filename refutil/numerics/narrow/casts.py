"""Marks where a good kernel with 16-bit arguments may round, whatever types its reference has.

It may round the operands of a matrix product and its finished sums. It may also round both factors
of an elementwise product, and that product, if only linear steps are left before a result or a
matrix product. That covers a table of cosines and a cast before a norm's weight. It leaves out what
a later step would magnify (a position, an exponent, a running sum or a recurrent state), and a
norm's statistic, whose rounding would move the whole row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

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
from refutil.numerics.narrow.roles import SHIFTS, Roles, own_format, size
from refutil.numerics.program import Node, Region, Value

OPERANDS, FACTORS = "dot operands", "factors"  # the kinds of cast

_EPILOGUE = SHIFTS | {"max", "min"}  # with a bias or a bound, nothing folds into the operands
_CASTING = PRODUCTS | {"add", "div", "mul"}


def with_casts(region: Region) -> Region:
    """The region, which has no calls, with a `narrowed` node at each such place."""
    return _Casts(region, [own_format(each.dtype) for each in region.parameters], True).region()


def _broadcasts(node: Node) -> bool:
    """As it does for a scale or a bias."""
    return any(size(each) < size(node.results[0]) for each in node.operands)


class _Casts:
    def __init__(self, source: Region, formats: Sequence[DType | None], is_last: bool) -> None:
        self.source, self.flow = source, Dataflow(source)
        self.roles = Roles(source, formats, is_last)
        self.nodes: list[Node] = []
        self.casts: dict[tuple[Value, bool], Value] = {}
        self.rounded: set[Value] = set()
        self.read_back: set[Value] = set()

    def region(self) -> Region:
        for node in self.source.nodes:
            self.nodes += list(self._rewritten(node, self.roles.format_of(node)))
        return Region(self.source.parameters, self.nodes, self.source.results)

    def _rewritten(self, node: Node, format: DType | None) -> Iterator[Node]:
        is_last = node.primitive in ("composite", "cond")
        is_last = is_last and self.roles.magnified.isdisjoint(node.results)
        bodies = [_Casts(r, [format] * len(r.parameters), is_last).region() for r in node.regions]
        new = replace(node, regions=bodies)
        if format is not None and node.primitive in PRODUCTS:
            new = replace(new, attributes={**node.attributes, "narrow_operands": True})
        if format is None or not is_narrow(format):
            yield new
            return
        if not is_cast(node):
            new = self._with_casts(new, format, FACTORS, self.read_back.intersection(new.operands))
        if not passes_on(node, _CASTING):
            yield new
        elif node.primitive in PRODUCTS:
            yield from self._product(new, format)
        elif node.results[0] in self.roles.row_scales:
            yield new
        elif node.primitive == "add":
            yield self._sum(new, format)
        elif self._casts_factors(node):
            factors = set(new.operands) - self.roles.row_scales
            yield from self._stored(
                self._with_casts(new, format, FACTORS, factors), format, FACTORS
            )
        elif self._is_beside_product(node):
            scales = {
                x for x in new.operands if self.roles.is_constant(x) or self._divides(node, x)
            }
            yield self._with_casts(new, format, OPERANDS, scales)
        else:
            yield new

    def _product(self, node: Node, format: DType) -> Iterator[Node]:
        """A kernel may fold later steps into an operand, such as a scale or a second weight.

        It then rounds even an operand that was exact.
        """
        (result,), (lhs, rhs, *others) = node.results, node.operands
        has_float32 = any(self.roles.formats.get(each) is None for each in (lhs, rhs))
        if node.attributes.get("algorithm") or (has_float32 and node.attributes.get("is_highest")):
            yield node
            return
        are_scores = any(
            use.primitive in ("exp", "exp2")
            or (use.primitive in ("mul", "div") and _broadcasts(use))
            for use in self.flow.uses(result, SHIFTS)
        )
        later = self.flow.uses(result, _EPILOGUE, lambda x: x.primitive in MOVES or _broadcasts(x))
        lhs = self._cast(node, lhs, format, OPERANDS, is_folded=any(later))
        node = replace(node, operands=[lhs, self._cast(node, rhs, format, OPERANDS), *others])
        yield from [node] if are_scores else self._stored(node, format, OPERANDS)

    def _sum(self, node: Node, format: DType) -> Node:
        """A table, or scaled sums of 8-bit products, may be stored before they meet 16-bit values.

        A sum that is a 16-bit result too, as a residual is, may be read back from there.
        """
        (result,), roles = node.results, self.roles
        if any(is_cast(x) and x.results[0] in self.flow.results for x in self.flow.users[result]):
            self.read_back.add(result)
        is_last = result not in roles.magnified and result not in roles.to_wide

        def may_be_stored(value: Value) -> bool:
            own = roles.formats.get(value)
            return is_last and size(value) > 1 if own is None else not is_narrow(own)

        return self._with_casts(node, format, FACTORS, set(filter(may_be_stored, node.operands)))

    def _divides(self, node: Node, value: Value) -> bool:
        """Attention that is split over its keys stores the sum of each part's weights."""
        makers = map(self.flow.makers.get, self.flow.origins(value))
        is_sum = all(each and each.primitive == "reduce_sum" for each in makers)
        return is_sum and node.primitive == "div" and value is node.operands[1]

    def _is_beside_product(self, node: Node) -> bool:
        origins = (each for operand in node.operands for each in self.flow.origins(operand))
        neighbours = *map(self.flow.makers.get, origins), *self.flow.uses(node.results[0])
        return any(each and each.primitive in PRODUCTS for each in neighbours)

    def _casts_factors(self, node: Node) -> bool:
        roles = self.roles
        is_last = roles.has_two_factors(node) and roles.magnified.isdisjoint(node.results)
        is_last = is_last and roles.row_scales.isdisjoint(node.results)
        return is_last and (node.primitive == "mul" or not self._is_beside_product(node))

    def _with_casts(self, node: Node, format: DType, kind: str, chosen: set[Value]) -> Node:
        operands = [self._cast(node, x, format, kind) if x in chosen else x for x in node.operands]
        return replace(node, operands=operands)

    def _cast(
        self, user: Node, value: Value, format: DType, kind: str, is_folded: bool = False
    ) -> Value:
        is_rounded = all(map(self._is_rounded, self.flow.origins(value)))
        if not is_wide_float(value.dtype) or (is_rounded and not is_folded):
            return value
        if (value, is_folded) not in self.casts:
            self.casts[value, is_folded] = result = Value(value.shape, value.dtype)
            self.rounded.add(result)
            self.roles.formats[result] = format
            attributes = {"format": format, "kind": kind, "is_folded": is_folded}
            self.nodes.append(Node("narrowed", [value], [result], attributes, (), user.source))
        return self.casts[value, is_folded]

    def _is_rounded(self, value: Value) -> bool:
        maker = self.flow.makers.get(value)
        is_widened = maker is not None and maker.attributes.get("if_few")
        return value in self.rounded or (own_format(value.dtype) is not None and not is_widened)

    def _stored(self, node: Node, format: DType, kind: str) -> Iterator[Node]:
        """Rounds the node's result, if further arithmetic takes it that would not do so itself."""
        (result,) = node.results
        uses = (each for each in self.flow.uses(result) if each.primitive not in PRODUCTS)
        if is_narrow(result.dtype) or all(map(self._casts_factors, uses)):
            yield node
            return
        exact = Value(result.shape, result.dtype)
        yield replace(node, results=[exact])
        yield Node("narrowed", [exact], [result], {"format": format, "kind": kind}, (), node.source)
