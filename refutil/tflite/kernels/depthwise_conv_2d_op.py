"""DEPTHWISE_CONV_2D."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    REQUANTIZATIONS,
    SINGLE_ROUNDING_16,
    Quantization,
    Quantized,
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
from refutil.tflite.kernels._arm import LATE_LEFT_SHIFT, RNDNU, fits_3x3_kernel
from refutil.tflite.kernels._checks import per_tensor, quantization_of, require, require_type
from refutil.tflite.kernels._convolution import convolution, in_floats, require_images
from refutil.tflite.kernels._hybrid import hybrid_rules, hybrid_variant, is_hybrid
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.kernels._path_samples import dilated, path_cases, strided
from refutil.tflite.kernels._simd import UP_BY_8_CHANNELS
from refutil.tflite.kernels._weighted import ONE_SCALE_RULES, check_types, weighted_sum
from refutil.tflite.kernels._weighted_samples import (
    GEOMETRIES,
    Geometry,
    Layer,
    layer_case,
    layer_cases,
    rounding_cases,
)
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples

_AWAY, _UP = DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP
_Int8 = partial(Rules, _AWAY, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS)
_Uint8 = partial(_Int8, xnnpack_arm64=RNDNU, others=ONE_SCALE_RULES)
_WHOLE_VECTORS = Layer((1, 4, 4, 16), (1, 3, 3, 16), 3)
_HYBRID = hybrid_variant(asymmetric=True)

# Here the count of filters is the depth multiplier.
_PATHS: dict[str, Geometry] = {
    "3x3_leftovers": ((1, 3, 5, 11), (3, 3), 1, {}),
    "3x3_stride_2": ((1, 5, 7, 35), (3, 3), 1, strided(2, 2)),
    "3x3_stride_2_even": ((1, 4, 6, 16), (3, 3), 1, strided(2, 2)),
    "3x3_stride_2_valid": ((1, 5, 7, 8), (3, 3), 1, strided(2, 2, padding="VALID")),
    "3x3_strides": ((1, 6, 4, 24), (3, 3), 1, strided(2, 1)),
    "3x3_one_column": ((1, 4, 1, 5), (3, 3), 1, {}),
    "3x3_batches": ((2, 3, 4, 4), (3, 3), 1, {}),
    "3x3_dilated_down": ((1, 6, 4, 5), (3, 3), 1, dilated(2, 1, padding="VALID")),
    "3x3_dilated_across": ((1, 4, 6, 5), (3, 3), 1, dilated(1, 2, padding="VALID")),
    "2x3": ((1, 3, 4, 6), (2, 3), 1, {}),
    "5x3_leftovers": ((1, 5, 3, 7), (5, 3), 1, {}),
    "5x5_stride_2": ((1, 7, 6, 8), (5, 5), 1, strided(2, 2)),
    "7x7": ((1, 4, 8, 3), (7, 7), 1, {}),
    "many_channels": ((1, 2, 3, 259), (2, 2), 1, {}),
    "dilated_strides": ((2, 7, 5, 3), (3, 3), 1, strided(2, 1, **dilated(3, 2))),
    "one_channel": ((1, 7, 6, 1), (4, 3), 10, strided(2, 2)),
    "multiplier_2_dilated": ((2, 5, 6, 2), (3, 3), 2, dilated(2, 3)),
    "multiplier_3": ((1, 4, 5, 2), (3, 5), 3, {}),
    "multiplier_3_dilated": ((2, 5, 6, 2), (3, 3), 3, dilated(2, 3)),
    "multiplier_4": ((1, 7, 4, 3), (5, 3), 4, strided(2, 1)),
    "multiplier_4_batches": ((2, 3, 4, 2), (2, 3), 4, {}),
    "multiplier_4_dilated_down": ((1, 5, 4, 2), (2, 3), 4, dilated(2, 1)),
    "multiplier_4_dilated_across": ((1, 4, 5, 2), (3, 2), 4, dilated(1, 2)),
    "multiplier_8": ((1, 5, 5, 2), (3, 3), 8, strided(1, 2)),
}


def _samples(draw: Draw) -> Samples:
    def layer(image: Shape, size: Shape, options: dict[str, Any], multiplier: int = 1) -> Layer:
        options = options | {"depth_multiplier": multiplier}
        return Layer(image, (1, *size, image[3] * multiplier), 3, options)

    layers = {name: layer(image, size, rest) for name, (image, size, _, rest) in GEOMETRIES.items()}
    layers["depth_multiplier"] = layer((1, 3, 4, 3), (3, 3), {}, multiplier=2)
    yield from layer_cases(draw, layers, layer((2, 5, 5, 3), (5, 5), {"padding": "VALID"}))
    rounding = layer((1, 4, 4, 19), (3, 3), {})
    yield from rounding_cases(draw, "rounding", rounding)
    if draw.dtype in EIGHT_BIT:
        yield layer_case(replace(draw, ties=True), "3x3", _WHOLE_VECTORS, within=48, peak=2)
    if draw.dtype == np.int8 and "per_channel" not in draw.without:
        yield from rules_apart(draw, _one_left_shift, rows=1, pool=8)
    paths = {name: layer(image, size, rest, by) for name, (image, size, by, rest) in _PATHS.items()}
    tiled = ["3x3_leftovers", "5x3_leftovers", "multiplier_3", "multiplier_4"]
    if draw.weights:  # with an even count of channels, kernels take whole bytes of weights
        tiled += ["2x3", "3x3_batches", "multiplier_2_dilated"]
    yield from path_cases(draw, paths, tiled)
    if draw.dtype == np.int8 and not draw.weights:  # the sums of `rounding` need a left shift
        yield from rounding_cases(draw, "right_shift_rounding", rounding, peak=16)


def _one_left_shift(draw: Draw, rows: int) -> Sample:
    """The first channel's scale is past 1, and the others' leave ties."""
    layer = _WHOLE_VECTORS.with_batch(rows)
    sample = layer_case(draw, "3x3_left_shift_rounding", layer, within=24, peak=2)
    input, filter, bias = sample.operands
    assert isinstance(input, Quantized) and isinstance(filter, Quantized) and sample.output
    first = 1.3 * sample.output.scale / input.quantization.scale
    scales = Quantization([first, *np.divide(filter.quantization.scales[1:], 2)], 0, layer.axis)
    return replace(sample, operands=(input, Quantized(filter.values, scales), bias))


@kernel(
    "DEPTHWISE_CONV_2D",
    types=["float32", "uint8", "int8", "int16"],
    options_table="DepthwiseConv2DOptions",
    rules={
        **INFINITIES,
        _HYBRID: hybrid_rules(delegated=False)[_HYBRID],
        "uint8": _Uint8(),
        "uint8, 3x3": _Uint8(litert_arm64=_UP),
        "int8": _Int8(litert=UP_BY_8_CHANNELS),
        "int8, 3x3 with a left shift": _Int8(litert=_UP, litert_arm64=LATE_LEFT_SHIFT),
        "int16": Rules(SINGLE_ROUNDING_16, others=REQUANTIZATIONS),
    },
    floats=in_floats,
    samples=_samples,
    weights={"float32": ["int8"], "int8": ["int4"]},
    traits=Trait.XNNPACK_NEEDS_BIAS,
)
def depthwise_conv_2d(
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
    depth_multiplier: int | None = None,
    activation: str = "NONE",
) -> Plan:
    """Each channel of an NHWC input under its own planes of a 1HWO filter.

    The shapes decide the depth multiplier, as in LiteRT, whatever the option says.
    """
    check_types(input, filter, bias, int8="int4")
    if input.dtype == np.int16 and bias is not None:
        require_type("bias", bias, "int64")
    require_images(input, filter)
    multiplier, rest = divmod(filter.shape[3], input.shape[3])
    require(
        filter.shape[0] == 1 and not rest,
        f"filter must be [1, height, width, a multiple of {input.shape[3]}], got {filter}",
    )
    strides, dilation = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    products = convolution(input, filter, "IHWO", strides, dilation, padding)
    variant = _HYBRID if is_hybrid(input, filter) else input.dtype.name
    if input.dtype in EIGHT_BIT and fits_3x3_kernel(
        input.shape, filter.shape, strides, dilation, products.parameters
    ):
        variant = _variant_of_3x3(context, input, filter)
    context = context.delegated_if(depth_multiplier in (None, multiplier))
    context = context.delegated_if(filter.dtype == input.dtype)
    plan = weighted_sum(context, variant, products, (input, filter, bias), activation)
    implied = {"depth_multiplier": multiplier}
    return replace(plan, parameters={**plan.parameters, **implied}, implied_options=implied)


def _variant_of_3x3(context: Context, input: Tensor, filter: Tensor) -> str:
    """Arm's uint8 kernel takes no left shift, and its int8 kernel is like x86's without one."""
    source, output = per_tensor("input", input), per_tensor("output", context)
    largest = max(quantization_of("filter", filter).scales)
    shifts_left = _UP.parameters(source.scale, largest, output.scale)["output_shift"] > 0
    if input.dtype == np.uint8:
        return "uint8" if shifts_left else "uint8, 3x3"
    return "int8, 3x3 with a left shift" if shifts_left else "int8"
