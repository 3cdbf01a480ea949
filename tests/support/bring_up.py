"""A small network in which every cause can be planted."""

from functools import cache

import numpy as np

from refutil import tflite
from refutil.quant import Quantization, Quantized


@cache
def network(dtype="int8"):
    """CONV_2D with stride 2, DEPTHWISE_CONV_2D, ADD, a 1x1 CONV_2D, RESHAPE and FULLY_CONNECTED.

    The images have 4, 32, 32, 32 and 6 channels.
    """
    rng, builder = np.random.default_rng(1), tflite.Builder()
    middle = 128 * (dtype == "uint8")

    def steps(scale, zero_point):
        return None if dtype == "float32" else Quantization(scale, zero_point + middle)

    def layer(opcode, input, shape, output, axis=0, **options):
        unit = (shape[axis] / np.prod(shape)) ** 0.5 / 40
        weights, bias = rng.integers(-90, 91, shape), rng.integers(-900, 900, shape[axis], np.int32)
        if dtype == "float32":
            filter, bias = np.float32(weights * unit), np.float32(bias / 900)
        elif dtype == "uint8":  # a zero point near 0 leaves something unsaturated once flipped
            filter = Quantized(np.uint8(weights // 20 + 5), Quantization(unit * 15, 5))
        else:
            scales = unit * rng.uniform(0.7, 1.3, shape[axis])
            filter = Quantized(np.int8(weights), Quantization(scales, 0, axis))
        constants = builder.constant(filter), builder.constant(bias)
        return builder.op(opcode, input, *constants, output=output, **options)

    x = builder.input((1, 10, 12, 4), dtype, steps(0.02, -11))
    a = layer(
        "CONV_2D", x, (32, 3, 3, 4), steps(0.05, -20), stride_h=2, stride_w=2, activation="RELU"
    )
    b = layer("DEPTHWISE_CONV_2D", a, (1, 3, 2, 32), steps(0.03, 9), axis=3)
    c = builder.op("ADD", a, b, output=steps(0.07, -7))
    d = layer("CONV_2D", c, (6, 1, 1, 32), steps(0.2, 5))
    e = builder.op("RESHAPE", d, builder.constant(np.int32([1, 180])))
    return builder.build(layer("FULLY_CONNECTED", e, (64, 180), steps(0.3, 3)))
