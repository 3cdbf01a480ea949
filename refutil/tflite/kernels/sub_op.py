"""SUB."""

import operator
from functools import partial

import numpy as np

from refutil.quant import DOUBLE_ROUNDING_AWAY
from refutil.tflite.kernel import QUANTIZED, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._arithmetic import add_or_sub, sum_rules, unquantized
from refutil.tflite.kernels._binary_samples import sum_cases


@kernel(
    "SUB",
    types=["float32", "uint8", "int8", "int16", "int32", "int64"],
    options_table="SubOptions",
    rules=sum_rules(litert=DOUBLE_ROUNDING_AWAY),
    floats=operator.sub,
    samples=partial(sum_cases, sign=-1),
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
    if input1.dtype not in QUANTIZED:
        return unquantized(np.subtract, context, input1, input2, activation)
    return add_or_sub(np.subtract, context, input1, input2, activation, pot_scale_int16)
