"""Random calls of the arithmetic kernels: `CASES[opcode](rng, types)` gives (operands, arguments).

`types` is such as "int8" or "uint8->int16". Half the quantized cases are tie-heavy, and output
scales are drawn so that some results saturate and most do not.
"""

import numpy as np

from refutil.quant import Quantization, Quantized
from refutil.tflite.packing import PACKED_BITS
from tests.support.tflite import (
    pick,
    random_activation,
    random_broadcast,
    random_operand,
    random_quantization,
    random_scale,
    random_values,
    random_zero_point,
)

QUANTIZED = ("uint8", "int8", "int16")


def _types(types):
    source, _, result = types.partition("->")
    return source, result or source


def _output(rng, dtype, ties, scale, low=-2, high=2):
    if ties:
        scale = 2.0 ** np.round(np.log2(scale))
    return Quantization(scale * random_scale(rng, ties, low, high), random_zero_point(rng, dtype))


def _activation(rng):
    return random_activation(rng) if rng.random() < 0.4 else "NONE"


def add_or_sub(rng, dtype):
    ties = rng.random() < 0.5
    operands = [random_operand(rng, shape, dtype, ties) for shape in random_broadcast(rng, 5)]
    arguments = {"activation": _activation(rng)}
    if dtype in QUANTIZED:
        largest = max(each.quantization.scale for each in operands)
        arguments["output"] = _output(rng, dtype, ties, largest, -3, 4)
        arguments["pot_scale_int16"] = not ties and rng.random() < 0.5
    return operands, arguments


def mul(rng, dtype):
    ties = rng.random() < 0.5
    operands = [random_operand(rng, shape, dtype, ties) for shape in random_broadcast(rng, 5)]
    arguments = {"activation": _activation(rng)}
    if dtype in QUANTIZED:
        product = np.prod([each.quantization.scale for each in operands])
        typical = product * (2**14 if dtype == "int16" else 2**6)
        arguments["output"] = _output(rng, dtype, ties, typical, -5, 2)
    return operands, arguments


def weighted(rng, types, input_shape, filter_shape, axis, bias_type, filter_type=None):
    """An input, a filter and a bias (None for no `bias_type`), with the output's arguments."""
    dtype, result = _types(types)
    channels = filter_shape[axis]
    arguments = {"activation": _activation(rng), "dtype": result}
    if dtype == "float32":
        shapes = input_shape, filter_shape, channels
        input, filter, bias = (random_values(rng, shape, dtype) for shape in shapes)
        return [input, filter, bias if bias_type else None], arguments
    ties = rng.random() < 0.5
    input = random_operand(rng, input_shape, dtype, ties)
    filter_type = filter_type or ("uint8" if dtype == "uint8" else "int8")
    zero_point = int(rng.integers(100, 156)) if dtype == "uint8" else 0
    peak = 2 if ties else 4000 if filter_type == "int16" else 100 if zero_point else 127
    weights = (zero_point + rng.integers(-peak, peak + 1, filter_shape)).astype(filter_type)
    count = channels if dtype != "uint8" and rng.random() < 0.6 else 1
    scales = [random_scale(rng, ties, -8, -6) for _ in range(count)]
    spread = np.sqrt(weights.size / channels) * peak * (2**14 if dtype == "int16" else 2**6)
    bias = rng.integers(-spread // 4, spread // 4, channels).astype(bias_type or "int32")
    typical = input.quantization.scale * scales[0] * spread / (2**14 if result == "int16" else 2**6)
    arguments["output"] = _output(rng, result, ties, typical, -1, 2)
    filter = Quantized(weights, Quantization(scales, zero_point, axis))
    return [input, filter, bias if bias_type else None], arguments


def _bias_type(rng, dtype, widths=("int32", "int64")):
    return pick(rng, widths) if dtype == "int16" else "int32"


def _geometry(rng, dilate=True):
    """An input's batch, height and width, a filter's height and width, and the options."""
    size, strides = rng.integers(1, 5, 2), rng.integers(1, 4, 2)
    dilation = rng.integers(1, 4, 2) if dilate and rng.random() < 0.3 else np.ones(2, int)
    options = {"padding": pick(rng, ["SAME", "VALID"])}
    options["stride_h"], options["stride_w"] = strides.tolist()
    if dilate:
        options["dilation_h_factor"], options["dilation_w_factor"] = dilation.tolist()
    least = (size - 1) * dilation + 1 if options["padding"] == "VALID" else 1
    return (rng.integers(1, 3), *(least + rng.integers(0, 8, 2))), tuple(size), options


def conv_2d(rng, dtype, bias_type=None):
    image, size, options = _geometry(rng)
    groups, depth = pick(rng, [1, 1, 1, 2, 3]), rng.integers(1, 10)
    shapes = (*image, groups * depth), (groups * rng.integers(1, 20), *size, depth)
    operands, arguments = weighted(rng, dtype, *shapes, 0, bias_type or _bias_type(rng, dtype))
    return operands, arguments | options


def depthwise_conv_2d(rng, dtype):
    image, size, options = _geometry(rng)
    depth, multiplier = rng.integers(1, 20), pick(rng, [1, 1, 2, 3])
    shapes = (*image, depth), (1, *size, depth * multiplier)
    operands, arguments = weighted(rng, dtype, *shapes, 3, _bias_type(rng, dtype, ["int64"]))
    return operands, arguments | options


def transpose_conv(rng, dtype, bias_widths=("int32", "int64")):
    image, size, options = _geometry(rng, dilate=False)
    depth, channels = rng.integers(1, 10), rng.integers(1, 20)
    lost = np.subtract(size, 1) if options["padding"] == "VALID" else 0
    places = -(-(np.array(image[1:]) - lost) // [options["stride_h"], options["stride_w"]])
    bias_type = _bias_type(rng, dtype, bias_widths) if rng.random() < 0.8 else None
    shapes = (image[0], *places, depth), (channels, *size, depth)
    (input, filter, bias), arguments = weighted(rng, dtype, *shapes, 0, bias_type)
    return [np.int32([*image, channels]), filter, input, bias], arguments | options


def fully_connected(rng, types, filter_type=None):
    depth, units = rng.integers(1, 70), rng.integers(1, 40)
    shape = (*rng.integers(1, 5, rng.integers(1, 4)), depth)
    needs_bias = "->" in types or rng.random() < 0.8
    bias_type = _bias_type(rng, types) if needs_bias else None
    operands, arguments = weighted(rng, types, shape, (units, depth), 0, bias_type, filter_type)
    return operands, arguments | {"keep_num_dims": bool(rng.integers(2))}


def mean(rng, dtype):
    ties = rng.random() < 0.5
    if rng.random() < 0.5:
        shape, axes = (*rng.integers(1, 5, 3), rng.integers(1, 40)), pick(rng, [[1, 2], [2, 1]])
    else:
        shape = rng.integers(1, 7, rng.integers(1, 6))
        axes = rng.permutation(len(shape))[: rng.integers(1, min(len(shape), 4) + 1)]
        axes = axes - len(shape) * rng.integers(2, size=len(axes))
    input = random_operand(rng, tuple(shape), dtype, ties)
    arguments = {"keep_dims": rng.random() < 0.6}
    if dtype in QUANTIZED:
        output = _output(rng, dtype, ties, input.quantization.scale)
        arguments["output"] = input.quantization if rng.random() < 0.25 else output
    return [input, np.int32(axes)], arguments


def quantize(rng, types):
    dtype, result = _types(types)
    ties = rng.random() < 0.5
    shape = tuple(rng.integers(1, 12, rng.integers(1, 4)))
    if dtype == "float32":
        output = random_quantization(rng, result, ties)
        halves = random_values(rng, shape, result).astype(float) * 1.25 // 0.5 / 2
        input = np.float32((halves - output.zero_point) * output.scale)
    else:
        input = Quantized(random_values(rng, shape, dtype), random_quantization(rng, dtype, ties))
        ratio = 256.0 ** (min(np.dtype(dtype).itemsize, 2) - np.dtype(result).itemsize)
        output = _output(rng, result, ties, input.quantization.scale * max(ratio, 2**-8), -2, 9)
    return [input], {"output": output, "dtype": result}


def dequantize(rng, types):
    shape = tuple(rng.integers(1, 12, rng.integers(1, 4)))
    source = _types(types)[0]
    input = random_operand(rng, shape, source)
    if str(source) in PACKED_BITS:
        input = Quantized(input, Quantization(rng.uniform(0.01, 2), int(rng.integers(2))))
    return [input], {}


CASES = {
    "ADD": add_or_sub,
    "SUB": add_or_sub,
    "MUL": mul,
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "TRANSPOSE_CONV": transpose_conv,
    "FULLY_CONNECTED": fully_connected,
    "MEAN": mean,
    "QUANTIZE": quantize,
    "DEQUANTIZE": dequantize,
}
