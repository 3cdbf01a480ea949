from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from literal import assert_equal
from refutil import tflite
from refutil.tflite.backends import run_backend
from tests.support.tflite import RUNTIMES
from tests.support.tflite_models import packed, small_network, unpacked


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_built_network_runs_on_the_runtimes(runtime):
    graph = small_network()
    inputs = tflite.random_inputs(graph)
    ours, theirs = tflite.run_all(graph, inputs, runtime), run_backend(runtime, graph, inputs)
    assert len(theirs) == 7
    assert_equal({index: ours[index] for index in theirs}, theirs)


def test_writing_is_stable_and_aligned():
    content = tflite.to_bytes(small_network())
    assert tflite.to_bytes(replace(tflite.load(content))) == content
    for tensor in small_network().tensors:
        if tensor.data is not None and tensor.data.nbytes > 8:
            assert content.index(tensor.data.tobytes()) % 16 == 0


def test_what_has_no_kernel_is_written_back():
    model = unpacked(small_network())
    graph = model.subgraphs[0]
    model.operatorCodes += [
        schema.OperatorCodeT(32, "Mine", 2, 32),
        schema.OperatorCodeT(30, None, 1, 30),
    ]
    graph.operators[0].opcodeIndex, graph.operators[0].customOptions = 6, [1, 2, 3]
    unknown = graph.operators[1]
    unknown.opcodeIndex, unknown.builtinOptionsType = 7, schema.BuiltinOptions.SkipGramOptions
    unknown.builtinOptions = schema.SkipGramOptionsT(ngramSize=3)
    graph.tensors[2].type = schema.TensorType.STRING
    model.subgraphs.append(unpacked(small_network()).subgraphs[0])

    loaded = tflite.load(packed(model))
    assert [op.name for op in loaded.ops[:2]] == ["CUSTOM:Mine", "SKIP_GRAM"]
    written = unpacked(replace(loaded))
    custom, unknown = written.subgraphs[0].operators[:2]
    assert custom.customOptions.tolist() == [1, 2, 3]
    assert written.operatorCodes[custom.opcodeIndex].customCode == b"Mine"
    assert unknown.builtinOptions.ngramSize == 3
    strings = written.subgraphs[0].tensors[2]
    assert strings.type == schema.TensorType.STRING
    assert_equal(model.buffers[graph.tensors[2].buffer].data, written.buffers[strings.buffer].data)
    assert len(written.subgraphs) == 2


def test_a_constant_cannot_change_behind_a_prepared_graph():
    values = np.float32([1, 2])
    builder = tflite.Builder()
    graph = builder.build(
        builder.op("ADD", builder.input([2], "float32"), builder.constant(values))
    )
    values[:] = 0
    assert tflite.run(graph, [[1, 1]])[0].tolist() == [2, 3]
    with pytest.raises(ValueError, match="read-only"):
        graph.tensors[1].data[0] = 0
    assert tflite.run(graph.with_tensor(1, data=values), [[1, 1]])[0].tolist() == [1, 1]


def test_builder_misuse():
    builder = tflite.Builder()
    x = builder.input([2], "float32")
    with pytest.raises(tflite.UnsupportedError, match="no kernel for SKIP_GRAM"):
        builder.op("SKIP_GRAM", x)
    with pytest.raises(TypeError, match="an operand is the index"):
        builder.op("ADD", x, np.float32([1, 2]))
    with pytest.raises(ValueError, match="tensor 7 is out of range"):
        builder.op("ADD", x, 7)
    with pytest.raises(ValueError, match="the values of axis are needed"):
        builder.op("MEAN", x, builder.input([1], "int32"))
    with pytest.raises(ValueError, match="at least one output"):
        builder.build()
