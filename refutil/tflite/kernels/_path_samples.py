"""Cases for the paths of the convolutions and FULLY_CONNECTED that kernel libraries single out.

A library picks a kernel by a layer's geometry. That kernel computes a tile of pixels and channels
at a time, and rounds and clamps in separate code for each place in the tile and for the leftovers.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from refutil.quant import Quantization, Quantized
from refutil.tflite.kernels._weighted_samples import Layer, assembled, layer_case, quantized_filter
from refutil.tflite.samples import Draw, Sample, Samples, past_int16

_OUTPUT_SCALE = 1 / 8
_PAST_RELU6 = 8 / _OUTPUT_SCALE  # in steps


def strided(rows: int, columns: int, **more: Any) -> dict[str, Any]:
    return {"stride_h": rows, "stride_w": columns, **more}


def dilated(rows: int, columns: int, **more: Any) -> dict[str, Any]:
    return {"dilation_h_factor": rows, "dilation_w_factor": columns, **more}


def path_cases(draw: Draw, layers: dict[str, Layer], tiled: Collection[str]) -> Samples:
    """A case for each layer, and for those named in `tiled`, cases that try each of its outputs."""
    if draw.weights and not (draw.quantized and draw.weights == "int4"):
        return  # the other forms of weights have few kernels, which their own cases reach
    for name, layer in layers.items():
        yield layer_case(draw, name, layer)
        if name in tiled and draw.quantized:
            yield from _at_every_output(draw, name, layer)
    if draw.dtype == np.int8:  # a kernel may then skip its sums of the weights
        name = next(iter(tiled))
        source = draw.quantization(zero_point=0)
        yield layer_case(draw, f"{name}_no_offset", layers[name], source=source)
        # Sums this large pass 16 bits with no left shift, which a kernel may lack.
        yield past_int16(layer_case(draw, "past_int16_by_bias", layers[name], bias_factor=2**10))
        yield _left_shift(draw, f"{name}_left_shift", layers[name])


def _left_shift(draw: Draw, name: str, layer: Layer) -> Sample:
    """The multiplier is far from a power of two, where shifting before it or after is the same."""
    source, weights = draw.quantization(), draw.rng.integers(-2, 2, layer.filter, endpoint=True)
    filter = quantized_filter(draw, layer, weights, 2**-6)
    scale = source.scale * max(filter.quantization.scales) / draw.rng.uniform(2.4, 3.2)
    output = Quantization(scale, draw.quantization().zero_point)
    input, bias = draw.operand(layer.input, source, 3), draw.rng.integers(-9, 9, layer.channels)
    return assembled(draw, name, layer, input, filter, bias, output)


def _at_every_output(draw: Draw, name: str, layer: Layer) -> Samples:
    """Every result is a tie in one case. In two more, it passes one limit and then the other.

    The ties are negative and next to an even integer, as -2.5 is, where most roundings differ.
    """
    draw = replace(draw, ties=True)
    source = draw.quantization()
    weights = draw.rng.integers(-2, 2, layer.filter, endpoint=True)
    filter = quantized_filter(draw, layer, weights, _OUTPUT_SCALE / source.scale / 4)
    step = _OUTPUT_SCALE / source.scale / np.array(filter.quantization.scales)  # in the sums' units
    centred = 2 * step.max() * draw.rng.integers(-1, 1, layer.input, endpoint=True)
    input = Quantized((centred + source.zero_point).astype(draw.dtype), source)
    output = Quantization(_OUTPUT_SCALE, draw.ends[1] - 60 if draw.has_zero_points else 0)

    unbiased = assembled(draw, name, layer, input, filter, np.zeros(layer.channels), output)
    plan, inputs = unbiased.prepare()
    assert plan.compute
    reach = np.abs(plan.compute(*inputs)).reshape(-1, layer.channels).max(axis=0)
    yield assembled(draw, f"{name}_ties", layer, input, filter, -reach - step / 2, output)
    clamped = replace(layer, options=layer.options | {"activation": "RELU6"})
    for number, signs in enumerate(([1, -1], [-1, 1]), 1):
        bias = np.resize(signs, layer.channels) * (reach + _PAST_RELU6 * step)
        yield assembled(draw, f"{name}_clamped_{number}", clamped, input, filter, bias, output)
