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
from refutil.tflite.kernels._hybrid import (
    ASYMMETRIC_AWAY,
    ASYMMETRIC_BY_8,
    ASYMMETRIC_EVEN,
    SYMMETRIC_AWAY,
    UNQUANTIZED,
    hybrid_rules,
    hybrid_variant,
    is_hybrid,
)
from refutil.tflite.kernels._hybrid_layers import BFLOAT16_SCALES, Hybrid, special_cases
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.kernels._path_samples import path_cases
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
from refutil.tflite.packing import PACKED_BITS
from refutil.tflite.samples import Draw, Samples

_AWAY, _UP, _NARROW = DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP, SINGLE_ROUNDING_16
_ONCE = SINGLE_ROUNDING
_Rules = partial(Rules, others=ONE_SCALE_RULES)
_Int8 = partial(_Rules, FLOAT64_AWAY, litert=_UP, xnnpack=FLOAT32_EVEN, tflm=_AWAY)
_Uint8 = partial(_Int8, xnnpack_arm64=RNDNU, others=[*ONE_SCALE_RULES, RNDNU16])
_SPARSE_VERSION = 8  # as converters mark a sparse filter, which XNNPACK leaves to LiteRT
_HYBRID = {
    **hybrid_rules(delegated=True),
    # LiteRT's optimized kernels for int4 take no notice of `asymmetric_quantize_inputs`.
    **special_cases("4-bit kernel", litert=SYMMETRIC_AWAY, litert_arm64=SYMMETRIC_AWAY),
    "hybrid, blocks": Rules(
        ASYMMETRIC_BY_8,
        litert_arm64=ASYMMETRIC_AWAY,
        xnnpack=BFLOAT16_SCALES,
        others=[ASYMMETRIC_EVEN, UNQUANTIZED],
    ),
}


def _in_floats(
    input: Traced,
    filter: Traced,
    bias: Traced | None = None,
    *,
    shape: Shape,
    hybrid: Hybrid | None = None,
) -> Traced:
    rows = input.reshape(math.prod(shape[:-1]), filter.shape[1])
    if hybrid:
        rows, filter = hybrid.operands(rows, filter)
    sums = maths.dot_rows(rows, filter, *flat(bias))
    return (hybrid.with_cancellation(sums, rows) if hybrid else sums).reshape(*shape)


def _cases_of_whole_blocks(draw: Draw) -> Samples:
    """For the kernels that need rows of whole blocks."""
    typical = Layer((5, 64), (19, 64))
    layers = {
        "typical": typical,
        "one_row": Layer((1, 96), (7, 96)),
        "keep_num_dims": Layer((2, 3, 32), (5, 32), 0, {"keep_num_dims": True}),
        "no_bias": replace(typical, bias=None),
    }
    yield from layer_cases(draw, layers, Layer((2, 512), (4, 512)))
    yield from _cases_of_rules(draw, "rounding", typical)


def _cases_of_rules(draw: Draw, name: str, layer: Layer) -> Samples:
    yield from rounding_cases(draw, name, layer, rows=7)
    if not draw.quantized:
        asymmetric = replace(layer, options={"asymmetric_quantize_inputs": True})
        yield from rounding_cases(draw, f"asymmetric_{name}", asymmetric, rows=7)


def _samples(draw: Draw) -> Samples:
    if draw.weights in ("int4-blocks", "sparse-int8"):
        yield from _cases_of_whole_blocks(draw)
        return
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
    yield from _cases_of_rules(draw, "rounding", typical)
    if draw.weights:  # some kernels need rows of whole bytes or blocks
        yield layer_case(draw, "even_rows", even := Layer((5, 36), (19, 36)))
        yield from _cases_of_rules(draw, "even_rows_rounding", even)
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
    yield from _cases_of_paths(draw)


def _cases_of_paths(draw: Draw) -> Samples:
    leftovers = Layer((3, 22), (11, 22), per_channel=False)
    layers = {
        "leftovers": leftovers,
        "whole_vectors": Layer((4, 64), (16, 64), per_channel=False),
        "one_unit": Layer((5, 21), (1, 21), per_channel=False),
        "sequence": Layer((1, 5, 12), (6, 12), 0, {"keep_num_dims": True}, per_channel=False),
    }
    if draw.dtype == np.int8 and not draw.weights:
        layers["per_channel_leftovers"] = replace(leftovers, per_channel=True)
        layers["per_channel_two_units"] = Layer((3, 21), (2, 21))
        layers["filter_zero_point_two_units"] = Layer(
            (3, 21), (2, 21), per_channel=False, filter_zero_point=5
        )
        layers["filter_zero_point"] = replace(leftovers, filter_zero_point=-7)
    tiled = "leftovers", "per_channel_leftovers", "filter_zero_point"
    if draw.dtype == draw.output_dtype:
        yield from path_cases(draw, layers, tiled)


@kernel(
    "FULLY_CONNECTED",
    types=["float32", "uint8", "uint8->int16", "int8", "int16"],
    options_table="FullyConnectedOptions",
    rules={
        **INFINITIES,
        **_HYBRID,
        "uint8": _Uint8(litert_arm64=_ONCE),
        "uint8, matrix-vector": _Uint8(),
        "int8": _Int8(litert_arm64=_ONCE),
        "int8, matrix-vector": _Int8(),
        "int8, sparse": _Rules(_AWAY),
        "int16, int32 bias": _Rules(FLOAT64_AWAY, litert=_UP, tflm=_AWAY, litert_arm64=_ONCE),
        "int16, int64 bias": _Rules(FLOAT64_AWAY, tflm=_NARROW),
        "int16, no bias": _Rules(FLOAT64_AWAY, litert=_UP, tflm=_NARROW, litert_arm64=_ONCE),
        "int16, filter zero point": _Rules(FLOAT64_AWAY),
        "int16, int16 filter": _Rules(_NARROW),
    },
    floats=_in_floats,
    samples=_samples,
    weights={
        "float32": ["int8", "int4", "int2", "int4-blocks", "sparse", "sparse-int8"],
        "int8": ["int4", "int2", "sparse-int8"],
        "int16": ["int4"],
    },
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
    asymmetric_quantize_inputs: bool = False,
    quantized_bias_type: str = UNSET,
) -> Plan:
    """input @ filter.T + bias, with the input cut into rows as long as the filter's."""
    narrow = "int4 int2"
    check_types(
        input, filter, bias, float32=f"uint8 {narrow}", int8=narrow, int16=f"int16 {narrow}"
    )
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
    if is_hybrid(input, filter):
        variant = _hybrid_variant(filter, asymmetric_quantize_inputs)
    elif input.dtype == np.int8 and filter.sparsity:
        variant += ", sparse"
    elif input.dtype in EIGHT_BIT and is_matrix_vector(shape, depth):
        variant += ", matrix-vector"
    context = context.delegated_if(context.dtype == input.dtype and _xnnpack_takes(input, filter))
    takes_offset = filter.dtype.name not in PACKED_BITS and not filter.sparsity
    products = Products(
        multiply, shape, takes_filter_offset=takes_offset, settings={"shape": shape}
    )
    plan = weighted_sum(context, variant, products, (input, filter, bias), activation)
    return replace(plan, version=_SPARSE_VERSION) if filter.sparsity else plan


def _xnnpack_takes(input: Tensor, filter: Tensor) -> bool:
    if filter.sparsity or filter.dtype == np.uint8:
        return not filter.sparsity and input.dtype == np.uint8
    if filter.quantization is None or filter.dtype == np.float32:
        return True
    units, depth = filter.shape
    return (
        not _has_zero_point(filter)
        and depth * PACKED_BITS.get(filter.dtype.name, 8) % 8 == 0
        and filter.quantization.block_size % 32 == 0
        and (filter.dtype.name != "int2" or len(filter.quantization.scales) == units)
    )


def _hybrid_variant(filter: Tensor, asymmetric: bool) -> str:
    if filter.quantization and filter.quantization.block_size:
        return "hybrid, blocks"
    units, depth = filter.shape
    fits = filter.dtype.name == "int4" and units >= 4 and depth >= 32 and depth % 2 == 0
    return hybrid_variant(asymmetric) + ", 4-bit kernel" * fits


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
