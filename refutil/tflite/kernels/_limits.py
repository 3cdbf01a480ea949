"""The limits of a fused activation, which XNNPACK works out its own way."""

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil import quant
from refutil.quant import FLOAT32_EVEN, Quantization, Rule
from refutil.tflite.plan import Context
from refutil.tflite.profiles import KEEPS_INFINITIES

FUSED_SUM = Rule(
    "fused-21-bit",
    "each input times a 21-bit multiplier, summed, then one right shift with ties up",
)


def activation_range(context: Context, activation: str) -> tuple[float, float]:
    """The least and greatest output of the op that `context` has chosen its rule for."""
    low, high = quant.activation_range(activation, context.dtype, context.quantization)
    if dtypes.is_float(context.dtype):
        if context.profile == KEEPS_INFINITIES and context.delegated:
            return low, high
        largest = float(np.finfo(np.float32).max)  # the others clamp even an infinity
        return max(low, -largest), min(high, largest)
    if context.chosen not in (FLOAT32_EVEN, FUSED_SUM) or context.quantization is None:
        return low, high
    return xnnpack_range(activation, context.dtype, context.quantization)


def xnnpack_range(activation: str, dtype: DType, quantization: Quantization) -> tuple[int, int]:
    """XNNPACK adds the zero point in float32, and rounds ties to even."""
    scale, zero_point = quantization.along(())
    real = np.array(quant.ACTIVATIONS[activation], np.float32)
    with np.errstate(over="ignore"):
        steps = np.rint(real / scale + zero_point.astype(np.float32))
    low, high = np.clip(steps, *dtypes.integer_range(dtype))
    return int(low), int(high)
