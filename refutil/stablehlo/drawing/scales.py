"""How large each argument should be, so that no function saturates and no sum runs away.

With weights of size 1, each layer of a network multiplies sizes by the root of its width. Soon
every tanh gives 1 and every softmax a single 1, and a wrong backend gives the same.
"""

from collections.abc import Mapping, Sequence
from math import inf, isfinite, prod
from typing import NamedTuple

from refutil.stablehlo.drawing.flow import Flow, is_whole, ragged_axes, taken_from
from refutil.stablehlo.drawing.monotone import PRODUCTS, ROUNDINGS
from refutil.stablehlo.drawing.need import Need
from refutil.stablehlo.drawing.ranges import Ranges
from refutil.stablehlo.drawing.values import limits_of, usual_scale
from refutil.stablehlo.module import Op, Variable

_SATURATING = {"exponential", "exponential_minus_one", "tanh", "logistic", "erf", "erfc", "sinh"}
_SATURATING |= {"cosh", "sine", "cosine", "tan", "lgamma", "power"}
_KEEP_SIZE = ("abs", "negate", "maximum", "minimum", "clamp", "add", "subtract", "scatter")
_NEVER_LARGER = ("clamp", "divide", "maximum", "minimum", "remainder")
_SIZE_TO_ROUND = 8  # so that many whole numbers come out
_BIAS = 0.25  # beside the product to which it is added
_SLACK = 2  # a size this close to the one wanted is left alone


class _Size(NamedTuple):
    """A value's rough size is `factor` times the scale of `argument`, if it has one."""

    factor: float = 1.0
    argument: Variable | None = None


def scales_of_arguments(
    flow: Flow, ranges: Ranges, needs: Mapping[Variable, Need]
) -> dict[Variable, float]:
    sizer = _Sizer(flow, ranges, needs)
    for op in flow.ops:
        if op.results:
            sizer.sizes[op.results[0]] = sizer.of_result(op)
    growing = _growing(flow)
    return {
        each: max(map(abs, limits_of(each.type))) / 2
        if is_whole(each) and each not in growing
        else scale
        for each, scale in sizer.scales.items()
    }


def _growing(flow: Flow) -> set[Variable]:
    """What goes into arithmetic that could overflow. Other integers may fill their type."""
    growing: set[Variable] = set()
    for op in reversed(flow.ops):
        if op.name == "compare":
            continue
        passes_on = taken_from(op) or op.name in _NEVER_LARGER
        if not passes_on or not growing.isdisjoint(op.results):
            growing.update(op.operands)
    return growing


class _Sizer:
    def __init__(self, flow: Flow, ranges: Ranges, needs: Mapping[Variable, Need]) -> None:
        self.flow, self.ranges = flow, ranges
        self.scales = {each: usual_scale(each.type) for each in flow.arguments}
        self.sizes = {
            each: _Size(1, each)
            for each, need in needs.items()
            if not need.spread and need.values is None
        }
        self.ceilings: dict[Variable, float] = {}  # of the arguments that a use has settled

    def of_result(self, op: Op) -> _Size:
        result, operands = op.results[0], op.operands
        if not self.ranges.is_free(result):
            reach = max(map(abs, self.ranges[result]))
            share = 0.5 if self.ranges.constant(result) is None else 1
            return _Size(reach * share if reach and isfinite(reach) else 1)
        if op.name == "add":
            self._shrink_bias(operands)
        given = [self.sizes.get(each, _Size()) for each in operands]
        if op.name in _SATURATING:
            self._keep_near(given[-1], 1, may_grow=False)
        elif op.name == "uniform_quantize":
            self._keep_near(given[0], usual_scale(result.type), may_grow=True)
        elif op.name in ROUNDINGS or (op.name == "convert" and is_whole(result)):
            if not is_whole(operands[0]) and self._value(given[0]) < _SIZE_TO_ROUND:
                self._keep_near(given[0], _SIZE_TO_ROUND, may_grow=True)
            return given[0]
        elif op.name in PRODUCTS:
            # The weights are on the right, unless that is a vector.
            order = -1 if len(operands[1].type.shape) > 1 else 1
            return self._product(op, operands[:2][::order], _terms(op) ** 0.5)
        elif op.name in ("multiply", "divide") and not self.ranges.is_free(operands[1]):
            power = 1 if op.name == "multiply" else -1
            return given[0]._replace(factor=given[0].factor * given[1].factor ** power)
        elif op.name == "multiply" and not self.ranges.is_free(operands[0]):
            return given[1]._replace(factor=given[1].factor * given[0].factor)
        elif op.name == "multiply":
            return self._product(op, operands[::-1], 1)
        elif op.name == "gather":  # leaves an embedding to be settled where it serves as weights
            return _Size(self._value(given[0]))
        elif parts := taken_from(op) or (operands if op.name in _KEEP_SIZE else ()):
            free = [self.sizes.get(x, _Size()) for x in parts if self.ranges.is_free(x)]
            return max(free, key=lambda x: (bool(x.argument), self._value(x)), default=_Size())
        return _Size()

    def _product(self, op: Op, factors: Sequence[Variable], gain: float) -> _Size:
        """Shrinks one of its arguments that is not yet settled, if the product is too large."""
        result, sizes = op.results[0], [self.sizes.get(each, _Size()) for each in factors]
        value = gain * prod(map(self._value, sizes))
        if is_whole(result):
            return _Size(value)
        arguments = [each.argument for each in sizes if each.argument]
        unsettled = sorted((each for each in arguments if each not in self.ceilings), key=is_whole)
        if not unsettled or not 0 < value < inf:
            # Sizes that were guessed would be wrong by more with each product.
            return _Size(value if any(map(is_whole, arguments)) else 1)
        wanted = usual_scale(result.type) / 2 if result.type.quantization else 1
        if value > _SLACK * wanted or op.name in PRODUCTS:
            self.ceilings.update({each: self.scales[each] for each in unsettled})
            self.scales[unsettled[0]] *= min(1, wanted / value)
            value = min(value, wanted)
        return _Size(value / self.scales[unsettled[0]], unsettled[0])

    def _shrink_bias(self, terms: Sequence[Variable]) -> None:
        """Or else the biases of a deep network would drown its input."""
        origins = list(map(self.flow.origin, terms))
        for bias, layer in origins, origins[::-1]:
            maker = self.flow.makers.get(layer)
            is_open = bias in self.scales and bias not in self.ceilings and not is_whole(bias)
            if is_open and maker and maker.name in PRODUCTS and len(bias.type.shape) == 1:
                self.ceilings[bias] = self.scales[bias] = self.scales[bias] * _BIAS

    def _keep_near(self, size: _Size, wanted: float, may_grow: bool) -> None:
        if (argument := size.argument) is None or not 0 < (value := self._value(size)) < inf:
            return
        scale = self.scales[argument]
        if not wanted / _SLACK <= value <= wanted * _SLACK:
            ceiling = self.ceilings.get(argument, inf if may_grow else scale)
            scale = min(scale * wanted / value, ceiling)
        self.scales[argument] = self.ceilings[argument] = scale

    def _value(self, size: _Size) -> float:
        return size.factor * (self.scales[size.argument] if size.argument else 1)


def _terms(op: Op) -> int:
    """How many products go into each result."""
    lhs, rhs = (each.type.shape for each in op.operands[:2])
    if op.name == "convolution":
        labels = op["dimension_numbers"][1]
        return prod(size for size, label in zip(rhs, labels, strict=True) if label != "o")
    if op.name == "dot":
        return lhs[-1]
    if op.name == "ragged_dot":
        return prod(lhs[axis] for axis in ragged_axes(op)[1])
    summed = op["dot_dimension_numbers"].get("lhs_contracting_dimensions", ())
    return prod(lhs[axis] for axis in summed)
