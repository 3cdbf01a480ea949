"""FLOOR."""

import numpy as np

from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.plan import Context, Plan


@kernel("FLOOR", types=["float32"])
def floor(context: Context, input: Tensor) -> Plan:
    """The greatest whole number that is not above x."""
    return Plan(input.shape, input.dtype, np.floor)
