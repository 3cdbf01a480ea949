"""MAXIMUM and MINIMUM."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Rule
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._binary_samples import binary_cases, loop_cases
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.kernels._output import inherited
from refutil.tflite.samples import Draw, Samples

_TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64", "float16"]

NAN_GIVES_SECOND = Rule("nan-gives-second", "input2, if the two are equal or either is NaN")
NAN_GIVES_NAN = Rule("nan-gives-nan", "NaN if either is NaN, and -0 is less than 0")
_RULES = {"floats": Rules(NAN_GIVES_SECOND, xnnpack_arm64=NAN_GIVES_NAN)}


def _samples(draw: Draw) -> Samples:
    yield from binary_cases(draw)
    if dtypes.is_float(draw.dtype):
        first, second = draw.values((2, 19))
        first[::3] = second[::4] = np.nan
        yield draw.case("nan", first, second)
    yield from loop_cases(draw, draw.shared_quantization())


@kernel(
    "MAXIMUM",
    types=_TYPES,
    options_table="MaximumMinimumOptions",
    rules=_RULES,
    floats="exact",
    samples=_samples,
)
def maximum(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The greater of input1 and input2, broadcast."""
    return _pairwise(np.greater, context, input1, input2)


@kernel(
    "MINIMUM",
    types=_TYPES,
    options_table="MaximumMinimumOptions",
    rules=_RULES,
    floats="exact",
    samples=_samples,
)
def minimum(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The lesser of input1 and input2, broadcast."""
    return _pairwise(np.less, context, input1, input2)


def _pairwise(beats: np.ufunc, context: Context, input1: Tensor, input2: Tensor) -> Plan:
    shape = broadcast_shape(input1, input2)
    output = inherited(context, input1=input1, input2=input2)
    choice = context.choose("floats") if dtypes.is_float(input1.dtype) else None

    def compute(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
        wins = beats(a, b)
        if choice and choice.rule == NAN_GIVES_NAN:
            wins = wins | np.isnan(a) | ((a == b) & beats(np.signbit(b), np.signbit(a)))
        return np.where(wins, a, b)

    return Plan(shape, input1.dtype, compute, quantization=output, choice=choice)
