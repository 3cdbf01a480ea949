"""CONV_2D."""

from typing import Any

from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    REQUANTIZATIONS,
    SINGLE_ROUNDING_16,
)
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Shape, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._convolution import convolution, in_floats, require_images
from refutil.tflite.kernels._limits import INFINITIES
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
    Layer,
    layer_case,
    layer_cases,
    narrow_bias_cases,
    rounding_cases,
)
from refutil.tflite.samples import Draw, Samples

_AWAY, _UP = DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP


def _samples(draw: Draw) -> Samples:
    def layer(image: Shape, size: Shape, count: int, options: dict[str, Any]) -> Layer:
        return Layer(image, (count, *size, image[3]), options=options)

    layers = {name: layer(*geometry) for name, geometry in GEOMETRIES.items()}
    deep = layer((2, 3, 3, DEPTH), (3, 3), 3, {"padding": "VALID"})
    yield from layer_cases(draw, layers, deep)
    yield from rounding_cases(draw, "rounding", layer(*ROUNDING))
    grouped = Layer((1, 4, 4, 6), (10, 2, 2, 3))
    yield layer_case(draw, "groups", grouped)
    yield from rounding_cases(draw, "groups_rounding", grouped, with_rivals=False)
    yield from narrow_bias_cases(draw, layer(*ROUNDING))


@kernel(
    "CONV_2D",
    types=["float32", "uint8", "int8", "int16"],
    options_table="Conv2DOptions",
    rules={
        **INFINITIES,
        "uint8": Rules(_AWAY, litert=_UP, xnnpack=FLOAT32_EVEN, others=ONE_SCALE_RULES),
        "uint8, grouped": Rules(_AWAY, xnnpack=FLOAT32_EVEN, others=ONE_SCALE_RULES),
        "int8": Rules(_AWAY, litert=_UP, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS),
        "int8, grouped": Rules(_AWAY, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS),
        "int16, int32 bias": Rules(_AWAY, litert=_UP, others=REQUANTIZATIONS),
        "int16, int32 bias, grouped": Rules(_AWAY, others=REQUANTIZATIONS),
        "int16, int64 bias": Rules(SINGLE_ROUNDING_16, others=REQUANTIZATIONS),
    },
    floats=in_floats,
    samples=_samples,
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
    check_types(input, filter, bias)
    require_images(input, filter)
    groups, rest = divmod(input.shape[3], filter.shape[3])
    require(not rest, f"the channels of input {input} are no multiple of those of filter {filter}")
    require(filter.shape[0] % groups == 0, f"filter {filter} does not divide into {groups} groups")
    variant = type_variant(input, bias, quantized_bias_type)
    if groups > 1 and "int64" not in variant:
        variant += ", grouped"
    dilation = dilation_h_factor, dilation_w_factor
    products = convolution(input, filter, "OHWI", (stride_h, stride_w), dilation, padding)
    return weighted_sum(context, variant, products, (input, filter, bias), activation)
