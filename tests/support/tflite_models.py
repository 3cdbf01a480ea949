"""Small models for tests of the framework."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from refutil import tflite
from refutil.quant import Quantization, Quantized


def small_network():
    """QUANTIZE, CONV_2D, SUB, MEAN, FULLY_CONNECTED and DEQUANTIZE, on a float32 image."""
    rng = np.random.default_rng(0)

    def weights(*shape):
        scales = Quantization(rng.uniform(0.004, 0.01, shape[0]))
        return builder.constant(Quantized(rng.integers(-127, 128, shape, np.int8), scales))

    builder = tflite.Builder()
    x = builder.input([1, 6, 6, 2], "float32", name="image")
    x = builder.op("QUANTIZE", x, output=Quantization(0.03, 2))
    bias = builder.constant(rng.integers(-999, 999, 4, np.int32))
    x = builder.op("CONV_2D", x, weights(4, 3, 3, 2), bias, output=Quantization(0.05, -9))
    offset = builder.constant(Quantized(np.int8([9, -9, 50, 0]), Quantization(0.02)))
    x = builder.op("SUB", x, offset, output=Quantization(0.03, -128), activation="RELU")
    x = builder.op("MEAN", x, builder.constant([1, 2]), output=Quantization(0.01, -128))
    x = builder.op("FULLY_CONNECTED", x, weights(3, 4), output=Quantization(0.02, 5))
    return builder.build(builder.op("DEQUANTIZE", x, name="scores"))


def unpacked(graph):
    """The schema's own object for a graph, to damage or extend."""
    return schema.ModelT.InitFromPackedBuf(tflite.to_bytes(graph))


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
