"""Traces the needs of ops back to the arguments.

A need is passed on only as far as it must be. To make a whole network's weights positive for the
sake of one root would give results that are finite but nearly constant.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, isfinite, prod

import numpy as np
from numpy.random import Generator

from literal import dtypes
from refutil import ops
from refutil.numerics.ensemble import Array
from refutil.stablehlo.drawing.flow import MOVES, Flow, combiner, is_whole, taken_from, terms_of
from refutil.stablehlo.drawing.monotone import MONOTONE, PRODUCTS, ROUNDINGS
from refutil.stablehlo.drawing.need import MARGIN, POSITIVE, Limit, Need
from refutil.stablehlo.drawing.ranges import ANY, Ranges
from refutil.stablehlo.drawing.uses import Needs, needs_of_operands
from refutil.stablehlo.module import Op, Variable

_USUAL_REACH = 5  # an ordinary float is taken to meet limits beyond this unaided
_MOST_TRACED = 2**16  # elements of an array whose slices may have different needs


def needs_of_arguments(flow: Flow, ranges: Ranges, random: Generator) -> dict[Variable, Need]:
    tracer = _Tracer(flow, ranges, random)
    with np.errstate(all="ignore"):
        needs = tracer.traced({})
        # What a loop needs of its variable, it also needs of that variable's next value.
        fed_back = {
            after: needs[before].for_any_shape()
            for before, after in flow.next_values.items()
            if before in needs
        }
        if fed_back:
            needs = tracer.traced(fed_back)
    return {each: needs.get(each, Need()) for each in flow.arguments}


class _Tracer:
    def __init__(self, flow: Flow, ranges: Ranges, random: Generator) -> None:
        self.flow, self.ranges, self.random = flow, ranges, random

    def traced(self, needs: dict[Variable, Need]) -> dict[Variable, Need]:
        for op in reversed(self.flow.ops):
            if not any(map(self.ranges.is_free, op.operands)):
                continue
            found = list(needs_of_operands(op, self.flow, self.ranges, self.random))
            if op.results and op.results[0] in needs:
                found += self._through(op, needs[op.results[0]])
            for variable, need in reversed(found):
                if self.ranges.is_free(variable):
                    need = self._unmet(variable, need)
                    if not need.is_empty:
                        needs[variable] = need & needs[variable] if variable in needs else need
        return needs

    def _unmet(self, variable: Variable, need: Need) -> Need:
        """Without what holds whatever the arguments, or cannot hold."""
        if dtypes.is_complex(variable.type.dtype):
            return Need(nonzero=need.nonzero, values=need.values)
        low, high = self.ranges[variable]
        if low > 0 or high < 0:
            need = replace(need, nonzero=False)
        if need.spread:
            return need
        is_possible = (need.low <= need.high) & (need.low <= high) & (need.high >= low)
        return need.within(
            np.where(is_possible & (need.low > low), need.low, -inf),
            np.where(is_possible & (need.high < high), need.high, inf),
        )

    def _through(self, op: Op, need: Need) -> Needs:
        """What the operands must be for the result to meet `need`."""
        operands, shape = op.operands, op.results[0].type.shape
        if op.name in MOVES:
            yield from self._moved(op, need)
            return
        if any(each.type.shape != shape for each in operands) or op.name in ("sort", *PRODUCTS):
            need = need.for_any_shape()
        if op.name in MONOTONE:
            function = MONOTONE[op.name]
            need = need if function.at(0.0) == 0 else self._on_one_side(op, need)
            yield operands[0], need.mapped(function.undone)
        elif op.name in ROUNDINGS:
            need = self._on_one_side(op, need)
            yield operands[0], need.within(np.ceil(need.low), np.floor(need.high))
        elif op.name in PRODUCTS:
            if self._on_one_side(op, need).limits[0] >= 0 > self.ranges[op.results[0]][0]:
                yield from ((each, Need(low=0)) for each in operands[:2])
        elif op.name == "select":
            yield from ((each, need) for each in self._unshifted(*operands[1:]))
        elif op.name in ("reduce", "reduce_window"):
            yield from self._reduced(op, self._on_one_side(op, need))
        elif op.name in ("carried", "maximum", "minimum"):
            need = need if op.name == "carried" else self._on_one_side(op, need)
            yield from ((each, need) for each in operands)
        elif dtypes.is_bool(op.results[0].type.dtype) and not taken_from(op):
            yield from self._decided(op, need)
        elif op.name == "clamp":
            yield operands[1], need
        elif op.name in ("abs", "square"):
            reach = np.maximum(need.high, 0) ** (1 if op.name == "abs" else 0.5)
            yield operands[0], Need(-reach, reach, need.nonzero, need.spread)
        elif op.name in ("add", "subtract"):
            yield from self._summed(op, self._on_one_side(op, need))
        elif op.name == "multiply":
            yield from self._multiplied(op, need)
        elif op.name == "divide":
            yield from self._divided(op, need)
        elif op.name == "power":
            yield from self._raised(op, self._on_one_side(op, need))
        else:
            yield from ((each, need) for each in taken_from(op))

    def _on_one_side(self, op: Op, need: Need) -> Need:
        """For an op such as a sum, which only a sign keeps away from zero."""
        if not need.nonzero:
            return need
        need, (low, high) = replace(need, nonzero=False), self.ranges[op.results[0]]
        if need.spread or ((low >= 0 or high <= 0) and not is_whole(op.results[0])):
            return need
        return need & (Need(high=-MARGIN) if min(high, need.limits[1]) <= 0 else POSITIVE)

    def _unshifted(self, first: Variable, second: Variable) -> list[Variable]:
        """Of select(i < 0, i + n, i), i alone can be in range."""
        for shifted, plain in (first, second), (second, first):
            op = self.flow.makers.get(shifted)
            if op and op.name in ("add", "subtract") and plain in op.operands:
                return [plain]
        return [first, second]

    def _decided(self, op: Op, need: Need) -> Needs:
        """Of a condition that must be true throughout, or false."""
        low, high = need.limits
        if low <= 0 < high:
            return
        wanted = low > 0
        if op.name in ("not", "and" if wanted else "or"):
            value = float(wanted != (op.name == "not"))
            yield from ((each, Need(value, value)) for each in op.operands)
        elif op.name == "compare" and op["comparison_direction"] not in ("EQ", "NE"):
            is_above = (op["comparison_direction"] in ("GT", "GE")) == wanted
            lower, upper = op.operands[::-1] if is_above else op.operands
            gap = MARGIN * ((op["comparison_direction"] in ("GT", "LT")) == wanted)
            if (limit := self.ranges.constant(lower)) is not None:
                yield upper, Need(low=limit + gap)
            if (limit := self.ranges.constant(upper)) is not None:
                yield lower, Need(high=limit - gap)

    def _reduced(self, op: Op, need: Need) -> Needs:
        need = Need(*need.limits, spread=need.spread)
        if taken_from(op):
            yield op.operands[0], need
        elif combiner(op) == "add" and _binds(need, op):
            yield op.operands[0], need.mapped(lambda total: total / max(1, terms_of(op)))

    def _summed(self, op: Op, need: Need) -> Needs:
        signs = 1, 1 if op.name == "add" else -1
        free = list(map(self.ranges.is_free, op.operands))
        at = free.index(True)
        if (constant := self.ranges.constant(op.operands[1 - at])) is not None:
            yield op.operands[at], need.mapped(lambda y: (y - signs[1 - at] * constant) * signs[at])
            return
        if op.name == "subtract" and self.ranges.are_related(*op.operands):
            return  # as in mean(x * x) - mean(x) ** 2, whose sign no limit on x explains
        if all(free) and not _binds(need, op):
            need = need.within(-inf, inf)
        terms = [
            sorted(sign * end for end in self.ranges[x])
            for sign, x in zip(signs, op.operands, strict=True)
        ]
        lows = _shares(need.low, [low for low, _ in terms], free)
        highs = _shares(need.high, [high for _, high in terms], free)
        for operand, sign, low, high in zip(op.operands, signs, lows, highs, strict=True):
            share = need.within(low, high)
            yield operand, share if sign > 0 else share.mapped(np.negative)

    def _multiplied(self, op: Op, need: Need) -> Needs:
        # The factor that is a constant, or else never negative, goes on the right.
        lhs, rhs = sorted(
            op.operands, key=lambda x: (not self.ranges.is_free(x), self.ranges[x][0] >= 0)
        )
        if not self.ranges.is_free(rhs):
            yield from ((lhs, need.mapped(partial(np.multiply, 1 / x))) for x in self._ends(rhs))
            return
        # One factor takes the need, and the other must keep it met.
        low, high = need.limits if _binds(need, op) else ANY
        yield lhs, Need(low, high, need.nonzero)
        if _limits_size(low, high):
            yield rhs, Need(0, 1, need.nonzero)
        else:
            yield rhs, Need(0 if low >= 0 or high <= 0 else -inf, inf, need.nonzero)

    def _divided(self, op: Op, need: Need) -> Needs:
        lhs, rhs = op.operands
        if not self.ranges.is_free(rhs):
            yield from ((lhs, need.mapped(partial(np.multiply, x))) for x in self._ends(rhs))
            return
        low, high = need.limits if _binds(need, op) else ANY
        if self.ranges.are_related(lhs, rhs):  # as in a cosine, which limits its own size
            low, high = low if low >= 0 else -inf, high if high <= 0 else inf
        yield lhs, Need(low, high, need.nonzero)
        if _limits_size(low, high):
            yield rhs, Need(low=max(1, *(abs(x) for x in self._ends(lhs))))
        elif low >= 0 or high <= 0:
            keeps_sign = self.ranges[lhs][1] > 0 if low >= 0 else self.ranges[lhs][0] < 0
            yield rhs, Need(low=0) if keeps_sign else Need(high=0)

    def _ends(self, factor: Variable) -> list[float]:
        return [end for end in self.ranges[factor] if end and isfinite(end)] or [1]

    def _raised(self, op: Op, need: Need) -> Needs:
        base, exponent = op.operands
        constant, (low, high) = self.ranges.constant(base), need.limits
        if constant is not None and constant > 0 and constant != 1:
            undone = need.mapped(lambda y: np.log(np.maximum(y, 0)) / np.log(constant))
            yield exponent, undone
        elif high <= 1:  # as in 1 - decay ** step
            yield base, Need(-high, high)
            yield exponent, Need(low=1)
        elif low >= 0 > self.ranges[op.results[0]][0]:
            yield base, Need(low=0)

    def _moved(self, op: Op, need: Need) -> Needs:
        sizes = [prod(each.type.shape) for each in op.operands]
        is_uniform = np.ndim(need.low) == np.ndim(need.high) == 0 and need.values is None
        if is_uniform and (op.name != "slice" or sizes[0] > _MOST_TRACED):
            yield from ((each, need) for each in op.operands)
            return
        places = _places(op, sizes)
        low, high = np.full(sum(sizes), -inf), np.full(sum(sizes), inf)
        np.maximum.at(low, places, np.broadcast_to(need.low, places.shape))
        np.minimum.at(high, places, np.broadcast_to(need.high, places.shape))
        values = None
        # Values are of use only whole: none may be repeated, or stand where a constant is.
        is_whole_set = places.size <= sum(sizes) and all(map(self.ranges.is_free, op.operands))
        if need.values is not None and is_whole_set:
            values = np.full(sum(sizes), np.nan, np.result_type(need.values, float))
            values[places] = need.values
        for operand, part in zip(op.operands, _numbered(op, sizes), strict=True):
            moved = need.within(_collapsed(low[part]), _collapsed(high[part]))
            yield operand, replace(moved, values=None if values is None else values[part])


def _binds(need: Need, op: Op) -> bool:
    """Whether ordinary values would break the limits."""
    low, high = need.limits
    return need.spread or is_whole(op.results[0]) or low > -_USUAL_REACH or high < _USUAL_REACH


def _limits_size(low: float, high: float) -> bool:
    return -inf < low < 0 or 0 < high < inf


def _shares(limit: Limit, ends: list[float], free: list[bool]) -> Iterator[Limit]:
    """A limit for each term of a sum, whose terms have these `ends` on that side."""
    starts = [end if isfinite(end) else 0 for end in ends]
    takers = [is_free and not isfinite(end) for is_free, end in zip(free, ends, strict=True)]
    takers = takers if any(takers) else free
    for start, takes in zip(starts, takers, strict=True):
        rest = (limit - sum(starts)) / sum(takers)
        yield start + rest if takes else np.where(np.isfinite(limit), start, limit)


def _numbered(op: Op, sizes: list[int]) -> list[Array]:
    """Numbers the elements of all the operands."""
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes[:-1], dtype=int))
    return [part.reshape(x.type.shape) for part, x in zip(parts, op.operands, strict=True)]


def _places(op: Op, sizes: list[int]) -> Array:
    """The number of the element that each element of the result is."""
    parts, shape = _numbered(op, sizes), op.results[0].type.shape
    moves: dict[str, Callable[[Array], Array]] = {
        "broadcast_in_dim": lambda x: ops.broadcast_in_dim(x, shape, op["broadcast_dimensions"]),
        "concatenate": lambda _: np.concatenate(parts, op["dimension"]),
        "reshape": lambda x: x.reshape(shape),
        "reverse": lambda x: np.flip(x, op["dimensions"]),
        "slice": lambda x: ops.strided_slice(
            x, op["start_indices"], op["limit_indices"], op["strides"]
        ),
        "transpose": lambda x: x.transpose(op["permutation"]),
    }
    return np.asarray(moves[op.name](parts[0]))


def _collapsed(limits: Array) -> Limit:
    flat = np.ravel(limits)
    return float(flat[0]) if flat.size and (flat == flat[0]).all() else limits
