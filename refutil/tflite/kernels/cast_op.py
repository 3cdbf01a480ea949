"""CAST."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Rule
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import EVERY_TYPE
from refutil.tflite.plan import Context, Plan
from refutil.tflite.profiles import Rules

NAN_TO_GREATEST = Rule("nan-to-greatest", "floats truncate and saturate; NaN is the greatest value")
NAN_TO_ZERO = Rule("nan-to-zero", "floats truncate and saturate; NaN is 0")


@kernel(
    "CAST",
    types=[f"{source}->{result}" for source in EVERY_TYPE for result in EVERY_TYPE],
    options_table="CastOptions",
    rules={"float32 to integer": Rules(NAN_TO_GREATEST, tflm=NAN_TO_ZERO)},
    ignores=["in_data_type", "out_data_type"],
)
def cast(context: Context, input: Tensor) -> Plan:
    """The stored values as `dtype`, whatever their quantization. Integers wrap."""
    if dtypes.is_float(input.dtype) and dtypes.is_integer(context.dtype):
        nan = 0 if context.rule("float32 to integer") == NAN_TO_ZERO else np.inf
        return Plan(input.shape, context.dtype, partial(_truncate, dtype=context.dtype, nan=nan))
    return Plan(input.shape, context.dtype, np.asarray)


def _truncate(values: NDArray[Any], dtype: dtypes.DType, nan: float) -> NDArray[Any]:
    least, greatest = dtypes.integer_range(dtype)
    values = np.nan_to_num(values, nan=nan)
    # A float holds greatest + 1, which is a power of two, where it may not hold greatest.
    fits = values < float(greatest + 1)
    return np.where(fits, np.maximum(values, float(least)).astype(dtype), greatest)
