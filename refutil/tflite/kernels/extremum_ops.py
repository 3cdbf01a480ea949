"""MAXIMUM and MINIMUM."""

import numpy as np

from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._binary_samples import binary_cases
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.kernels._output import inherited

_TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64", "float16"]


@kernel(
    "MAXIMUM",
    types=_TYPES,
    options_table="MaximumMinimumOptions",
    floats="exact",
    samples=binary_cases,
)
def maximum(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The greater of input1 and input2, broadcast; input2 if either is NaN."""
    return _pairwise(np.greater, context, input1, input2)


@kernel(
    "MINIMUM",
    types=_TYPES,
    options_table="MaximumMinimumOptions",
    floats="exact",
    samples=binary_cases,
)
def minimum(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The lesser of input1 and input2, broadcast; input2 if either is NaN."""
    return _pairwise(np.less, context, input1, input2)


def _pairwise(beats: np.ufunc, context: Context, input1: Tensor, input2: Tensor) -> Plan:
    shape = broadcast_shape(input1, input2)
    output = inherited(context, input1=input1, input2=input2)
    return Plan(shape, input1.dtype, lambda a, b: np.where(beats(a, b), a, b), quantization=output)
