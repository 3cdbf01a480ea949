"""DEPTHWISE_CONV_2D."""

from dataclasses import replace
from typing import Any

import numpy as np

from refutil.quant import DOUBLE_ROUNDING_AWAY, FLOAT32_EVEN, REQUANTIZATIONS, SINGLE_ROUNDING_16
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Shape, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.kernels._convolution import convolution, in_floats, require_images
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.kernels._simd import UP_BY_8_CHANNELS
from refutil.tflite.kernels._weighted import ONE_SCALE_RULES, check_types, weighted_sum
from refutil.tflite.kernels._weighted_samples import GEOMETRIES, Layer, layer_cases, rounding_cases
from refutil.tflite.samples import Draw, Samples

_AWAY = DOUBLE_ROUNDING_AWAY


def _samples(draw: Draw) -> Samples:
    def layer(image: Shape, size: Shape, options: dict[str, Any], multiplier: int = 1) -> Layer:
        options = options | {"depth_multiplier": multiplier}
        return Layer(image, (1, *size, image[3] * multiplier), 3, options)

    layers = {name: layer(image, size, rest) for name, (image, size, _, rest) in GEOMETRIES.items()}
    layers["depth_multiplier"] = layer((1, 3, 4, 3), (3, 3), {}, multiplier=2)
    yield from layer_cases(draw, layers, layer((2, 5, 5, 3), (5, 5), {"padding": "VALID"}))
    yield from rounding_cases(draw, "rounding", layer((1, 4, 4, 19), (3, 3), {}))


@kernel(
    "DEPTHWISE_CONV_2D",
    types=["float32", "uint8", "int8", "int16"],
    options_table="DepthwiseConv2DOptions",
    rules={
        **INFINITIES,
        "uint8": Rules(_AWAY, xnnpack=FLOAT32_EVEN, others=ONE_SCALE_RULES),
        "int8": Rules(_AWAY, litert=UP_BY_8_CHANNELS, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS),
        "int16": Rules(SINGLE_ROUNDING_16, others=REQUANTIZATIONS),
    },
    floats=in_floats,
    samples=_samples,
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
    check_types(input, filter, bias)
    if input.dtype == np.int16 and bias is not None:
        require_type("bias", bias, "int64")
    require_images(input, filter)
    multiplier, rest = divmod(filter.shape[3], input.shape[3])
    require(
        filter.shape[0] == 1 and not rest,
        f"filter must be [1, height, width, a multiple of {input.shape[3]}], got {filter}",
    )
    dilation = dilation_h_factor, dilation_w_factor
    products = convolution(input, filter, "IHWO", (stride_h, stride_w), dilation, padding)
    context = context.delegated_if(depth_multiplier in (None, multiplier))
    plan = weighted_sum(context, input.dtype.name, products, (input, filter, bias), activation)
    implied = {"depth_multiplier": multiplier}
    return replace(plan, parameters={**plan.parameters, **implied}, implied_options=implied)
