"""MUL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import ops, quant
from refutil.quant import DOUBLE_ROUNDING_AWAY, FLOAT32_EVEN, REQUANTIZATIONS
from refutil.tflite.graph import Shape, Tensor, UnsupportedError
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._arithmetic import (
    Scales,
    is_plain,
    offsets,
    quantizations,
    unquantized,
    xnnpack_broadcasts,
)
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.kernels._limits import activation_range
from refutil.tflite.plan import Context, Plan
from refutil.tflite.profiles import Rules

# Earlier versions of LiteRT worked out the scale in float32.
_KNOWN = (*REQUANTIZATIONS, DOUBLE_ROUNDING_AWAY.with_precision("float32"))


@kernel(
    "MUL",
    types=["float32", "uint8", "int8", "int16", "int16->uint8", "int16->int8", "int32", "int64"],
    options_table="MulOptions",
    rules={
        "8-bit": Rules(DOUBLE_ROUNDING_AWAY, xnnpack=FLOAT32_EVEN, others=_KNOWN),
        "int16": Rules(DOUBLE_ROUNDING_AWAY, others=_KNOWN),
    },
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
    in_range = bool(2**-16 <= FLOAT32_EVEN.scale(*factors) < 2**8)
    context.delegated &= in_range and xnnpack_broadcasts(shape)
    rule = context.requantization("int16" if context.dtype == np.int16 else "8-bit")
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
        activation_range(context, activation),
        offsets(scales) | rule.parameters(*factors),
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

    limits = activation_range(context, activation)
    return Plan(shape, context.dtype, compute, limits=limits, parameters=offsets(scales))
