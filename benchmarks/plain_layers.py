"""Convolutions, FULLY_CONNECTED and ADD in plain NumPy, with a field for each thing to get wrong.

They share no code with refutil's kernels, nor with its checker.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

OPCODES = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD"


def fixed_point(scale):
    fraction, exponent = np.frexp(scale)
    return np.floor(fraction * 2.0**31 + 0.5).astype(np.int64), exponent.astype(np.int64)


def high_product(sums, scale):
    """gemmlowp's rounding doubling multiply, and the right shift that is still to come."""
    multiplier, shift = fixed_point(scale)
    return ((sums << np.maximum(shift, 0)) * multiplier + 2**30) >> 31, np.maximum(-shift, 0)


def twice(sums, scale):
    high, right = high_product(sums, scale)
    return np.sign(high) * ((np.abs(high) + (1 << right >> 1)) >> right)


def once(sums, scale):
    multiplier, shift = fixed_point(scale)
    return (sums * multiplier + (1 << (30 - shift))) >> (31 - shift)


def in_float32(sums, scale):
    return np.rint(sums.astype(np.float32) * np.float32(scale)).astype(np.int64)


ROUNDINGS = twice, once, in_float32


@dataclass(frozen=True)
class Layer:
    """`padding` has the rows and columns before the image, and those after it.

    Padding holds `pad_value`, or is left out if that is None. `gain` multiplies the output's
    scale factor, and `input_gain` those of ADD's inputs.
    """

    opcode: str
    shape: tuple[int, ...]
    dtype: np.dtype
    inputs: tuple[np.ndarray, ...]
    input_scales: tuple[float, ...]
    input_offsets: tuple[int, ...]
    output_scale: float
    output_offset: int
    activation: str
    rounding: Callable = twice
    filter: np.ndarray | None = None
    filter_scales: np.ndarray | None = None
    filter_offset: int = 0
    bias: np.ndarray | int = 0
    strides: tuple[int, int] = (1, 1)
    padding: tuple[tuple[int, int], tuple[int, int]] = ((0, 0), (0, 0))
    pad_value: int | None = None
    gain: float = 1
    input_gain: float = 1
    limits_offset: int = 0
    saturates: bool = True

    @classmethod
    def at(cls, graph, position, values, rounding):
        """None for an op that is not written here."""
        op = graph.ops[position]
        dilated = {op.options.get(f"dilation_{axis}_factor", 1) for axis in "hw"} != {1}
        activation = op.options.get("activation", "NONE")
        if op.name not in OPCODES or dilated or activation not in ("NONE", "RELU", "RELU6"):
            return None
        read = op.inputs[: 2 if op.name == "ADD" else 1]
        if not values.keys() >= set(read):
            return None
        output, sources = graph.tensors[op.outputs[0]], [graph.tensors[index] for index in read]
        fields = {
            "inputs": tuple(values[index] for index in read),
            "input_scales": tuple(_scales(each)[0] for each in sources),
            "input_offsets": tuple(-_zero_point(each) for each in sources),
            "output_scale": _scales(output)[0],
            "output_offset": _zero_point(output),
            "limits_offset": _zero_point(output),
        }
        if op.name != "ADD":
            filter = graph.tensors[op.inputs[1]]
            fields |= {"filter": filter.data, "filter_scales": _scales(filter)}
            fields |= {"filter_offset": -_zero_point(filter), "rounding": rounding}
            if op.inputs[2:] and op.inputs[2] is not None:
                fields["bias"] = graph.tensors[op.inputs[2]].data
        if "CONV" in op.name:
            strides = np.array([op.options["stride_h"], op.options["stride_w"]])
            reach = (np.array(output.shape[1:3]) - 1) * strides + filter.shape[1:3]
            total = np.maximum(reach - sources[0].shape[1:3], 0)
            padding = tuple(total // 2), tuple(total - total // 2)
            fields |= {"strides": tuple(strides), "padding": padding}
        return cls(op.name, output.shape, output.dtype, activation=activation, **fields)

    @property
    def is_quantized(self):
        return self.dtype.kind != "f"

    def run(self):
        wide = np.int64 if self.is_quantized else np.float64
        centred = [
            x.astype(wide) + at for x, at in zip(self.inputs, self.input_offsets, strict=True)
        ]
        values = self._sum(*centred) if self.opcode == "ADD" else self._products(*centred)
        low, high = -np.inf, np.inf
        if self.activation != "NONE":
            low = self.limits_offset
        if self.activation == "RELU6":
            high = low + (int(6 / self.output_scale + 0.5) if self.is_quantized else 6)
        if self.is_quantized and self.saturates:
            low, high = max(low, np.iinfo(self.dtype).min), min(high, np.iinfo(self.dtype).max)
        values = np.clip(values + self.output_offset, low, high).reshape(self.shape)
        return values.astype(wide).astype(self.dtype)

    def _sum(self, first, second):
        if not self.is_quantized:
            return first + second
        common = 2 * max(self.input_scales)
        terms = (
            self.rounding(values << 20, self.input_gain * scale / common)
            for values, scale in zip((first, second), self.input_scales, strict=True)
        )
        return self.rounding(sum(terms), self.gain * common / (2**20 * self.output_scale))

    def _products(self, image):
        weights = self.filter.astype(np.float64) + self.filter_offset  # exact for these sums
        if self.opcode == "FULLY_CONNECTED":
            sums = image.reshape(-1, weights.shape[1]) @ weights.T
        else:
            sums = self._convolved(image, weights)
        if not self.is_quantized:
            return sums + self.bias
        scale = self.gain * self.input_scales[0] * self.filter_scales / self.output_scale
        return self.rounding(sums.astype(np.int64) + self.bias, scale)

    def _convolved(self, image, weights):
        outside = 0 if self.pad_value is None else self.pad_value + self.input_offsets[0]
        widths = (0, 0), *zip(*self.padding, strict=True), (0, 0)
        padded, sums = np.pad(image, widths, constant_values=outside), 0
        for row, column in np.ndindex(weights.shape[1:3]):
            taps = padded[:, row :: self.strides[0], column :: self.strides[1]]
            taps = taps[:, : self.shape[1], : self.shape[2]]
            if self.opcode == "CONV_2D":
                sums = sums + taps @ weights[:, row, column].T
            else:
                multiplier = weights.shape[3] // image.shape[3]
                sums = sums + np.repeat(taps, multiplier, 3) * weights[0, row, column]
        return sums


def _scales(tensor):
    return np.array(tensor.quantization.scales if tensor.quantization else [1.0], np.float64)


def _zero_point(tensor):
    return tensor.quantization.zero_points[0] if tensor.quantization else 0
