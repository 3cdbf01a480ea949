"""LOGICAL_AND, LOGICAL_OR and LOGICAL_NOT."""

import numpy as np

from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._binary_samples import binary_cases
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.kernels._unary_samples import unary_cases


@kernel("LOGICAL_AND", types=["bool"], options_table="LogicalAndOptions", samples=binary_cases)
def logical_and(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 and input2, broadcast."""
    return Plan(broadcast_shape(input1, input2), context.dtype, np.logical_and)


@kernel("LOGICAL_OR", types=["bool"], options_table="LogicalOrOptions", samples=binary_cases)
def logical_or(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 or input2, broadcast."""
    return Plan(broadcast_shape(input1, input2), context.dtype, np.logical_or)


@kernel("LOGICAL_NOT", types=["bool"], options_table="LogicalNotOptions", samples=unary_cases)
def logical_not(context: Context, input: Tensor) -> Plan:
    """not input."""
    return Plan(input.shape, context.dtype, np.logical_not)
