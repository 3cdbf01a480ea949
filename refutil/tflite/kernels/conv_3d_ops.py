"""CONV_3D and CONV_3D_TRANSPOSE, of NDHWC volumes."""

from collections.abc import Iterator
from typing import Any

from refutil import ops
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.graph import check_shape
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_positive, require_rank, require_type
from refutil.tflite.kernels._limits import INFINITIES, activated_float
from refutil.tflite.kernels._weighted import flat
from refutil.tflite.samples import FUSED, Draw, Samples, int32s

_STRIDES = "stride_d", "stride_h", "stride_w"
_DILATIONS = "dilation_d_factor", "dilation_h_factor", "dilation_w_factor"

# The larger volume, the filter's size and the options.
_GEOMETRIES: dict[str, tuple[Shape, Shape, dict[str, Any]]] = {
    "typical": ((1, 3, 4, 5), (3, 3, 3), {}),
    "pointwise": ((2, 2, 3, 2), (1, 1, 1), {}),
    "valid": ((1, 4, 4, 5), (2, 3, 2), {"padding": "VALID"}),
    "strides": ((1, 5, 6, 7), (3, 2, 4), {"stride_d": 2, "stride_h": 3, "stride_w": 2}),
    "dilation": ((1, 5, 4, 7), (2, 3, 2), {"dilation_d_factor": 2, "dilation_w_factor": 3}),
    **{each.lower(): ((1, 2, 3, 4), (2, 2, 2), {"activation": each}) for each in FUSED},
}


def _convolved(
    input: Traced,
    filter: Traced,
    bias: Traced | None = None,
    *,
    shape: Shape,
    layout: str = "DHWIO",
    **geometry: Any,
) -> Traced:
    numbers = ops.conv_dimension_numbers(("NDHWC", layout, "NDHWC"), 5)
    terms = (each.reshape(1, 1, 1, 1, shape[4]) for each in flat(bias))
    options = {"window_strides": None, "lhs_dilation": None} | geometry
    options |= {"dimension_numbers": numbers, "feature_group_count": 1, "batch_group_count": 1}
    return maths.apply("conv_general_dilated", shape, input, filter, *terms, **options)


def _scattered(_: Traced, filter: Traced, input: Traced, *bias: Traced, **settings: Any) -> Traced:
    flipped = maths.apply("rev", filter.shape, filter, dimensions=(0, 1, 2))
    return _convolved(input, flipped, *bias, layout="DHWOI", **settings)


def _layers(draw: Draw, units: int) -> Iterator[tuple[str, Shape, Any, Any, dict[str, Any]]]:
    """A name, a volume of 3 channels, a filter between those and 5, a bias and the options."""
    for name, (volume, size, options) in _GEOMETRIES.items():
        bias = None if name == "valid" else draw.values((units,), within=2)
        yield name, (*volume, 3), draw.values((*size, 3, 5), within=0.4), bias, options


def _samples(draw: Draw) -> Samples:
    for name, volume, filter, bias, options in _layers(draw, 5):
        yield draw.case(name, draw.values(volume), filter, bias, **options)


def _transpose_samples(draw: Draw) -> Samples:
    for name, volume, filter, bias, options in _layers(draw, 3):
        steps = (tuple(options.get(each, 1) for each in names) for names in (_STRIDES, _DILATIONS))
        places = _window(volume, filter.shape, options.get("padding", "SAME"), *steps).counts
        input = draw.values((volume[0], *places, 5))
        yield draw.case(name, int32s(volume), filter, input, bias, **options)


@kernel(
    "CONV_3D",
    types=["float32"],
    options_table="Conv3DOptions",
    rules=INFINITIES,
    floats=_convolved,
    samples=_samples,
)
def conv_3d(
    context: Context,
    input: Tensor,
    filter: Constant,
    bias: Constant | None = None,
    *,
    padding: str = "SAME",
    stride_d: int = 1,
    stride_h: int = 1,
    stride_w: int = 1,
    dilation_d_factor: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    activation: str = "NONE",
) -> Plan:
    """A convolution over depth, height and width, with a DHWIO filter."""
    channels = _output_channels(input, filter, bias, "DHWIO")
    strides = stride_d, stride_h, stride_w
    dilation = dilation_d_factor, dilation_h_factor, dilation_w_factor
    found = _window(input.shape, filter.shape, padding, strides, dilation)
    shape = (input.shape[0], *found.counts, channels)
    settings = {
        "shape": shape,
        "padding": padding,
        "window_strides": strides,
        "rhs_dilation": dilation,
    }
    return activated_float(context.delegated_if(False), shape, activation, settings=settings)


@kernel(
    "CONV_3D_TRANSPOSE",
    types=["float32"],
    typed_by="input",
    options_table="Conv3DOptions",
    rules=INFINITIES,
    floats=_scattered,
    samples=_transpose_samples,
)
def conv_3d_transpose(
    context: Context,
    output_shape: Constant,
    filter: Constant,
    input: Tensor,
    bias: Constant | None = None,
    *,
    padding: str = "SAME",
    stride_d: int = 1,
    stride_h: int = 1,
    stride_w: int = 1,
    dilation_d_factor: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    activation: str = "NONE",
) -> Plan:
    """The gradient of the CONV_3D that takes `output_shape` to the input's. DHWOI filter."""
    channels = _output_channels(input, filter, bias, "DHWOI")
    require_type("output_shape", output_shape, "int32")
    shape = tuple(output_shape.data.ravel().tolist())
    require(
        output_shape.shape == (5,) and shape[::4] == (input.shape[0], channels),
        f"output_shape must be [{input.shape[0]}, depth, height, width, {channels}], "
        f"got {list(shape)}",
    )
    strides = stride_d, stride_h, stride_w
    dilation = dilation_d_factor, dilation_h_factor, dilation_w_factor
    forward = _window(shape, filter.shape, padding, strides, dilation)
    require(
        forward.counts == input.shape[1:4],
        f"output_shape {list(shape)} needs an input volume of {list(forward.counts)}, got {input}",
    )
    pads = []
    for axis, (before, _, _) in enumerate(forward.pad_config):
        span = ops.dilated_size(forward.shape[axis], dilation[axis])
        spread = ops.dilated_size(forward.counts[axis], strides[axis])
        pads.append((span - 1 - before, shape[axis + 1] + before - spread))
    settings = {"shape": shape, "padding": pads, "lhs_dilation": strides, "rhs_dilation": dilation}
    return activated_float(context.delegated_if(False), shape, activation, settings=settings)


def _output_channels(input: Tensor, filter: Tensor, bias: Tensor | None, layout: str) -> int:
    """Checks the operands against each other."""
    for name, tensor in ("input", input), ("filter", filter):
        require_rank(name, tensor, 5)
        require_type(name, tensor, "float32")
    require(filter.size and all(input.shape[1:]), f"input {input} or filter {filter} is empty")
    channels, depth = (filter.shape[layout.index(letter)] for letter in "OI")
    require(depth == input.shape[4], f"input {input} and filter {filter} differ in channels")
    if bias is not None:
        require_type("bias", bias, "float32")
        require(bias.size == channels, f"bias must have {channels} values, got {bias}")
    return channels


def _window(
    volume: Shape, filter: Shape, padding: str, strides: Shape, dilation: Shape
) -> ops.Window:
    require(padding in ("SAME", "VALID"), f"padding must be SAME or VALID, got {padding!r}")
    require_positive(**dict(zip(_STRIDES + _DILATIONS, strides + dilation, strict=True)))
    found = ops.Window.over(volume[1:4], filter[:3], strides, padding, None, dilation)
    padded = (size + sum(pads) for size, pads in zip(volume[1:4], found.pad_config, strict=True))
    check_shape((volume[0], *padded, volume[4]))
    return found
