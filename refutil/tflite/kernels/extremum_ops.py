"""MAXIMUM, MINIMUM, ARG_MAX and ARG_MIN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Rule
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import axis_of, broadcast_shape, require, require_type
from refutil.tflite.kernels._output import inherited
from refutil.tflite.plan import Constant, Context, Plan
from refutil.tflite.profiles import Rules

SKIP_NAN = Rule("skip-nan", "NaN is passed over")
LEADING_NAN = Rule("leading-nan", "NaN is passed over, unless it comes first")

_INDEX_RULES = {"float32": Rules(SKIP_NAN, tflm=LEADING_NAN)}
_TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64"]
_INDEX_TYPES = [
    f"{source}->{result}"
    for source in ("float32", "uint8", "int8", "int32", "bool")
    for result in ("int32", "int64")
]


@kernel("MAXIMUM", types=_TYPES, options_table="MaximumMinimumOptions")
def maximum(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The greater of input1 and input2, broadcast; input2 if either is NaN."""
    return _pairwise(np.greater, context, input1, input2)


@kernel("MINIMUM", types=_TYPES, options_table="MaximumMinimumOptions")
def minimum(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """The lesser of input1 and input2, broadcast; input2 if either is NaN."""
    return _pairwise(np.less, context, input1, input2)


@kernel("ARG_MAX", types=_INDEX_TYPES, options_table="ArgMaxOptions", rules=_INDEX_RULES)
def arg_max(context: Context, input: Tensor, axis: Constant, *, output_type: str = "int32") -> Plan:
    """The first index of the greatest value along `axis`."""
    return _first_index(np.fmax, context, input, axis, output_type)


@kernel("ARG_MIN", types=_INDEX_TYPES, options_table="ArgMinOptions", rules=_INDEX_RULES)
def arg_min(context: Context, input: Tensor, axis: Constant, *, output_type: str = "int32") -> Plan:
    """The first index of the least value along `axis`."""
    return _first_index(np.fmin, context, input, axis, output_type)


def _pairwise(beats: np.ufunc, context: Context, input1: Tensor, input2: Tensor) -> Plan:
    shape = broadcast_shape(input1, input2)
    output = inherited(context, input1=input1, input2=input2)
    return Plan(shape, input1.dtype, lambda a, b: np.where(beats(a, b), a, b), quantization=output)


def _first_index(
    choose: np.ufunc, context: Context, input: Tensor, axis: Constant, output_type: str
) -> Plan:
    dtype = dtypes.element_type(output_type)
    require(dtype.name in ("int32", "int64"), f"output_type must be int32 or int64, got {dtype}")
    require_type("axis", axis, "int32", "int64")
    require(axis.size == 1, f"axis must be one number, got {axis}")
    along = axis_of("input", input, axis.data.item())
    require(input.shape[along], f"input {input} is empty along axis {along}")
    nan_leads = input.dtype == np.float32 and context.rule("float32") == LEADING_NAN

    def compute(values: NDArray[Any]) -> Any:
        index = np.argmax(values == choose.reduce(values, along, keepdims=True), along)
        return np.where(np.isnan(values.take(0, along)), 0, index) if nan_leads else index

    return Plan(input.shape[:along] + input.shape[along + 1 :], dtype, compute)
