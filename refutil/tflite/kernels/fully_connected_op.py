"""FULLY_CONNECTED."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    FLOAT64_AWAY,
    SINGLE_ROUNDING,
    SINGLE_ROUNDING_16,
)
from refutil.tflite.kernel import (
    EIGHT_BIT,
    Constant,
    Context,
    Plan,
    Rules,
    Shape,
    Tensor,
    Trait,
    kernel,
)
from refutil.tflite.kernels._arm import RNDNU, RNDNU16, is_matrix_vector
from refutil.tflite.kernels._checks import require, require_rank
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.kernels._weighted import (
    ONE_SCALE_RULES,
    UNSET,
    Products,
    check_types,
    flat,
    type_variant,
    weighted_sum,
)
from refutil.tflite.kernels._weighted_samples import (
    DEPTH,
    Layer,
    layer_case,
    layer_cases,
    narrow_bias_cases,
    rounding_cases,
)
from refutil.tflite.samples import Draw, Samples

_AWAY, _UP, _NARROW = DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP, SINGLE_ROUNDING_16
_ONCE = SINGLE_ROUNDING
_Rules = partial(Rules, others=ONE_SCALE_RULES)
_Int8 = partial(_Rules, FLOAT64_AWAY, litert=_UP, xnnpack=FLOAT32_EVEN, tflm=_AWAY)
_Uint8 = partial(_Int8, xnnpack_arm64=RNDNU, others=[*ONE_SCALE_RULES, RNDNU16])


def _in_floats(
    input: Traced, filter: Traced, bias: Traced | None = None, *, shape: Shape
) -> Traced:
    rows = input.reshape(math.prod(shape[:-1]), filter.shape[1])
    return maths.dot_rows(rows, filter, *flat(bias)).reshape(*shape)


def _samples(draw: Draw) -> Samples:
    typical = Layer((5, 19), (19, 19), per_channel=False)
    layers = {
        "typical": typical,
        "one_row": Layer((1, 67), (7, 67), per_channel=False),
        "short": Layer((4, 3), (3, 3), per_channel=False),
        "flattened": Layer((2, 2, 3, 2), (5, 12), per_channel=False),
        "keep_num_dims": Layer((2, 3, 7), (5, 7), 0, {"keep_num_dims": True}, per_channel=False),
    }
    if draw.dtype == draw.output_dtype:  # LiteRT needs a bias to widen
        layers["no_bias"] = replace(typical, bias=None)
    yield from layer_cases(draw, layers, Layer((2, 9 * DEPTH), (3, 9 * DEPTH), per_channel=False))
    yield from rounding_cases(draw, "rounding", typical, rows=7)
    if draw.output_dtype in EIGHT_BIT:
        one_row = Layer((1, 9), (131, 9), per_channel=False)
        yield layer_case(replace(draw, ties=True), "matrix_vector", one_row, within=16, peak=2)
    if draw.quantized and draw.dtype != np.uint8:
        per_channel = replace(typical, per_channel=True)
        yield layer_case(draw, "per_channel", per_channel)
        yield from rounding_cases(draw, "per_channel_rounding", per_channel, rows=7)
    yield from narrow_bias_cases(draw, typical, rows=7)
    if draw.dtype == np.int16:
        yield from rounding_cases(draw, "no_bias_rounding", layers["no_bias"], 7, with_rivals=False)


@kernel(
    "FULLY_CONNECTED",
    types=["float32", "uint8", "uint8->int16", "int8", "int16"],
    options_table="FullyConnectedOptions",
    rules={
        **INFINITIES,
        "uint8": _Uint8(litert_arm64=_ONCE),
        "uint8, matrix-vector": _Uint8(),
        "int8": _Int8(litert_arm64=_ONCE),
        "int8, matrix-vector": _Int8(),
        "int16, int32 bias": _Rules(FLOAT64_AWAY, litert=_UP, tflm=_AWAY, litert_arm64=_ONCE),
        "int16, int64 bias": _Rules(FLOAT64_AWAY, tflm=_NARROW),
        "int16, no bias": _Rules(FLOAT64_AWAY, litert=_UP, tflm=_NARROW, litert_arm64=_ONCE),
        "int16, filter zero point": _Rules(FLOAT64_AWAY),
        "int16, int16 filter": _Rules(_NARROW),
    },
    ignores=["asymmetric_quantize_inputs"],  # of hybrid weights, which are refused
    floats=_in_floats,
    samples=_samples,
    traits=Trait.XNNPACK_TAKES_ANY_WEIGHTS,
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

    variant = _variant(input, filter, bias, quantized_bias_type)
    if input.dtype in EIGHT_BIT and is_matrix_vector(shape, depth):
        variant += ", matrix-vector"
    has_offset = filter.dtype == np.int8 and _has_zero_point(filter)
    context = context.delegated_if(context.dtype == input.dtype and not has_offset)
    products = Products(multiply, shape, takes_filter_offset=True, settings={"shape": shape})
    return weighted_sum(context, variant, products, (input, filter, bias), activation)


def _variant(input: Tensor, filter: Tensor, bias: Tensor | None, quantized_bias_type: str) -> str:
    by_bias = type_variant(input, bias, quantized_bias_type)
    if input.dtype != np.int16:
        return by_bias
    if filter.dtype == np.int16:
        return "int16, int16 filter"
    if _has_zero_point(filter):
        return "int16, filter zero point"
    return "int16, no bias" if bias is None and quantized_bias_type == UNSET else by_bias


def _has_zero_point(filter: Tensor) -> bool:
    return filter.quantization is not None and any(filter.quantization.zero_points)
