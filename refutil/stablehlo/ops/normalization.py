"""Batch normalization, as the specification decomposes it."""

import math

import numpy as np

from refutil.numerics.program import Value
from refutil.stablehlo.step import Rule, Step, number


class _Features:
    """Moves between an operand and the vectors that have a number for each of its features."""

    def __init__(self, step: Step, operand: Value) -> None:
        self.step, self.shape, self.axis = step, operand.shape, step["feature_index"]
        self.dtype = operand.dtype
        self.others = tuple(axis for axis in range(len(self.shape)) if axis != self.axis)
        self.count = self._number(math.prod(self.shape[axis] for axis in self.others))

    def _number(self, value: float) -> Value:
        """A backend may hold it in the operand's type, or more exactly."""
        wide = np.dtype(np.float64 if self.dtype == np.float64 else np.float32)
        return self.step.converted(number(value, wide), self.dtype)

    def spread(self, vector: Value) -> Value:
        return self.step.broadcast(vector, self.shape, [self.axis])

    def sum(self, value: Value) -> Value:
        return self.step.node("reduce_sum", [value], [self.shape[self.axis]], axes=self.others)

    def mean(self, value: Value) -> Value:
        return self.step.each("div", self.sum(value), self.count)

    def centred(self, operand: Value, mean: Value) -> Value:
        return self.step.each("sub", operand, self.spread(mean))

    def inverse_deviation(self, variance: Value) -> Value:
        epsilon = self._number(self.step["epsilon"])
        return self.spread(self.step.each("rsqrt", self.step.each("add", variance, epsilon)))


def _inference(
    step: Step, operand: Value, scale: Value, offset: Value, mean: Value, variance: Value
) -> Value:
    """As one multiply and one add, which is how compilers fold it, and has the larger error."""
    features, each = _Features(step, operand), step.each
    factor = each("mul", features.spread(scale), features.inverse_deviation(variance))
    shift = each("sub", features.spread(offset), each("mul", features.spread(mean), factor))
    return each("add", each("mul", operand, factor), shift)


def _training(step: Step, operand: Value, scale: Value, offset: Value) -> list[Value]:
    features = _Features(step, operand)
    mean = features.mean(operand)
    variance = features.mean(step.each("square", features.centred(operand, mean)))
    return [_inference(step, operand, scale, offset, mean, variance), mean, variance]


def _gradient(
    step: Step, operand: Value, scale: Value, mean: Value, variance: Value, gradient: Value
) -> list[Value]:
    features, each = _Features(step, operand), step.each
    inverse = features.inverse_deviation(variance)
    normal = each("mul", features.centred(operand, mean), inverse)
    of_scale, of_offset = features.sum(each("mul", gradient, normal)), features.sum(gradient)
    along, shift = (features.spread(each("div", x, features.count)) for x in (of_scale, of_offset))
    rest = each("sub", each("sub", gradient, shift), each("mul", normal, along))
    return [each("mul", each("mul", features.spread(scale), inverse), rest), of_scale, of_offset]


RULES: dict[str, Rule] = {
    "stablehlo.batch_norm_grad": _gradient,
    "stablehlo.batch_norm_inference": _inference,
    "stablehlo.batch_norm_training": _training,
}
