"""MUL."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import ops, quant
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    FLOAT32_EVEN,
    REQUANTIZATIONS,
    Quantization,
    Quantized,
)
from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._arithmetic import Scales, is_plain, offsets, quantizations, unquantized
from refutil.tflite.kernels._arm import RNDNU
from refutil.tflite.kernels._binary_samples import POOL, ROWS, SHAPE, arithmetic_cases, loop_cases
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.kernels._limits import INFINITIES, activation_range
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples, past_int16

# Earlier versions of LiteRT worked out the scale in float32.
_KNOWN = (*REQUANTIZATIONS, DOUBLE_ROUNDING_AWAY.with_precision("float32"))


def _samples(draw: Draw) -> Samples:
    if draw.dtype != draw.output_dtype:
        yield from _narrowing_cases(draw)
        return
    yield from arithmetic_cases(draw, 2 ** (4 * draw.dtype.itemsize - 1), may_wrap=True)

    def rounding(draw: Draw, rows: int) -> Sample:
        within = 2 * math.isqrt(draw.steps)  # so that the shift is short, and ties are common
        return draw.case("rounding", *(draw.operand((rows,), within=within) for _ in "12"))

    if draw.quantized:
        yield from rules_apart(draw, rounding, ROWS, POOL, with_rivals=True)
    yield from loop_cases(draw)
    if draw.has_zero_points:  # they pass 16 bits with no left shift, too few for LiteRT to wrap
        low, high = draw.ends
        values = np.linspace(low, high, 7).astype(draw.dtype)
        operands = (Quantized(values, draw.quantization(zero_point=low)) for _ in "12")
        yield past_int16(draw.case("largest_products", *operands))


def _narrowing_cases(draw: Draw) -> Samples:
    """The scales are fixed, and nothing broadcasts."""
    fraction = partial(draw.operand, SHAPE, Quantization(2**-15))
    target = replace(draw, dtype=draw.output_dtype)
    middle = Quantization(2**-7, target.ends[0] + 128)
    yield draw.case("typical", fraction(), fraction(), output=middle)
    yield draw.case("relu", fraction(), fraction(), output=middle, activation="RELU")
    for end, extreme in target.extreme_zero_points():
        output = Quantization(2**-7, extreme.zero_point)
        yield draw.case(f"zero_point_{end}", fraction(), fraction(), output=output)


@kernel(
    "MUL",
    types=["float32", "uint8", "int8", "int16", "int16->uint8", "int16->int8", "int32", "int64"],
    options_table="MulOptions",
    rules={
        **INFINITIES,
        "8-bit": Rules(
            DOUBLE_ROUNDING_AWAY, xnnpack=FLOAT32_EVEN, xnnpack_arm64=RNDNU, others=_KNOWN
        ),
        "int16": Rules(DOUBLE_ROUNDING_AWAY, others=_KNOWN),
    },
    floats=operator.mul,
    samples=_samples,
)
def mul(context: Context, input1: Tensor, input2: Tensor, *, activation: str = "NONE") -> Plan:
    """input1 * input2, broadcast. int16 may be quantized or plain."""
    if is_plain(context, input1, input2):
        return unquantized(np.multiply, context, input1, input2, activation)
    shape = broadcast_shape(input1, input2)
    first, second, output = scales = quantizations(context, input1, input2, strict=True)
    if context.dtype != input1.dtype:
        return _narrowing(context, shape, scales, activation)
    factors = first.scale, second.scale, output.scale
    context = context.delegated_if(2**-16 <= FLOAT32_EVEN.scale(*factors) < 2**8)
    choice = context.choose("int16" if context.dtype == np.int16 else "8-bit")
    rule = choice.requantization
    rescale = rule.prepare(*factors)

    def compute(values1: NDArray[Any], values2: NDArray[Any]) -> NDArray[Any]:
        factor1 = values1.astype(np.int32) - first.zero_point
        factor2 = values2.astype(np.int32) - second.zero_point
        return ops.apply_binary(np.multiply, factor1, factor2)

    return Plan(
        shape,
        context.dtype,
        compute,
        lambda products: rescale(products) + output.zero_point,
        activation_range(context, activation, rule),
        offsets(scales) | rule.parameters(*factors),
        choice=choice,
    )


def _narrowing(context: Context, shape: Shape, scales: Scales, activation: str) -> Plan:
    """The product of two 15-bit fractions as a 7-bit one, as in the cell of an LSTM."""
    first, second, output = scales
    if first.scale * second.scale / output.scale != 2**-23:
        raise UnsupportedError(
            f"from int16 to {context.dtype}, input1's scale * input2's / the output's must be "
            "2**-23: LiteRT assumes so, and ignores the scales"
        )

    def compute(values1: NDArray[Any], values2: NDArray[Any]) -> NDArray[Any]:
        product = quant.saturating_rounding_doubling_high_mul(values1, values2, bits=16)
        return quant.rounding_divide_by_pot(product, 8) + output.zero_point

    limits = quant.activation_range(activation, context.dtype, output)
    return Plan(shape, context.dtype, compute, limits=limits, parameters=offsets(scales))
