"""Hybrid ops whose input is not dumped, so that a rounding of it to 8 bits may go either way."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized

WIDTH = 256
RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(-125, 126, (2, WIDTH, WIDTH), np.int8)
INPUT = np.float32(RNG.standard_normal((16, WIDTH)))


def two_layers(weights=WEIGHTS):
    builder = tflite.Builder()
    tensor = builder.input(INPUT.shape, "float32")
    for each in weights:
        filter = builder.constant(Quantized(each, Quantization(0.0007)))
        tensor = builder.op("FULLY_CONNECTED", tensor, filter)
    return builder.build(tensor)


def verdicts(output):
    graph = two_layers()
    dumps = {graph.inputs[0]: INPUT, graph.outputs[0]: output}
    return {op.verdict for op in tflite.check(graph, dumps, profile="litert").ops}


def on_litert(graph):
    return tflite.backends.run_backend("litert", graph, [INPUT])[graph.outputs[0]]


def test_a_dump_that_shows_no_flip_passes():
    assert verdicts(on_litert(two_layers())) == {"close"}


def test_a_dump_that_shows_a_flip_is_neither_passed_nor_blamed():
    graph = two_layers()
    hidden = tflite.run_all(graph, [INPUT], "litert")[graph.ops[0].outputs[0]].copy()
    step = np.abs(hidden).max(1, keepdims=True) / 127
    nearest = np.unravel_index(np.abs(hidden / step % 1 - 0.5).argmin(), hidden.shape)
    exact = (hidden / step)[nearest]
    hidden[nearest] += np.sign(exact - np.rint(exact)) * step[nearest[0], 0] / 100
    filter = Quantized(WEIGHTS[1], Quantization(0.0007))
    assert verdicts(tflite.kernels.fully_connected(hidden, filter)) == {"unchecked"}


@pytest.mark.parametrize(("layer", "steps"), [(0, 16), (1, 1)])
def test_one_wrong_weight_does_not_pass(layer, steps):
    """A single step in the first layer is rounded away, and leaves the very same dump."""
    weights = WEIGHTS.copy()
    weights[layer, 5, 7] -= np.sign(weights[layer, 5, 7]) * steps
    assert verdicts(on_litert(two_layers(weights))) <= {"unchecked", "mismatch"}
