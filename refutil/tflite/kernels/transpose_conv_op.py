"""TRANSPOSE_CONV."""

from typing import Any

from numpy.typing import NDArray

from refutil import ops
from refutil.quant import DOUBLE_ROUNDING_AWAY, FLOAT32_EVEN, REQUANTIZATIONS, SINGLE_ROUNDING_16
from refutil.tflite.graph import Tensor, check_shape
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.kernels._convolution import padding_parameters, require_images, window
from refutil.tflite.kernels._simd import UP_BY_8_CHANNELS, UP_BY_16_ELEMENTS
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

_AWAY = DOUBLE_ROUNDING_AWAY


@kernel(
    "TRANSPOSE_CONV",
    types=["float32", "uint8", "int8", "int16"],
    typed_by="input",
    options_table="TransposeConvOptions",
    rules={
        "uint8": Rules(
            _AWAY, litert=UP_BY_16_ELEMENTS, xnnpack=FLOAT32_EVEN, others=ONE_SCALE_RULES
        ),
        "int8": Rules(_AWAY, litert=UP_BY_8_CHANNELS, xnnpack=FLOAT32_EVEN, others=REQUANTIZATIONS),
        "int16, int32 bias": Rules(
            _AWAY, litert=UP_BY_8_CHANNELS, tflm=SINGLE_ROUNDING_16, others=REQUANTIZATIONS
        ),
        "int16, int64 bias": Rules(SINGLE_ROUNDING_16, others=REQUANTIZATIONS),
    },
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

    products = Products(scatter, shape, parameters=padding_parameters(forward))
    leaves_gaps = forward.shape[0] < stride_h or forward.shape[1] < stride_w
    context.delegated &= not (padding == "SAME" and leaves_gaps)
    case = type_case(input, bias, quantized_bias_type)
    return weighted_sum(context, case, products, (input, filter, bias), activation)
