"""Cases for the convolutions and FULLY_CONNECTED."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import ops
from refutil.quant import Quantization, Quantized
from refutil.tflite.graph import Shape
from refutil.tflite.kernel import Operand
from refutil.tflite.vectors.contest import contest
from refutil.tflite.vectors.drafts import FUSED, REACH, Draft, Draw, past_int16, saturating

# An image (for TRANSPOSE_CONV, the output), the filter's size, its count and the options.
# 19 channels fill a vector of 2, 4, 8 or 16 lanes and leave a tail.
_GEOMETRIES: dict[str, tuple[Shape, Shape, int, dict[str, Any]]] = {
    "typical": ((1, 4, 5, 3), (3, 3), 5, {}),
    "pointwise": ((1, 3, 3, 19), (1, 1), 19, {}),
    "channel_tail": ((1, 3, 3, 35), (2, 2), 7, {"padding": "VALID"}),
    "uneven_padding": ((1, 6, 7, 3), (3, 4), 3, {"stride_h": 2, "stride_w": 2}),
    "strides": ((1, 8, 9, 2), (3, 2), 3, {"stride_h": 2, "stride_w": 3, "padding": "VALID"}),
    "batches": ((2, 1, 7, 4), (1, 3), 4, {}),
    "large_filter": ((1, 2, 3, 1), (5, 5), 3, {}),
    "dilation": ((1, 6, 7, 2), (3, 2), 3, {"dilation_h_factor": 2, "dilation_w_factor": 3}),
}
_ROUNDING: tuple[Shape, Shape, int, dict[str, Any]] = ((1, 4, 4, 19), (1, 1), 19, {})
_DEPTH = 67  # under a 3 x 3 filter, enough to pass 2**24 in int8 and 2**31 in int16


@dataclass(frozen=True)
class _Layer:
    """Shapes and options. `axis` is the filter's axis of output channels."""

    input: Shape
    filter: Shape
    axis: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    output_shape: Shape | None = None
    per_channel: bool = True
    bias: str | None = "widest"

    @property
    def channels(self) -> int:
        return self.filter[self.axis]

    def with_batch(self, count: int) -> "_Layer":
        output_shape = self.output_shape and (count, *self.output_shape[1:])
        return replace(self, input=(count, *self.input[1:]), output_shape=output_shape)


def conv_2d(draw: Draw) -> Iterator[Draft]:
    def layer(image: Shape, size: Shape, count: int, options: dict[str, Any]) -> _Layer:
        return _Layer(image, (count, *size, image[3]), options=options)

    layers = {name: layer(*geometry) for name, geometry in _GEOMETRIES.items()}
    deep = layer((2, 3, 3, _DEPTH), (3, 3), 3, {"padding": "VALID"})
    yield from _cases(draw, layers, deep)
    yield from _rounding(draw, "rounding", layer(*_ROUNDING))
    grouped = _Layer((1, 4, 4, 6), (10, 2, 2, 3))
    yield _case(draw, "groups", grouped)
    yield from _rounding(draw, "groups_rounding", grouped, with_rivals=False)
    yield from _narrow_bias(draw, layer(*_ROUNDING))


def depthwise_conv_2d(draw: Draw) -> Iterator[Draft]:
    def layer(image: Shape, size: Shape, options: dict[str, Any], multiplier: int = 1) -> _Layer:
        options = options | {"depth_multiplier": multiplier}
        return _Layer(image, (1, *size, image[3] * multiplier), 3, options)

    layers = {
        name: layer(image, size, rest) for name, (image, size, _, rest) in _GEOMETRIES.items()
    }
    layers["depth_multiplier"] = layer((1, 3, 4, 3), (3, 3), {}, multiplier=2)
    yield from _cases(draw, layers, layer((2, 5, 5, 3), (5, 5), {"padding": "VALID"}))
    yield from _rounding(draw, "rounding", layer((1, 4, 4, 19), (3, 3), {}))


def transpose_conv(draw: Draw) -> Iterator[Draft]:
    def layer(image: Shape, size: Shape, count: int, options: dict[str, Any]) -> _Layer:
        strides = options.get("stride_h", 1), options.get("stride_w", 1)
        places = ops.Window.over(image[1:3], size, strides, options.get("padding", "SAME")).counts
        shapes = (image[0], *places, image[3]), (count, *size, image[3])
        return _Layer(*shapes, options=options, output_shape=(*image[:3], count))

    layers = {name: layer(*each) for name, each in _GEOMETRIES.items() if name != "dilation"}
    layers["no_bias"] = replace(layers["typical"], bias=None)
    yield from _cases(draw, layers, layer((2, 3, 3, _DEPTH), (3, 3), 3, {}))
    # Its elements leave a tail too. int16 gets no int32 bias, past the end of which TFLM reads.
    yield from _rounding(draw, "rounding", layer((1, 3, 5, 19), (1, 1), 19, {}))


def fully_connected(draw: Draw) -> Iterator[Draft]:
    typical = _Layer((5, 19), (19, 19), per_channel=False)
    layers = {
        "typical": typical,
        "one_row": _Layer((1, 67), (7, 67), per_channel=False),
        "short": _Layer((4, 3), (3, 3), per_channel=False),
        "flattened": _Layer((2, 2, 3, 2), (5, 12), per_channel=False),
        "keep_num_dims": _Layer((2, 3, 7), (5, 7), 0, {"keep_num_dims": True}, per_channel=False),
    }
    if draw.dtype == draw.output_dtype:  # LiteRT needs a bias to widen
        layers["no_bias"] = replace(typical, bias=None)
    yield from _cases(draw, layers, _Layer((2, 9 * _DEPTH), (3, 9 * _DEPTH), per_channel=False))
    yield from _rounding(draw, "rounding", typical, rows=7)
    if draw.quantized and draw.dtype != np.uint8:
        per_channel = replace(typical, per_channel=True)
        yield _case(draw, "per_channel", per_channel)
        yield from _rounding(draw, "per_channel_rounding", per_channel, rows=7)
    yield from _narrow_bias(draw, typical, rows=7)
    if draw.dtype == np.int16:
        yield from _rounding(draw, "no_bias_rounding", layers["no_bias"], 7, with_rivals=False)


def _cases(draw: Draw, layers: dict[str, _Layer], deep: _Layer) -> Iterator[Draft]:
    for name, layer in layers.items():
        yield _case(draw, name, layer)
    typical = layers["typical"]
    for activation in FUSED:
        options = typical.options | {"activation": activation}
        yield _case(draw, activation.lower(), replace(typical, options=options))
    if not draw.quantized:
        return
    yield saturating(_case(draw, "saturation", typical))
    relu = replace(typical, options=typical.options | {"activation": "RELU"})
    yield saturating(_case(draw, "saturation_relu", relu))
    if draw.output_dtype.itemsize == 1:
        yield past_int16(_case(draw, "past_int16", typical))
    yield _case(draw, "left_shift", typical, within=2 * draw.steps // 256, peak=2)
    yield _case(draw, "large_bias", typical, bias_factor=2**12)
    yield _aligned(draw, deep)
    if typical.per_channel and draw.dtype != np.uint8:
        yield _case(draw, "one_scale", replace(typical, per_channel=False))
    for end, source in draw.extreme_zero_points():
        draft = _case(draw, f"zero_points_{end}", typical, source=source)
        if draft.output and draw.output_dtype == draw.dtype:
            draft = replace(draft, output=Quantization(draft.output.scale, source.zero_point))
        yield draft


def _rounding(
    draw: Draw, name: str, layer: _Layer, rows: int = 1, with_rivals: bool = True
) -> Iterator[Draft]:
    def sample(draw: Draw, count: int) -> Draft:
        # Small sums keep the shift short, so that every channel meets ties.
        within, peak = (draw.steps // 16, 2) if draw.dtype == draw.output_dtype else (127, 100)
        return _case(draw, name, layer.with_batch(count), within=within, peak=peak)

    if draw.quantized:
        yield from contest(draw, sample, rows, pool=8 * rows, with_rivals=with_rivals)


def _narrow_bias(draw: Draw, layer: _Layer, rows: int = 1) -> Iterator[Draft]:
    """int16 with an int32 bias has a 32-bit accumulator, and other rules."""
    if draw.dtype == np.int16:
        narrow = replace(layer, bias="int32")
        yield from _rounding(draw, "int32_bias_rounding", narrow, rows, with_rivals=False)


def _case(
    draw: Draw,
    name: str,
    layer: _Layer,
    *,
    within: int | None = None,
    peak: int = 127,
    source: Quantization | None = None,
    bias_factor: int = 1,
) -> Draft:
    """Inputs lie `within` steps of their zero point, and weights within `peak` of theirs."""
    depth = math.prod(layer.filter) // layer.channels
    if not draw.quantized:
        weights = draw.values(layer.filter, within=2 / math.sqrt(depth))
        bias = draw.values((layer.channels,), within=2)
        return _assembled(draw, name, layer, draw.values(layer.input), weights, bias)
    source = source or draw.quantization()
    spread = math.sqrt(depth) * peak * (within or draw.steps / 2) / 3  # of the sums
    centred = draw.rng.integers(-peak, peak, layer.filter, endpoint=True)
    filter = _filter(draw, layer, centred, REACH / (spread * source.scale))
    bias = np.round(draw.rng.uniform(-0.5, 0.5, layer.channels) * spread * bias_factor)
    return _assembled(draw, name, layer, draw.operand(layer.input, source, within), filter, bias)


def _aligned(draw: Draw, layer: _Layer) -> Draft:
    """The largest products, which share a sign: sums pass any accumulator that is too narrow."""
    low, high = draw.ends
    near_end = partial(draw.values, layer.input[1:], within=draw.steps // 64)
    source = draw.quantization(zero_point=low if draw.has_zero_points else 0)
    input = Quantized(np.stack([near_end(around=high), near_end(around=low)]), source)
    signs = np.resize([1, -1], layer.channels)
    signs = np.expand_dims(signs, [axis for axis in range(len(layer.filter)) if axis != layer.axis])
    centred = signs * draw.rng.choice([127, 127, 127, 126], layer.filter)
    filter = _filter(draw, layer, centred, 2**-10)
    return _assembled(draw, "largest_sums", layer, input, filter, np.zeros(layer.channels))


def _filter(draw: Draw, layer: _Layer, centred: NDArray[Any], scale: float) -> Quantized:
    if draw.dtype == np.uint8:
        zero_point = int(draw.rng.integers(110, 127))
        values = np.clip(centred + zero_point, 0, 255).astype(np.uint8)
        return Quantized(values, Quantization(draw.scale_near(scale), zero_point))
    count = layer.channels if layer.per_channel else 1
    scales = [draw.scale_near(scale / 2 ** (channel % 2)) for channel in range(count)]
    return Quantized(centred.astype(np.int8), Quantization(scales, 0, layer.axis))


def _assembled(
    draw: Draw, name: str, layer: _Layer, input: Operand, filter: Operand, bias: NDArray[Any]
) -> Draft:
    if draw.quantized:
        wide = draw.dtype == np.int16 and layer.bias == "widest"
        bias = bias.astype(np.int64 if wide else np.int32)
    operands = [input, filter]
    if layer.output_shape:
        operands = [np.array(layer.output_shape, np.int32), filter, input]
    return draw.case(name, *operands, bias if layer.bias else None, **layer.options)
