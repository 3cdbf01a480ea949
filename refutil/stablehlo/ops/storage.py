"""Quantized tensors, which are held as their stored integers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from literal.dtypes import DType
from refutil.numerics.program import Value
from refutil.stablehlo.element_types import Quantization
from refutil.stablehlo.module import Variable
from refutil.stablehlo.step import Rule, Step, number


def in_expressed_types(rule: Rule) -> Rule:
    """Arithmetic dequantizes its operands, and quantizes its results."""

    def translate(step: Step, *operands: Value) -> Sequence[Value]:
        pairs = zip(step.op.operands, operands, strict=True)
        floats = [dequantized(step, variable, value) for variable, value in pairs]
        wanted = [Value(x.type.shape, expressed_type(x)) for x in step.op.results]
        made = rule(replace(step, results=wanted), *floats)
        pairs = zip(step.op.results, [made] if isinstance(made, Value) else made, strict=True)
        return [quantized(step, variable, value) for variable, value in pairs]

    return translate


def expressed_type(variable: Variable) -> DType:
    quantization = variable.type.quantization
    return quantization.expressed if quantization else variable.type.dtype


def dequantized(step: Step, variable: Variable, stored: Value) -> Value:
    if (quantization := variable.type.quantization) is None:
        return stored
    scale, zero_point = _parameters(quantization, len(stored.shape), np.dtype(np.int64))
    steps = step.each("sub", step.converted(stored, np.int64), zero_point)
    return step.each("mul", step.converted(steps, quantization.expressed), scale)


def quantized(step: Step, variable: Variable, value: Value) -> Value:
    if (quantization := variable.type.quantization) is None:
        return value
    dtype = quantization.expressed
    scale, zero_point = _parameters(quantization, len(value.shape), dtype)
    steps = step.each("add", step.each("div", step.converted(value, dtype), scale), zero_point)
    low, high = (number(each, dtype) for each in quantization.limits)
    whole = step.each("round", step.each("clamp", low, steps, high), ties_away=False)
    stored = step.converted(whole, quantization.storage)
    return step.unspecified(stored, "quantizes a NaN", lambda: step.test("ne", value, value))


def _parameters(quantization: Quantization, rank: int, offset_type: DType) -> tuple[Value, Value]:
    shape = [-1 if axis == quantization.axis else 1 for axis in range(rank)]
    shape = [] if quantization.axis is None else shape
    return (
        Value.constant(np.reshape(quantization.scales, shape), quantization.expressed),
        Value.constant(np.reshape(quantization.zero_points, shape), offset_type),
    )


RULES: dict[str, Rule] = dict.fromkeys(
    ("stablehlo.uniform_dequantize", "stablehlo.uniform_quantize"),
    in_expressed_types(lambda step, operand: operand),
)
