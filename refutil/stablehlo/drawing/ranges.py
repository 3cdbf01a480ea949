"""What is known of each value before any argument is chosen."""

from collections.abc import Sequence
from functools import reduce
from math import inf
from operator import or_

import numpy as np

from literal import dtypes
from refutil.numerics.ensemble import Array
from refutil.stablehlo.drawing.flow import Flow, combiner, is_whole, taken_from, terms_of
from refutil.stablehlo.drawing.monotone import MONOTONE, PRODUCTS, ROUNDINGS
from refutil.stablehlo.module import Op, Variable

Range = tuple[float, float]
ANY: Range = (-inf, inf)


class Ranges:
    """`ranges[variable]` is its least and greatest value, leaving rounding and overflow aside."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._ranges: dict[Variable, Range] = {}
        # A bit for each argument. A loop's variable may come to depend on any, so it has its own.
        starts = [*flow.arguments, *flow.next_values]
        self._sources = {each: 1 << at for at, each in enumerate(starts)}
        for op in flow.ops:
            sources = reduce(or_, (self._sources.get(each, 0) for each in op.operands), 0)
            self._sources.update({x: sources | self._sources.get(x, 0) for x in op.results})
            if op.results and not dtypes.is_complex(op.results[0].type.dtype):
                with np.errstate(all="ignore"):
                    low, high = self._of_result(op)
                if low <= high:  # not NaN
                    self._ranges[op.results[0]] = float(low), float(high)

    def __getitem__(self, variable: Variable) -> Range:
        if dtypes.is_bool(variable.type.dtype):
            return 0, 1
        low, high = self._ranges.get(variable, ANY)
        is_unsigned = is_whole(variable) and dtypes.integer_range(variable.type.dtype)[0] == 0
        return max(low, 0) if is_unsigned else low, high

    def is_free(self, variable: Variable) -> bool:
        """Whether it depends on an argument."""
        return bool(self._sources.get(variable))

    def are_related(self, first: Variable, second: Variable) -> bool:
        return bool(self._sources.get(first, 0) & self._sources.get(second, 0))

    def constant(self, variable: Variable) -> float | None:
        """The value of all its elements, if they have but one."""
        low, high = self[variable]
        return low if low == high else None

    def _of_result(self, op: Op) -> Range:
        given = [self[each] for each in op.operands]
        if taken := taken_from(op):
            return _hull([end for each in taken for end in self[each]])
        if op.name in MONOTONE:
            return _hull(MONOTONE[op.name].at(given[0]))
        if op.name in ROUNDINGS:
            return np.floor(given[0][0]), np.ceil(given[0][1])
        if op.name in PRODUCTS:
            is_square = self._flow.origin(op.operands[0]) is self._flow.origin(op.operands[1])
            return (0, inf) if is_square or min(given[0][0], given[1][0]) >= 0 else ANY
        match op.name, given:
            case "constant", _:
                return _of_constant(op)
            case "iota", _:
                return 0, op.results[0].type.shape[op["iota_dimension"]] - 1
            case "add", [(a, b), (c, d)]:
                return a + c, b + d
            case "subtract", [(a, b), (c, d)]:
                return a - d, b - c
            case "multiply", [lhs, rhs]:
                return _product(lhs, rhs)
            case "divide", [lhs, (c, d)] if c >= 0 or d < 0:
                return _product(lhs, (np.divide(1, d), np.divide(1, c or 0.0)))
            case "abs" | "square", [(a, b)]:
                return _hull(np.power([max(a, -b, 0.0), max(-a, b)], 1 if op.name == "abs" else 2))
            case "power", [(a, _), (c, d)] if a >= 0 or c != d or c % 2 != 1:
                return 0, inf
            case "maximum", [(a, b), (c, d)]:
                return max(a, c), max(b, d)
            case "minimum", [(a, b), (c, d)]:
                return min(a, c), min(b, d)
            case "clamp", [(a, b), (low, high), (c, d)]:
                return min(max(a, low), c), min(max(b, high), d)
            case "sine" | "cosine" | "sign", _:
                return -1, 1
            case "reduce" | "reduce_window", [terms, (c, d)] if combiner(op) == "add":
                low, high = _product(terms, (1, terms_of(op)))
                return low + c, high + d
        return ANY


def _of_constant(op: Op) -> Range:
    declared = op.results[0].type
    if (
        declared.quantization
        or 0 in declared.shape
        or not op.attributes["value"].startswith("dense<")
    ):
        return ANY
    values = op["value"]
    return _hull(dtypes.widen(values if any(values.strides) else values.flat[:1]))


def _product(lhs: Range, rhs: Range) -> Range:
    return _hull([a * b if a and b else 0 for a in lhs for b in rhs])


def _hull(values: Sequence[float] | Array) -> Range:
    return float(np.min(values)), float(np.max(values))
