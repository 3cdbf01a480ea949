"""FULLY_CONNECTED."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    FLOAT64_AWAY,
    SINGLE_ROUNDING_16,
)
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import require, require_rank
from refutil.tflite.kernels._weighted import (
    ONE_SCALE_RULES,
    UNSET,
    Products,
    check_types,
    type_case,
    weighted_sum,
)
from refutil.tflite.plan import Constant, Context, Plan
from refutil.tflite.profiles import Rules

_AWAY, _UP, _NARROW = DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP, SINGLE_ROUNDING_16
_Rules = partial(Rules, others=ONE_SCALE_RULES)


@kernel(
    "FULLY_CONNECTED",
    types=["float32", "uint8", "uint8->int16", "int8", "int16"],
    options_table="FullyConnectedOptions",
    rules={
        "8-bit": _Rules(FLOAT64_AWAY, litert=_UP, xnnpack=FLOAT32_EVEN, tflm=_AWAY),
        "int16, int32 bias": _Rules(FLOAT64_AWAY, litert=_UP, tflm=_AWAY),
        "int16, int64 bias": _Rules(FLOAT64_AWAY, tflm=_NARROW),
        "int16, no bias": _Rules(FLOAT64_AWAY, litert=_UP, tflm=_NARROW),
        "int16, filter zero point": _Rules(FLOAT64_AWAY),
        "int16, int16 filter": _Rules(_NARROW),
    },
    ignores=["asymmetric_quantize_inputs"],  # of hybrid weights, which are refused
)
def fully_connected(
    context: Context,
    input: Tensor,
    filter: Constant,
    bias: Constant | None = None,
    *,
    activation: str = "NONE",
    keep_num_dims: bool = False,
    quantized_bias_type: str = UNSET,
) -> Plan:
    """input @ filter.T + bias, with the input cut into rows as long as the filter's."""
    check_types(input, filter, bias, "int16")
    require_rank("filter", filter, 2)
    units, depth = filter.shape
    if keep_num_dims:
        require(input.shape[-1:] == (depth,), f"input {input} must end in rows of {depth} values")
        shape = (*input.shape[:-1], units)
    else:
        require(input.size % depth == 0, f"input {input} does not divide into rows of {depth}")
        shape = (input.size // depth, units)

    def multiply(values: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        return np.reshape(values.reshape(-1, depth) @ weights.T, shape)

    case = _case(input, filter, bias, quantized_bias_type)
    has_offset = filter.dtype == np.int8 and _has_zero_point(filter)
    context.delegated &= context.dtype == input.dtype and not has_offset
    products = Products(multiply, shape, takes_filter_offset=True)
    return weighted_sum(context, case, products, (input, filter, bias), activation)


def _case(input: Tensor, filter: Tensor, bias: Tensor | None, quantized_bias_type: str) -> str:
    by_bias = type_case(input, bias, quantized_bias_type)
    if input.dtype != np.int16:
        return "8-bit"
    if filter.dtype == np.int16:
        return "int16, int16 filter"
    if _has_zero_point(filter):
        return "int16, filter zero point"
    return "int16, no bias" if bias is None and quantized_bias_type == UNSET else by_bias


def _has_zero_point(filter: Tensor) -> bool:
    return filter.quantization is not None and any(filter.quantization.zero_points)
