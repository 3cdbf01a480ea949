"""ARG_MAX and ARG_MIN."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantized, Rule
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._checks import axis_of, index_type, one_integer, require
from refutil.tflite.samples import Draw, Sample, Samples, int32s

SKIP_NAN = Rule("skip-nan", "NaN is passed over")
LEADING_NAN = Rule("leading-nan", "NaN is passed over, unless it comes first")

_INDEX_RULES = {"float32": Rules(SKIP_NAN, tflm=LEADING_NAN)}
_INDEX_TYPES = [
    f"{source}->{result}"
    for source in ("float32", "uint8", "int8", "int32", "bool")
    for result in ("int32", "int64")
]


def _samples(draw: Draw, way: int) -> Samples:
    def case(name: str, input: Any, axis: int) -> Sample:
        return draw.case(name, input, int32s([axis]), output_type=draw.output_dtype.name)

    yield case("last_axis", draw.operand((7, 35)), -1)
    yield case("first_axis", draw.operand((5, 19)), 0)
    yield case("middle_axis", draw.operand((2, 5, 3, 3)), 1)
    extreme, other = ((-2, -1) if dtypes.is_float(draw.dtype) else draw.ends)[::way]
    alone, repeated = np.eye(19, dtype=bool), np.triu(np.ones((19, 19), bool))
    masks = {"every_place": alone, "first_of_equals": repeated}
    for name, mask in (masks | {"long_axis": np.eye(2, 300, 290, dtype=bool)}).items():
        values = np.where(mask, extreme, other).astype(draw.dtype)
        yield case(name, Quantized(values, draw.quantization()) if draw.quantized else values, 1)
    if dtypes.is_float(draw.dtype):
        values = draw.values((2, 19))
        values[0, 0] = values[1, 7] = np.nan
        yield case("nan", values, 1)
    elif dtypes.is_integer(draw.dtype):  # no value beats a search that starts from a constant
        values = np.where(alone, other - way, other).astype(draw.dtype)
        input = Quantized(values, draw.quantization()) if draw.quantized else values
        yield case("far_end", input, 1)


@kernel(
    "ARG_MAX",
    types=_INDEX_TYPES,
    options_table="ArgMaxOptions",
    rules=_INDEX_RULES,
    samples=partial(_samples, way=-1),
)
def arg_max(context: Context, input: Tensor, axis: Constant, *, output_type: str = "int32") -> Plan:
    """The first index of the greatest value along `axis`."""
    return _first_index(np.fmax, context, input, axis, output_type)


@kernel(
    "ARG_MIN",
    types=_INDEX_TYPES,
    options_table="ArgMinOptions",
    rules=_INDEX_RULES,
    samples=partial(_samples, way=1),
)
def arg_min(context: Context, input: Tensor, axis: Constant, *, output_type: str = "int32") -> Plan:
    """The first index of the least value along `axis`."""
    return _first_index(np.fmin, context, input, axis, output_type)


def _first_index(
    choose: np.ufunc, context: Context, input: Tensor, axis: Constant, output_type: str
) -> Plan:
    dtype = index_type("output_type", output_type)
    along = axis_of("input", input, one_integer("axis", axis))
    require(input.shape[along], f"input {input} is empty along axis {along}")
    choice = context.choose("float32") if input.dtype == np.float32 else None
    nan_leads = choice and choice.rule == LEADING_NAN

    def compute(values: NDArray[Any]) -> Any:
        index = np.argmax(values == choose.reduce(values, along, keepdims=True), along)
        return np.where(np.isnan(values.take(0, along)), 0, index) if nan_leads else index

    return Plan(input.shape[:along] + input.shape[along + 1 :], dtype, compute, choice=choice)
