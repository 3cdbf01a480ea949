import contextlib

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import BACKENDS
from tests.support.tflite import generators
from tests.support.tflite_models import packed, small_network, unpacked

GRAPH = small_network()
CONTENT = tflite.to_bytes(GRAPH)
INPUTS = tflite.random_inputs(GRAPH)


def test_a_path_bytes_and_a_graph_are_one_model(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(CONTENT)
    for model in path, str(path), CONTENT, bytearray(CONTENT):
        assert_equal(tflite.run(GRAPH, INPUTS), tflite.run(model, INPUTS))
    assert repr(tflite.load(path)) == "<Graph of 6 ops: float32[1,6,6,2] -> float32[1,3]>"
    with pytest.raises(TypeError, match="path, bytes or graph"):
        tflite.load(3)


@pytest.mark.parametrize("content", [b"", b"TFL3", b"\x89PNG\r\n\x1a\n" * 9])
def test_a_foreign_file(tmp_path, content):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(ValueError, match="x: not a TFLite model"):
        tflite.load(tmp_path / "x")


def test_a_truncated_file():
    for size in range(8, len(CONTENT) - 16, 7):
        with pytest.raises(ValueError, match="truncated or damaged"):
            tflite.load(CONTENT[:size])


def test_damage_anywhere_gives_a_result_or_a_value_error():
    for rng in generators(300, "damage"):
        content = bytearray(CONTENT)
        for place in rng.integers(len(content), size=rng.integers(1, 4)):
            content[place] = rng.choice([0, 1, 127, 255, rng.integers(256)])
        with contextlib.suppress(ValueError):
            graph = tflite.load(content)
            if all(graph.tensors[index].size < 10**5 for index in graph.inputs):
                tflite.run(graph, tflite.random_inputs(graph))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("model", "version", 2, "schema version 2"),
        ("model", "subgraphs", [], "has no graph"),
        ("graph", "outputs", [99], "outputs: tensor 99 is out of range"),
        ("graph", "inputs", [-1], "inputs: tensor -1 is out of range"),
        ("op", "inputs", [1, -2], r"op 1 \(CONV_2D\): tensor -2 is out of range"),
        ("op", "opcodeIndex", 50, "op 1: opcode 50 is out of range"),
        ("tensor", "buffer", 50, "tensor 2: buffer 50 is out of range"),
        ("tensor", "shape", [5], r"tensor 2: 16 bytes do not fill int32\[5\]"),
        ("tensor", "shape", [-4], "negative size"),
        ("tensor", "shape", [2**30, 2**30], "past the limit of 134,217,728 elements"),
    ],
)
def test_bad_fields(part, field, value, message):
    model = unpacked(GRAPH)
    graph = model.subgraphs[0]
    parts = {"model": model, "graph": graph, "op": graph.operators[1], "tensor": graph.tensors[2]}
    setattr(parts[part], field, value)
    with pytest.raises(ValueError, match=message):
        tflite.load(packed(model))


def test_an_old_model_sets_only_the_deprecated_code():
    model = unpacked(GRAPH)
    for code in model.operatorCodes:
        code.builtinCode = 0
    assert [op.name for op in tflite.load(packed(model)).ops] == [op.name for op in GRAPH.ops]


def test_weights_after_the_flatbuffer():
    model = unpacked(GRAPH)
    weights = model.buffers[1].data.tobytes()
    model.buffers[1] = schema.BufferT(offset=8192, size=len(weights))
    content = packed(model).ljust(8192) + weights
    assert_equal(tflite.run(GRAPH, INPUTS), tflite.run(content, INPUTS))
    with pytest.raises(ValueError, match="truncated"):
        tflite.load(content[:-1])


def test_sub_with_no_options_takes_the_general_path():
    one = [Quantized(np.int16([1]), Quantization(scale)) for scale in (2**-12, 2**-11)]
    graph, inputs = tflite.one_op_model("SUB", *one, output=Quantization(2**-11))
    model = unpacked(graph)
    op = model.subgraphs[0].operators[0]
    op.builtinOptions, op.builtinOptionsType = None, 0
    assert tflite.run(graph, inputs) == [0]
    assert (
        tflite.run(packed(model), inputs) == BACKENDS["litert-ref"](packed(model), inputs) == [-1]
    )
