"""The sample cases that the convolutions and FULLY_CONNECTED share."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantization, Quantized
from refutil.tflite.kernel import EIGHT_BIT, Operand, Shape, unpack
from refutil.tflite.kernels._hybrid_samples import one_sided_rows, parting_rows
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import (
    FUSED,
    REACH,
    Draw,
    Sample,
    Samples,
    int32s,
    past_int16,
    saturating,
)
from refutil.tflite.sparsity import Sparse, Sparsity

Geometry: TypeAlias = tuple[Shape, Shape, int, dict[str, Any]]
"""An image (for TRANSPOSE_CONV, the output), the filter's size, its count and the options."""

# 19 channels fill a vector of 2, 4, 8 or 16 lanes and leave a tail.
GEOMETRIES: dict[str, Geometry] = {
    "typical": ((1, 4, 5, 3), (3, 3), 5, {}),
    "pointwise": ((1, 3, 3, 19), (1, 1), 19, {}),
    "channel_tail": ((1, 3, 3, 35), (2, 2), 7, {"padding": "VALID"}),
    "uneven_padding": ((1, 6, 7, 3), (3, 4), 3, {"stride_h": 2, "stride_w": 2}),
    "strides": ((1, 8, 9, 2), (3, 2), 3, {"stride_h": 2, "stride_w": 3, "padding": "VALID"}),
    "batches": ((2, 1, 7, 4), (1, 3), 4, {}),
    "large_filter": ((1, 2, 3, 1), (5, 5), 3, {}),
    "dilation": ((1, 6, 7, 2), (3, 2), 3, {"dilation_h_factor": 2, "dilation_w_factor": 3}),
}
ROUNDING: Geometry = ((1, 4, 4, 19), (1, 1), 19, {})
DEPTH = 67  # under a 3 x 3 filter, enough to pass 2**24 in int8 and 2**31 in int16
BLOCK = 32  # weights that share a scale


@dataclass(frozen=True)
class Layer:
    """Shapes and options. `axis` is the filter's axis of output channels."""

    input: Shape
    filter: Shape
    axis: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    output_shape: Shape | None = None
    per_channel: bool = True
    bias: str | None = "widest"
    filter_zero_point: int = 0  # of a signed filter

    @property
    def channels(self) -> int:
        return self.filter[self.axis]

    @property
    def depth(self) -> int:
        return math.prod(self.filter) // self.channels

    def with_batch(self, count: int) -> "Layer":
        output_shape = self.output_shape and (count, *self.output_shape[1:])
        return replace(self, input=(count, *self.input[1:]), output_shape=output_shape)


def layer_cases(draw: Draw, layers: dict[str, Layer], deep: Layer) -> Samples:
    for name, layer in layers.items():
        yield layer_case(draw, name, layer)
    typical = layers["typical"]
    for activation in FUSED:
        options = typical.options | {"activation": activation}
        yield layer_case(draw, activation.lower(), replace(typical, options=options))
    if not draw.quantized:
        if _has_integer_weights(draw):
            yield _aligned(draw, deep)
        return
    yield saturating(layer_case(draw, "saturation", typical))
    relu = replace(typical, options=typical.options | {"activation": "RELU"})
    yield saturating(layer_case(draw, "saturation_relu", relu))
    if draw.output_dtype in EIGHT_BIT:
        yield past_int16(layer_case(draw, "past_int16", typical))
    yield layer_case(draw, "left_shift", typical, within=2 * draw.steps // 256, peak=2)
    yield layer_case(draw, "large_bias", typical, bias_factor=2**12)
    yield _aligned(draw, deep)
    if typical.per_channel and draw.dtype != np.uint8:
        yield layer_case(draw, "one_scale", replace(typical, per_channel=False))
    for end, source in draw.extreme_zero_points():
        sample = layer_case(draw, f"zero_points_{end}", typical, source=source)
        if sample.output and draw.output_dtype == draw.dtype:
            sample = replace(sample, output=Quantization(sample.output.scale, source.zero_point))
        yield sample


def rounding_cases(
    draw: Draw, name: str, layer: Layer, rows: int = 1, with_rivals: bool = True, peak: int = 2
) -> Samples:
    def sampler(draw: Draw, count: int) -> Sample:
        # Small sums keep the shift short, so that every channel meets ties.
        within, most = (draw.steps // 16, peak) if draw.dtype == draw.output_dtype else (127, 100)
        return layer_case(draw, name, layer.with_batch(count), within=within, peak=most)

    if draw.quantized:
        yield from rules_apart(draw, sampler, rows, pool=8 * rows, with_rivals=with_rivals)
    elif _has_integer_weights(draw):
        layer = layer.with_batch(max(rows, 2))
        input = parting_rows(draw.rng, layer.input[0], math.prod(layer.input[1:]))
        yield _float_case(draw, name, layer, input.reshape(layer.input))
        input = one_sided_rows(draw.rng, input.shape[1])
        layer, name = layer.with_batch(len(input)), name.replace("rounding", "one_sided")
        yield _float_case(draw, name, layer, input.reshape(layer.input))


def narrow_bias_cases(draw: Draw, layer: Layer, rows: int = 1) -> Samples:
    """int16 with an int32 bias has a 32-bit accumulator, and other rules."""
    if draw.dtype == np.int16:
        narrow = replace(layer, bias="int32")
        yield from rounding_cases(draw, "int32_bias_rounding", narrow, rows, with_rivals=False)


def layer_case(
    draw: Draw,
    name: str,
    layer: Layer,
    *,
    within: int | None = None,
    peak: int = 127,
    source: Quantization | None = None,
    bias_factor: int = 1,
) -> Sample:
    """Inputs lie `within` steps of their zero point, and weights within `peak` of theirs."""
    if not draw.quantized:
        return _float_case(draw, name, layer)
    source, peak = source or draw.quantization(), min(peak, _largest_weight(draw))
    spread = math.sqrt(layer.depth) * peak * (within or draw.steps / 2) / 3  # of the sums
    centred = _weights(draw, layer, peak)
    filter = quantized_filter(draw, layer, centred, REACH / (spread * source.scale))
    bias = np.round(draw.rng.uniform(-0.5, 0.5, layer.channels) * spread * bias_factor)
    return assembled(draw, name, layer, draw.operand(layer.input, source, within), filter, bias)


def pruned(rng: np.random.Generator, operand: NDArray[Any] | Quantized, block: Shape) -> Sparse:
    """The operand with about half of its blocks set to 0."""
    values, quantization = unpack(operand)
    kept = rng.random(np.floor_divide(values.shape, block)) < 0.5
    values = np.where(np.kron(kept, np.ones(block, bool)), values, np.zeros_like(values))
    dense = Quantized(values, quantization) if quantization else values
    return Sparse(dense, Sparsity.of_blocks(*block))


def _weight_type(draw: Draw) -> dtypes.DType:
    """A name such as "int4-blocks" may have a type among its words."""
    stated = [word for word in draw.weights.split("-") if word.startswith("int")]
    usual = "int8" if draw.dtype == np.int16 else draw.dtype
    return dtypes.element_type(stated[0] if stated else usual)


def _has_integer_weights(draw: Draw) -> bool:
    return dtypes.is_integer(_weight_type(draw))


def _largest_weight(draw: Draw) -> int:
    return min(dtypes.integer_range(_weight_type(draw))[1], 127)


def _weights(draw: Draw, layer: Layer, peak: int) -> NDArray[Any]:
    """Packed weights reach the least value of their type. Converters never write -128."""
    least = -peak - (peak == _largest_weight(draw) < 127)
    return draw.rng.integers(least, peak, layer.filter, endpoint=True)


def _float_case(draw: Draw, name: str, layer: Layer, input: NDArray[Any] | None = None) -> Sample:
    reach = 2 / math.sqrt(layer.depth)
    filter: NDArray[Any] | Quantized = draw.values(layer.filter, within=reach)
    if _has_integer_weights(draw):
        peak = _largest_weight(draw)
        filter = quantized_filter(draw, layer, _weights(draw, layer, peak), reach / peak)
    bias = draw.values((layer.channels,), within=2)
    if input is None:  # a hybrid op's batches each need their own scale and zero point
        input = draw.values(layer.input)
        if isinstance(filter, Quantized):
            input[1::2] = input[1::2] / 2 + 3
    return assembled(draw, name, layer, input, filter, bias)


def _aligned(draw: Draw, layer: Layer) -> Sample:
    """The largest products, which share a sign: sums pass any accumulator that is too narrow."""
    input: NDArray[Any] | Quantized
    if draw.quantized:
        low, high = draw.ends
        near_end = partial(draw.values, layer.input[1:], within=draw.steps // 64)
        source = draw.quantization(zero_point=low if draw.has_zero_points else 0)
        input = Quantized(np.stack([near_end(around=high), near_end(around=low)]), source)
    else:
        input = np.stack([draw.values(layer.input[1:], end, within=0.1) for end in (8, -8)])
    signs = np.resize([1, -1], layer.channels)
    signs = np.expand_dims(signs, [axis for axis in range(len(layer.filter)) if axis != layer.axis])
    centred = signs * (_largest_weight(draw) - draw.rng.choice([0, 0, 0, 1], layer.filter))
    filter = quantized_filter(draw, layer, centred, 2**-10)
    return assembled(draw, "largest_sums", layer, input, filter, np.zeros(layer.channels))


def quantized_filter(draw: Draw, layer: Layer, centred: NDArray[Any], scale: float) -> Quantized:
    if draw.dtype == np.uint8:
        zero_point = int(draw.rng.integers(110, 127))
        values = np.clip(centred + zero_point, 1, 255).astype(np.uint8)  # as converters do
        return Quantized(values, Quantization(draw.scale_near(scale), zero_point))
    if layer.filter_zero_point:
        centred = np.clip(centred + layer.filter_zero_point, -127, 127)
    values = centred.astype(_weight_type(draw))
    if "blocks" in draw.weights:
        by_block = np.float16(scale) * draw.rng.uniform(0.5, 2, values.size // BLOCK)
        return Quantized(values, Quantization(by_block.astype(np.float16), block_size=BLOCK))
    count = layer.channels if layer.per_channel and "per_channel" not in draw.without else 1
    scales = [draw.scale_near(scale / 2 ** (channel % 2)) for channel in range(count)]
    return Quantized(values, Quantization(scales, layer.filter_zero_point, layer.axis))


def assembled(
    draw: Draw,
    name: str,
    layer: Layer,
    input: NDArray[Any] | Quantized,
    weights: NDArray[Any] | Quantized,
    bias: NDArray[Any],
    output: Quantization | None = None,
) -> Sample:
    if draw.has_one_batch(name):
        values, source = unpack(input)
        layer, input = layer.with_batch(1), Quantized(values[:1], source) if source else values[:1]
    filter: Operand = weights
    if "sparse" in draw.weights:  # in the only blocks that LiteRT takes
        width = 16 if _has_integer_weights(draw) else 1 if layer.depth % 4 else 4
        filter = pruned(draw.rng, weights, (1, width))
    if draw.quantized:
        wide = draw.dtype == np.int16 and layer.bias == "widest"
        bias = bias.astype(np.int64 if wide else np.int32)
    else:
        bias = bias.astype(draw.dtype)
    operands = [input, filter]
    if layer.output_shape:
        operands = [int32s(layer.output_shape), filter, input]
    return draw.case(name, *operands, bias if layer.bias else None, output=output, **layer.options)
