"""What XNNPACK does its own way, in more than one op."""

import numpy as np

from literal import dtypes
from refutil import quant
from refutil.quant import FLOAT32_EVEN, Rule
from refutil.tflite.plan import Context

FUSED_SUM = Rule(
    "fused-21-bit",
    "each input times a 21-bit multiplier, summed, then one right shift with ties up",
)


def activation_range(context: Context, activation: str) -> tuple[float, float]:
    """The output's limits. XNNPACK's rules add the zero point in float32 and round ties to even."""
    limits = quant.activation_range(activation, context.dtype, context.quantization)
    if context.chosen not in (FLOAT32_EVEN, FUSED_SUM) or context.quantization is None:
        return limits
    scale, zero_point = context.quantization.along(())
    real = np.array(quant.ACTIVATIONS[activation], np.float32)
    with np.errstate(over="ignore"):
        steps = np.rint(real / scale + zero_point.astype(np.float32))
    low, high = np.clip(steps, *dtypes.integer_range(context.dtype))
    return int(low), int(high)
