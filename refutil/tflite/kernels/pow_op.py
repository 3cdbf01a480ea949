"""POW."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import ops
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import broadcast_shape, require
from refutil.tflite.plan import Context, Plan


@kernel("POW", types=["float32", "int32"], options_table="PowOptions")
def pow(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 ** input2, broadcast. Integers wrap."""
    return Plan(broadcast_shape(input1, input2), input1.dtype, _power)


def _power(base: NDArray[Any], exponent: NDArray[Any]) -> NDArray[Any]:
    if dtypes.is_integer(base.dtype):
        least = exponent.min(initial=0)
        require(least >= 0, f"input2 is int32, so it must not be negative, got {least}")
    return ops.apply_binary(np.power, dtypes.widen(base), dtypes.widen(exponent))
