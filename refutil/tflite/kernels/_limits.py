"""The limits of a fused activation, which XNNPACK works out its own way."""

from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil import quant
from refutil.quant import FLOAT32_EVEN, Quantization, Rule
from refutil.tflite.kernel import Context, Plan, Rules, Shape
from refutil.tflite.kernels._arm import RNDNU, RNDNU16
from refutil.tflite.plan import CLAMP_INFINITIES, KEEP_INFINITIES

FUSED_SUM = Rule(
    "fused-21-bit",
    "each input times a 21-bit multiplier, summed, then one right shift with ties up",
)
_OF_XNNPACK = FLOAT32_EVEN, FUSED_SUM, RNDNU, RNDNU16


INFINITIES = {"float32": Rules(CLAMP_INFINITIES, xnnpack=KEEP_INFINITIES)}
"""The rules of a float op that has a fused activation."""


def activated_float(context: Context, shape: Shape, activation: str, **fields: Any) -> Plan:
    """The plan for such an op."""
    choice = context.choose("float32")
    limits = float_range(context, activation, clamps=choice.rule != KEEP_INFINITIES)
    return Plan(shape, context.dtype, limits=limits, choice=choice, **fields)


def float_range(context: Context, activation: str, *, clamps: bool) -> tuple[float, float]:
    """The least and greatest output of a float op, which is finite if it `clamps` infinities."""
    low, high = quant.activation_range(activation, np.float32)
    largest = float(dtypes.finfo(context.dtype).max) if clamps else np.inf
    return max(low, -largest), min(high, largest)


def activation_range(context: Context, activation: str, rule: Rule) -> tuple[float, float]:
    """The least and greatest output of a quantized op that follows `rule`."""
    limits = quant.activation_range(activation, context.dtype, context.quantization)
    if rule not in _OF_XNNPACK or context.quantization is None:
        return limits
    return xnnpack_range(activation, context.dtype, context.quantization)


def xnnpack_range(activation: str, dtype: DType, quantization: Quantization) -> tuple[int, int]:
    """XNNPACK adds the zero point in float32, and rounds ties to even."""
    scale, zero_point = quantization.along(())
    real = np.array(quant.ACTIVATIONS[activation], np.float32)
    with np.errstate(over="ignore"):
        steps = np.rint(real / scale + zero_point.astype(np.float32))
    low, high = np.clip(steps, *dtypes.integer_range(dtype))
    return int(low), int(high)
