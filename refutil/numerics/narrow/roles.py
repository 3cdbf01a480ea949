"""What each value of a region is to a 16-bit kernel: where it comes from, and what follows it."""

import math
from collections import Counter
from collections.abc import Sequence

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.dataflow import MOVES, PRODUCTS, is_narrow, is_wide_float, passes_on
from refutil.numerics.program import Node, Region, Value

SHIFTS = MOVES | {"add", "add_mask", "sub"}
_LINEAR = SHIFTS | {"div", "max", "min", "mul", "reduce_sum", "scatter-add"}
_MOST_LATER_FACTORS = 2  # a norm has a weight and a gate; a longer chain is a recurrence


def own_format(dtype: DType) -> DType | None:
    return dtype if dtypes.is_float(dtype) and dtype.itemsize <= 2 else None


def size(value: Value) -> int:
    return math.prod(value.shape)


class Roles:
    """`formats` are those of the parameters. If the region `is_last`, nothing magnifies a result.

    Attributes:
        formats: the type of the narrow arguments from which a value comes, if any.
        row_scales: the factors that come from a sum over each row, and their steps since that sum.
        magnified: the values that go through more than a few linear steps to a result or a dot.
        to_wide: the values that go through linear steps to a result of more than 16 bits.
    """

    def __init__(self, region: Region, formats: Sequence[DType | None], is_last: bool) -> None:
        self.formats = dict(zip(region.parameters, formats, strict=True))
        self._statistics: set[Value] = set()  # sums, and what comes from each of them alone
        self._spread: set[Value] = set()  # statistics that are broadcast already
        # Where no result is narrow, a float32 array stays so beside a 16-bit mask or scale.
        self._float32 = {each for each in region.parameters if self.formats[each] is None}
        if any(is_narrow(each.dtype) for each in region.results):
            self._float32.clear()
        for node in region.nodes:
            self._follow(node)
        self.magnified = set() if is_last else set(region.results)
        self.to_wide = {each for each in region.results if not is_narrow(each.dtype)}
        self.row_scales: set[Value] = set()
        self._later_factors: Counter[Value] = Counter()
        for node in reversed(region.nodes):
            if node.primitive not in PRODUCTS:
                self._trace_back(node)

    def format_of(self, node: Node) -> DType | None:
        """A 16-bit format if its operands have one, as only those are cast to."""
        narrow = [each for each in node.operands if self.formats.get(each) is not None]
        if narrow and node.primitive not in PRODUCTS and not node.regions:
            wide = (each for each in node.operands if each in self._float32)
            floats = (size(each) for each in wide if is_wide_float(each.dtype))
            if max(floats, default=0) >= max(2, *map(size, narrow)):
                return None
        formats = (each for each in map(self.formats.get, narrow) if each is not None)
        return max(formats, key=lambda x: (is_narrow(x), dtypes.unit_roundoff(x)), default=None)

    def is_constant(self, value: Value) -> bool:
        return size(value) == 1 and self.formats.get(value) is None

    def has_two_factors(self, node: Node) -> bool:
        return node.primitive in ("mul", "div") and not any(map(self.is_constant, node.operands))

    def _scales_rows(self, node: Node, operand: Value) -> bool:
        is_smaller = size(operand) < size(node.results[0])
        return operand in self._spread or (operand in self._statistics and is_smaller)

    def _follow(self, node: Node) -> None:
        format = self.format_of(node)
        for value in node.results:
            if dtypes.is_float(value.dtype):
                self.formats[value] = format if is_wide_float(value.dtype) else value.dtype
            inherits = (x for x in node.operands if node.primitive not in PRODUCTS)
            alike = [each for each in inherits if size(each) == size(value)]
            if node.primitive == "reduce_sum" or not self._statistics.isdisjoint(alike):
                self._statistics.add(value)
            elif node.primitive == "broadcast_in_dim" and node.operands[0] in self._statistics:
                self._spread.add(value)
            floats = (each for each in node.operands if is_wide_float(each.dtype))
            if format is None and not self._float32.isdisjoint(floats):
                self._float32.add(value)

    def _trace_back(self, node: Node) -> None:
        later = max((self._later_factors[each] for each in node.results), default=0)
        if self.row_scales.isdisjoint(node.results):
            later += self.has_two_factors(node)
        elif node.primitive != "reduce_sum":
            self.row_scales.update(node.operands)
        if self.has_two_factors(node):
            self.row_scales.update(each for each in node.operands if self._scales_rows(node, each))
        is_linear = passes_on(node, _LINEAR) and self.magnified.isdisjoint(node.results)
        if not is_linear or later > _MOST_LATER_FACTORS:
            self.magnified.update(node.operands)
        if is_linear and not self.to_wide.isdisjoint(node.results):
            self.to_wide.update(node.operands)
        for each in node.operands:
            self._later_factors[each] = max(self._later_factors[each], later)
