"""ADD."""

import numpy as np

from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._arithmetic import add_or_sub, is_plain, sum_rules, unquantized
from refutil.tflite.kernels._vector_add import VECTOR_ADD
from refutil.tflite.plan import Context, Plan


@kernel(
    "ADD",
    types=["float32", "uint8", "int8", "int16", "int32", "int64"],
    options_table="AddOptions",
    rules=sum_rules(litert=VECTOR_ADD),
)
def add(
    context: Context,
    input1: Tensor,
    input2: Tensor,
    *,
    activation: str = "NONE",
    pot_scale_int16: bool = True,
) -> Plan:
    """input1 + input2, broadcast. int16 may be quantized or plain."""
    if is_plain(context, input1, input2):
        return unquantized(np.add, context, input1, input2, activation)
    return add_or_sub(np.add, context, input1, input2, activation, pot_scale_int16)
