"""SUB."""

import numpy as np

from refutil.quant import DOUBLE_ROUNDING_AWAY
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._arithmetic import add_or_sub, sum_rules, unquantized
from refutil.tflite.plan import Context, Plan


@kernel(
    "SUB",
    types=["float32", "uint8", "int8", "int16", "int32", "int64"],
    options_table="SubOptions",
    rules=sum_rules(litert=DOUBLE_ROUNDING_AWAY),
)
def sub(
    context: Context,
    input1: Tensor,
    input2: Tensor,
    *,
    activation: str = "NONE",
    pot_scale_int16: bool = True,
) -> Plan:
    """input1 - input2, broadcast."""
    if input1.dtype.name in ("float32", "int32", "int64"):
        return unquantized(np.subtract, context, input1, input2, activation)
    return add_or_sub(np.subtract, context, input1, input2, activation, pot_scale_int16)
