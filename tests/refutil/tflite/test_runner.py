import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from literal import assert_equal
from refutil import quant, tflite
from refutil.quant import Requantization
from refutil.tflite import kernels, registry
from refutil.tflite.preparation import prepare_at
from tests.support.tflite_models import small_network

GRAPH = small_network()
(IMAGE,) = tflite.random_inputs(GRAPH)


def test_every_tensor_is_available_and_inputs_are_left_alone():
    image = IMAGE.copy()
    values = tflite.run_all(GRAPH, [image])
    assert sorted(values) == list(range(len(GRAPH.tensors)))
    assert_equal(IMAGE, image)
    assert_equal([values[GRAPH.outputs[0]]], tflite.run(GRAPH, [np.asfortranarray(image)]))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (IMAGE, TypeError, "a list of arrays"),
        ([], ValueError, r"takes 1 input\(s\), got 0"),
        ([IMAGE[0]], ValueError, r"input 0 must be float32\[1,6,6,2\], got float32\[6,6,2\]"),
        ([np.float64(IMAGE)], TypeError, r"must be float32\[1,6,6,2\], got float64"),
        ([IMAGE * np.nan], ValueError, r"op 0 \(QUANTIZE\): NaN"),
    ],
)
def test_bad_inputs(inputs, error, message):
    with pytest.raises(error, match=message):
        tflite.run(GRAPH, inputs)


def test_every_unsupported_op_is_listed_before_anything_runs():
    graph = GRAPH.with_op(0, name="CUSTOM:Mine").with_op(3, name="HASHTABLE")
    graph = graph.with_tensor(GRAPH.ops[1].outputs[0], dtype=np.dtype("bool"))
    graph = graph.with_op(4, options={"weights_format": "SHUFFLED4x16INT8"})
    with pytest.raises(tflite.UnsupportedError) as caught:
        tflite.run(graph, ["not even an array"])
    for part in "op 0 (CUSTOM:Mine)", "op 1 (CONV_2D)", "op 3 (HASHTABLE)", "weights_format":
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (replace(GRAPH, ops=GRAPH.ops[::-1]), r"op 0 \(DEQUANTIZE\): it reads tensor \d+ before"),
        (replace(GRAPH, ops=GRAPH.ops[:1] + GRAPH.ops), "op 1 .* has a value already"),
        (replace(GRAPH, ops=GRAPH.ops[:-1]), "nothing writes tensor"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(ValueError, match=message):
        tflite.run(graph, [IMAGE])


def test_an_op_can_be_recomputed_under_any_rule():
    values = tflite.run_all(GRAPH, [IMAGE])
    (plan,), inputs, (output,) = prepare_at(GRAPH, 1)
    assert plan.rules.profiles(plan.rule) == ("litert-ref", "tflm")
    accumulators = plan.compute(*(values[index] for index in inputs))
    floor = Requantization("floor", "", lambda scale: lambda x: np.floor(x * scale).astype(int))
    for rule in (*plan.rules.known, floor):
        other = prepare_at(GRAPH, 1, rule=rule)
        result = dict(other(values))[output]
        assert_equal(result, other.plans[0].saturate(other.plans[0].rescale(accumulators)))
    assert set(np.unique(values[output] - result)) == {0, 1}
    with pytest.raises(ValueError, match="does not apply"):
        prepare_at(GRAPH, 0, rule=quant.SINGLE_ROUNDING)


def test_kernels_are_found_by_name():
    assert set(dir(kernels)) >= {"sub", "conv_2d"}
    for name, kernel in registry.by_name().items():
        assert getattr(kernels, name) is kernel
        assert kernel.opcode in (None, name.upper())
    assert not hasattr(kernels, "hashtable")


def test_operands_may_be_named():
    assert kernels.sub(input2=[1], input1=[5]) == 4
    assert tflite.run(*tflite.one_op_model("FULLY_CONNECTED", [2.0], [[3.0]], bias=[1.0])) == [7]


def test_kernels_need_no_runtime():
    script = """
import sys
sys.modules["ai_edge_litert"] = sys.modules["flatbuffers"] = None
from refutil import tflite
assert tflite.kernels.sub([3], [1]) == 2
assert tflite.run(*tflite.one_op_model("SUB", [3], [1])) == [2]
tflite.load(b"0000TFL3")
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[tflite]"' in finished.stderr.splitlines()[-1]
