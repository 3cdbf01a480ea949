"""ADD."""

import operator
from functools import partial

import numpy as np

from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._arithmetic import add_or_sub, is_plain, sum_rules, unquantized
from refutil.tflite.kernels._binary_samples import sum_cases
from refutil.tflite.kernels._vector_add import VECTOR_ADD


@kernel(
    "ADD",
    types=["float32", "float16", "uint8", "int8", "int16", "int32", "int64"],
    options_table="AddOptions",
    rules=sum_rules(litert=VECTOR_ADD),
    floats=operator.add,
    samples=partial(sum_cases, sign=1),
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
