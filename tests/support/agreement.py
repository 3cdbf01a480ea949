"""Judges a runtime on a one-op model of any type, with no tolerance chosen by the test."""

import numpy as np

from literal import dtypes
from refutil import tflite
from refutil.quant import Quantization
from tests.support.checker import matches
from tests.support.tflite import assert_matches, backend, random_scale, random_zero_point


def assert_agrees(runtime, opcode, *operands, **arguments):
    """Integers bit for bit under the runtime's profile, and floats as `check` judges them."""
    graph, inputs = tflite.one_op_model(opcode, *operands, profile=runtime, **arguments)
    if not dtypes.is_inexact(graph.tensors[graph.outputs[0]].dtype):
        assert_matches(runtime, opcode, *operands, **arguments)
        return
    result = tflite.check(graph, backend=backend(runtime), inputs=inputs)
    assert not result.error, result
    assert matches(result.ops[0]), f"{graph.tensors}\n{arguments}\n{result}"


def verdict_on(wrong, opcode, *operands, **arguments):
    """What `check` says of a device that gives `wrong`."""
    graph, inputs = tflite.one_op_model(opcode, *operands, **arguments)
    dumps = dict(zip(graph.inputs, inputs, strict=True))
    dumps[graph.outputs[0]] = np.asarray(wrong, graph.tensors[graph.outputs[0]].dtype)
    return tflite.check(graph, dumps=dumps).ops[0].verdict


def output_near(rng, dtype, scale, ties):
    """A quantization within a factor of about four of `scale`."""
    power = 2.0 ** round(np.log2(scale))
    return Quantization(power * random_scale(rng, ties, -1, 2), random_zero_point(rng, dtype))
