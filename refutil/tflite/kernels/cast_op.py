"""CAST."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Rule
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._moves import ANY_TYPE
from refutil.tflite.kernels._unary_samples import MATRIX
from refutil.tflite.samples import Draw, Samples

_TYPES = [name for name in ANY_TYPE if name != "uint64"]
NAN_TO_GREATEST = Rule("nan-to-greatest", "floats truncate and saturate; NaN is the greatest value")
NAN_TO_ZERO = Rule("nan-to-zero", "floats truncate and saturate; NaN is 0")


def _samples(draw: Draw) -> Samples:
    plain = replace(draw, quantized=False)
    if dtypes.is_float(draw.dtype) and dtypes.is_integer(draw.output_dtype):
        low, high = dtypes.integer_range(draw.output_dtype)
        reach = min(high - low, 2**20, int(dtypes.finfo(draw.dtype).max)) // 2 - 1
        middle = 0 if low else reach + 1
        yield plain.case("fractions", plain.values(MATRIX, middle, reach))
        beyond = dtypes.round_to([np.nan, 2.0 * low - 1, 2.0 * high, 0.5, -0.5], draw.dtype)
        yield plain.case("nan_and_saturation", np.resize(beyond, 19))
    else:
        values = plain.values(MATRIX)
        values[0] = plain.values(MATRIX[1:], within=2)
        values[-1, -1] = 0
        yield plain.case("typical", values)


@kernel(
    "CAST",
    types=[f"{source}->{result}" for source in _TYPES for result in _TYPES],
    options_table="CastOptions",
    rules={"float32 to integer": Rules(NAN_TO_GREATEST, tflm=NAN_TO_ZERO)},
    ignores=["in_data_type", "out_data_type"],
    floats="exact",
    samples=_samples,
)
def cast(context: Context, input: Tensor) -> Plan:
    """The stored values as `dtype`, whatever their quantization. Integers wrap."""
    if dtypes.is_float(input.dtype) and dtypes.is_integer(context.dtype):
        choice = context.choose("float32 to integer")
        nan = 0 if choice.rule == NAN_TO_ZERO else np.inf
        compute = partial(_truncate, dtype=context.dtype, nan=nan)
        return Plan(input.shape, context.dtype, compute, choice=choice)
    if dtypes.is_float(context.dtype):
        return Plan(input.shape, context.dtype, partial(_rounded, dtype=context.dtype))
    return Plan(input.shape, context.dtype, np.asarray)


def _rounded(values: NDArray[Any], dtype: dtypes.DType) -> NDArray[Any]:
    """LiteRT reaches float16 by way of float32, and so may round twice."""
    single = dtypes.round_to(values, np.float32) if dtype == np.float16 else values
    return dtypes.widen(dtypes.round_to(single, dtype))


def _truncate(values: NDArray[Any], dtype: dtypes.DType, nan: float) -> NDArray[Any]:
    least, greatest = dtypes.integer_range(dtype)
    values = np.nan_to_num(dtypes.widen(values), nan=nan)
    # A float holds greatest + 1, which is a power of two, where it may not hold greatest.
    fits = values < float(greatest + 1)
    return np.where(fits, np.maximum(values, float(least)).astype(dtype), greatest)
