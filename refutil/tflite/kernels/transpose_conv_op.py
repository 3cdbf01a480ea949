"""TRANSPOSE_CONV."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from refutil import ops
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY, FLOAT32_EVEN, REQUANTIZATIONS, SINGLE_ROUNDING_16
from refutil.tflite.graph import check_shape
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._arm import RNDNU, RNDNU16
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.kernels._convolution import (
    in_floats,
    padding_parameters,
    require_images,
    window,
)
from refutil.tflite.kernels._hybrid import hybrid_rules, hybrid_variant, is_hybrid
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.kernels._path_samples import path_cases, strided
from refutil.tflite.kernels._simd import UP_BY_8_CHANNELS, UP_BY_16_ELEMENTS
from refutil.tflite.kernels._weighted import (
    ONE_SCALE_RULES,
    UNSET,
    Products,
    check_types,
    type_variant,
    weighted_sum,
)
from refutil.tflite.kernels._weighted_samples import (
    DEPTH,
    GEOMETRIES,
    Geometry,
    Layer,
    layer_cases,
    rounding_cases,
)
from refutil.tflite.samples import Draw, Samples

_AWAY = DOUBLE_ROUNDING_AWAY
_HYBRID = hybrid_variant(asymmetric=True)

_PATHS: dict[str, Geometry] = {
    "4x4_stride_2": ((2, 6, 8, 5), (4, 4), 7, strided(2, 2)),
    "2x2_stride_2": ((1, 4, 6, 8), (2, 2), 8, strided(2, 2)),
    "2x2_stride_2_odd": ((2, 5, 5, 3), (2, 2), 3, strided(2, 2)),
    "3x3_stride_2_valid": ((1, 5, 7, 4), (3, 3), 3, strided(2, 2, padding="VALID")),
    "padding_off_stride": ((1, 7, 8, 3), (7, 5), 3, strided(2, 3)),
    "4x5": ((1, 4, 5, 3), (4, 5), 3, {}),
    "row_stride_2": ((1, 1, 9, 4), (1, 3), 3, strided(2, 2)),
    "stride_past_filter": ((1, 6, 6, 3), (2, 1), 3, strided(3, 2)),
    "deep_stride_2": ((2, 5, 6, 19), (3, 4), 3, strided(2, 2)),
    "deep_stride_down": ((1, 8, 3, 17), (5, 3), 3, strided(2, 1)),
    "deep_stride_across": ((1, 3, 7, 18), (2, 3), 3, strided(1, 2)),
    "deep_stride_3_down": ((1, 6, 6, 35), (4, 3), 2, strided(3, 2)),
    "deep_stride_3_across": ((1, 4, 6, 20), (2, 4), 2, strided(2, 3)),
}


def _in_floats(_: Traced, filter: Traced, input: Traced, *bias: Traced, **settings: Any) -> Traced:
    flipped = maths.apply("rev", filter.shape, filter, dimensions=(1, 2))
    return in_floats(input, flipped, *bias, **settings)


def _samples(draw: Draw) -> Samples:
    def layer(image: Shape, size: Shape, count: int, options: dict[str, Any]) -> Layer:
        strides = options.get("stride_h", 1), options.get("stride_w", 1)
        places = ops.Window.over(image[1:3], size, strides, options.get("padding", "SAME")).counts
        shapes = (image[0], *places, image[3]), (count, *size, image[3])
        return Layer(*shapes, options=options, output_shape=(*image[:3], count))

    layers = {name: layer(*each) for name, each in GEOMETRIES.items() if name != "dilation"}
    layers["no_bias"] = replace(layers["typical"], bias=None)
    yield from layer_cases(draw, layers, layer((2, 3, 3, DEPTH), (3, 3), 3, {}))
    # Its elements leave a tail too. int16 gets no int32 bias, past the end of which TFLM reads.
    yield from rounding_cases(draw, "rounding", layer((1, 3, 5, 19), (1, 1), 19, {}))
    paths = {name: layer(*geometry) for name, geometry in _PATHS.items()}
    yield from path_cases(draw, paths, ["4x4_stride_2"])


@kernel(
    "TRANSPOSE_CONV",
    types=["float32", "uint8", "int8", "int16"],
    typed_by="input",
    options_table="TransposeConvOptions",
    rules={
        **INFINITIES,
        _HYBRID: hybrid_rules(delegated=True)[_HYBRID],
        "uint8": Rules(
            _AWAY,
            litert=UP_BY_16_ELEMENTS,
            xnnpack=FLOAT32_EVEN,
            xnnpack_arm64=RNDNU,
            others=[*ONE_SCALE_RULES, UP_BY_16_ELEMENTS.with_precision("float32-product"), RNDNU16],
        ),
        "int8": Rules(_AWAY, litert=UP_BY_8_CHANNELS, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS),
        "int16, int32 bias": Rules(
            _AWAY, litert=UP_BY_8_CHANNELS, tflm=SINGLE_ROUNDING_16, others=REQUANTIZATIONS
        ),
        "int16, int64 bias": Rules(SINGLE_ROUNDING_16, others=REQUANTIZATIONS),
    },
    floats=_in_floats,
    samples=_samples,
    weights={"float32": ["int8"]},
)
def transpose_conv(
    context: Context,
    output_shape: Constant,
    filter: Constant,
    input: Tensor,
    bias: Constant | None = None,
    *,
    padding: str = "SAME",
    stride_h: int = 1,
    stride_w: int = 1,
    activation: str = "NONE",
    quantized_bias_type: str = UNSET,
) -> Plan:
    """The gradient of the convolution that takes `output_shape` to the input's. OHWI filter."""
    check_types(input, filter, bias)
    require_images(input, filter)
    require_type("output_shape", output_shape, "int32")
    require(filter.shape[3] == input.shape[3], f"input {input} and filter {filter} differ in depth")
    shape = tuple(output_shape.data.ravel().tolist())
    require(
        output_shape.shape == (4,) and (shape[0], shape[3]) == (input.shape[0], filter.shape[0]),
        f"output_shape must be [{input.shape[0]}, height, width, {filter.shape[0]}], "
        f"got {list(shape)}",
    )
    strides = stride_h, stride_w
    forward = window(shape, filter, strides, (1, 1), padding)
    require(
        forward.counts == input.shape[1:3],
        f"output_shape {list(shape)} needs an input of {forward.counts[0]} rows and "
        f"{forward.counts[1]} columns, got {input}",
    )
    check_shape((*shape[:3], input.shape[3]))  # the input, once it is spread out
    pads = []
    for axis, (before, _, _) in enumerate(forward.pad_config):
        spread = ops.dilated_size(forward.counts[axis], strides[axis])
        pads.append((forward.shape[axis] - 1 - before, shape[axis + 1] + before - spread))

    def scatter(values: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        layouts = "NHWC", "OHWI", "NHWC"
        return ops.convolve(values, weights[:, ::-1, ::-1], None, pads, strides, None, layouts)

    settings = {"shape": shape, "layout": "OHWI", "padding": pads, "lhs_dilation": strides}
    products = Products(scatter, shape, parameters=padding_parameters(forward), settings=settings)
    leaves_gaps = forward.shape[0] < stride_h or forward.shape[1] < stride_w
    context = context.delegated_if(padding != "SAME" or not leaves_gaps)
    variant = type_variant(input, bias, quantized_bias_type)
    if is_hybrid(input, filter):
        variant = _HYBRID
    return weighted_sum(context, variant, products, (input, filter, bias), activation)
