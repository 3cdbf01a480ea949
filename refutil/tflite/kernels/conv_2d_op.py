"""CONV_2D."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    REQUANTIZATIONS,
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
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._convolution import convolution, in_floats, require_images
from refutil.tflite.kernels._hybrid import hybrid_rules, hybrid_variant, is_hybrid
from refutil.tflite.kernels._hybrid_layers import BY_PIXEL, special_cases
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.kernels._path_samples import dilated, path_cases, strided
from refutil.tflite.kernels._weighted import (
    ONE_SCALE_RULES,
    UNSET,
    check_types,
    type_variant,
    weighted_sum,
)
from refutil.tflite.kernels._weighted_samples import (
    DEPTH,
    GEOMETRIES,
    ROUNDING,
    Geometry,
    Layer,
    layer_case,
    layer_cases,
    narrow_bias_cases,
    rounding_cases,
)
from refutil.tflite.samples import Draw, Samples

_AWAY, _UP, _ONCE = DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP, SINGLE_ROUNDING
_Int8 = partial(Rules, _AWAY, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS)
_Uint8 = partial(_Int8, xnnpack_arm64=RNDNU, others=[*ONE_SCALE_RULES, RNDNU16])

_PATHS: dict[str, Geometry] = {
    "3x3_leftovers": ((1, 3, 5, 2), (3, 3), 7, {}),
    "3x3_odd_depth": ((1, 3, 3, 3), (3, 3), 7, {}),
    "3x3_deep": ((1, 3, 5, DEPTH), (3, 3), 3, {"padding": "VALID"}),
    "3x3_stride_2": ((1, 6, 8, 3), (3, 3), 8, strided(2, 2)),
    "3x3_whole_vectors": ((1, 3, 4, 16), (3, 3), 8, {}),
    "3x3_valid": ((1, 5, 5, 16), (3, 3), 6, {"padding": "VALID"}),
    "dilated_strides": ((2, 7, 5, 3), (3, 3), 5, strided(2, 1, **dilated(3, 2))),
    "pointwise_leftovers": ((1, 3, 7, 6), (1, 1), 7, {}),
    "pointwise_strides": ((2, 7, 8, 7), (1, 1), 5, strided(2, 3)),
    "pointwise_stride_2": ((1, 4, 6, 16), (1, 1), 8, strided(2, 2)),
    "pointwise_whole_vectors": ((2, 4, 3, 32), (1, 1), 16, {}),
    "pointwise_one_pixel": ((1, 1, 1, 7), (1, 1), 3, {}),
    "many_channels": ((1, 1, 5, 259), (1, 1), 7, {}),
    "row_stride_2": ((1, 1, 12, 6), (1, 5), 5, strided(1, 2)),
    "row_stride_2_valid": ((1, 1, 10, 6), (1, 5), 5, strided(1, 2, padding="VALID")),
    "row_stride_3_valid": ((1, 1, 12, 4), (1, 4), 5, strided(1, 3, padding="VALID")),
    "row_long_filter": ((1, 1, 3, 4), (1, 7), 3, {}),
    "column": ((1, 7, 1, 4), (4, 1), 3, {}),
}
_GROUPED = {
    "groups_leftovers": Layer((2, 3, 3, 6), (14, 2, 3, 3)),
    "groups_pointwise": Layer((1, 2, 3, 8), (8, 1, 1, 4)),
    "groups_of_one": Layer((1, 3, 4, 5), (5, 3, 3, 1)),
}


def _samples(draw: Draw) -> Samples:
    def layer(image: Shape, size: Shape, count: int, options: dict[str, Any]) -> Layer:
        return Layer(image, (count, *size, image[3]), options=options)

    layers = {name: layer(*geometry) for name, geometry in GEOMETRIES.items()}
    deep = layer((2, 3, 3, DEPTH), (3, 3), 3, {"padding": "VALID"})
    yield from layer_cases(draw, layers, deep)
    yield from rounding_cases(draw, "rounding", layer(*ROUNDING))
    if draw.weights and not draw.quantized:
        one_scale = replace(layer(*ROUNDING), per_channel=False)
        yield from rounding_cases(draw, "one_scale_rounding", one_scale)
        for name, per_channel in ("3x3_rounding", True), ("3x3_one_scale_rounding", False):
            yield from rounding_cases(
                draw, name, replace(layers["typical"], per_channel=per_channel)
            )
    if draw.dtype in EIGHT_BIT:
        one_place = layer((1, 2, 2, 2), (2, 2), 131, {"padding": "VALID"})
        yield layer_case(replace(draw, ties=True), "matrix_vector", one_place, within=16, peak=2)
    grouped = Layer((1, 4, 4, 6), (10, 2, 2, 3))
    yield layer_case(draw, "groups", grouped)
    yield from rounding_cases(draw, "groups_rounding", grouped, with_rivals=False)
    yield from narrow_bias_cases(draw, layer(*ROUNDING))
    paths = {name: layer(*geometry) for name, geometry in _PATHS.items()} | _GROUPED
    tiled = ["3x3_leftovers", "pointwise_leftovers", "groups_leftovers"]
    if draw.dtype == np.int16:
        paths["int32_bias_leftovers"] = replace(paths["3x3_leftovers"], bias="int32")
        tiled.append("int32_bias_leftovers")
    yield from path_cases(draw, paths, tiled)


@kernel(
    "CONV_2D",
    types=["float32", "uint8", "int8", "int16"],
    options_table="Conv2DOptions",
    rules={
        **INFINITIES,
        **hybrid_rules(delegated=True),
        **special_cases("pointwise", xnnpack=BY_PIXEL, xnnpack_arm64=BY_PIXEL),
        "uint8": _Uint8(litert=_UP, litert_arm64=_ONCE),
        "uint8, matrix-vector": _Uint8(litert=_UP),
        "uint8, grouped": _Uint8(),
        "int8": _Int8(litert=_UP, litert_arm64=_ONCE),
        "int8, matrix-vector": _Int8(litert=_UP),
        "int8, grouped": _Int8(),
        "int16, int32 bias": Rules(_AWAY, litert=_UP, litert_arm64=_ONCE, others=REQUANTIZATIONS),
        "int16, int32 bias, grouped": Rules(_AWAY, others=REQUANTIZATIONS),
        "int16, int64 bias": Rules(SINGLE_ROUNDING_16, others=REQUANTIZATIONS),
    },
    floats=in_floats,
    samples=_samples,
    weights={"float32": ["int8", "int4"], "int8": ["int4"], "int16": ["int4"]},
    traits=Trait.XNNPACK_NEEDS_BIAS,
)
def conv_2d(
    context: Context,
    input: Tensor,
    filter: Constant,
    bias: Constant | None = None,
    *,
    padding: str = "SAME",
    stride_h: int = 1,
    stride_w: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    activation: str = "NONE",
    quantized_bias_type: str = UNSET,
) -> Plan:
    """An NHWC input under an OHWI filter. A filter with fewer input channels makes groups."""
    check_types(input, filter, bias, float32="uint8 int4", int8="int4", int16="int4")
    require_images(input, filter)
    groups, rest = divmod(input.shape[3], filter.shape[3])
    require(not rest, f"the channels of input {input} are no multiple of those of filter {filter}")
    require(filter.shape[0] % groups == 0, f"filter {filter} does not divide into {groups} groups")
    dilation = dilation_h_factor, dilation_w_factor
    products = convolution(input, filter, "OHWI", (stride_h, stride_w), dilation, padding)
    variant = type_variant(input, bias, quantized_bias_type)
    context = context.delegated_if(filter.dtype in (input.dtype, np.int8))
    if is_hybrid(input, filter):  # there is no option to say how, so LiteRT goes by the scales
        scales = set(filter.quantization.scales if filter.quantization else ())
        variant = hybrid_variant(asymmetric=len(scales) > 1 or groups > 1)
        is_matrix = (groups, stride_h, stride_w, *filter.shape[1:3]) == (1,) * 5 and filter.size > 1
        variant += ", pointwise" * is_matrix  # XNNPACK runs it as a FULLY_CONNECTED
    elif groups > 1 and "int64" not in variant:
        variant += ", grouped"
    elif input.dtype in EIGHT_BIT and is_matrix_vector(products.shape, math.prod(filter.shape[1:])):
        variant += ", matrix-vector"
    return weighted_sum(context, variant, products, (input, filter, bias), activation)
