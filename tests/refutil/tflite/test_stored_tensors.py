"""Packed, padded, blockwise and sparse constants in a file."""

import tracemalloc
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import Sparse, Sparsity, reader
from refutil.tflite.backends import BACKENDS
from tests.support.needs import ZOO
from tests.support.tflite import generators, pick
from tests.support.tflite_models import packed, unpacked


def model_of(opcode, constant):
    builder = tflite.Builder()
    return builder.build(builder.op(opcode, builder.constant(constant)))


def buffer_of(model, index=0):
    return model.buffers[model.subgraphs[0].tensors[index].buffer]


def assert_gives(expected, content):
    assert_equal([expected], tflite.run(content, []))
    assert_equal([expected], BACKENDS["litert"](content, []))


@pytest.mark.parametrize(
    ("dtype", "values", "stored"),
    [
        (ml_dtypes.int4, [1, -8, 7, -1, -2], [0x81, 0xF7, 0x0E]),
        (ml_dtypes.uint4, [1, 8, 15], [0x81, 0x0F]),
        (ml_dtypes.int2, [1, -2, 0, -1, -2], [0b11_00_10_01, 0b10]),
    ],
)
def test_narrow_integers_share_a_byte(dtype, values, stored):
    graph = model_of("DEQUANTIZE", Quantized(np.array(values, dtype), Quantization(0.5)))
    model = unpacked(graph)
    assert buffer_of(model).data.tolist() == stored
    assert_gives(np.float32(values) / 2, tflite.to_bytes(graph))
    buffer_of(model).data = stored[:-1]
    with pytest.raises(ValueError, match="do not fill"):
        tflite.load(packed(model))


def test_a_model_may_take_packed_integers():
    builder, values = tflite.Builder(), np.array([1, -8, 7], ml_dtypes.int4)
    graph = builder.build(builder.op("DEQUANTIZE", builder.input([3], "int4", Quantization(2))))
    content, expected = tflite.to_bytes(graph), [np.float32([2, -16, 14])]
    assert_equal(expected, tflite.run(content, [values]))
    assert_equal(expected, BACKENDS["litert"](content, [values]))


def test_a_buffer_may_be_longer_than_its_tensor():
    model = unpacked(model_of("DEQUANTIZE", Quantized(np.int8([1, 2, 3]), Quantization(1))))
    buffer_of(model).data = [1, 2, 3, 99, 99]
    assert_gives(np.float32([1, 2, 3]), packed(model))


def blockwise_layer(scales=(0.5, 1, 2, 4, 0.25, 1, 1, 3)):
    filter = Quantized(np.ones((4, 64), ml_dtypes.int4), Quantization(scales, block_size=32))
    return tflite.one_op_model("FULLY_CONNECTED", np.ones((1, 64), np.float32), filter)


def test_the_scales_of_blocks_get_one_tensor():
    graph, inputs = blockwise_layer()
    loaded = tflite.load(tflite.to_bytes(graph))
    assert loaded.tensors[1].quantization == graph.tensors[1].quantization
    assert str(loaded.tensors[-1]) == "float16[4,2]"
    assert tflite.to_bytes(replace(loaded)) == loaded.source
    assert tflite.run(loaded, inputs)[0].ravel() == pytest.approx([48, 192, 40, 128])
    with pytest.raises(ValueError, match="float16, which cannot hold these"):
        tflite.to_bytes(blockwise_layer([0.1] * 8)[0])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("scales", 9, "out of range"),
        ("scales", -1, "out of range"),
        ("blockSize", 0, "the size 0"),
        ("blockSize", 16, "8 blocks of 16 do not fit"),
        ("zeroPoints", 3, "blocks other than runs of a row"),
        ("blockShape", [2, 16], "blocks other than runs of a row"),
    ],
)
def test_blocks_that_cannot_be_used(field, value, message):
    graph, inputs = blockwise_layer()
    model = unpacked(graph)
    setattr(model.subgraphs[0].tensors[1].quantization.details, field, value)
    with pytest.raises(ValueError, match=message):
        tflite.run(packed(model), inputs)


MATRIX = np.float32([[0, 0, 1, 2], [0, 0, 0, 0], [3, 0, 0, 4]])


def test_rows_list_the_blocks_that_they_have():
    model = unpacked(model_of("DENSIFY", Sparse(MATRIX, Sparsity.of_blocks(1, 2))))
    columns = model.subgraphs[0].tensors[0].sparsity.dimMetadata[1]
    assert columns.arraySegments.values.tolist() == [0, 1, 1, 3]
    assert columns.arrayIndices.values.tolist() == [1, 0, 1]
    assert buffer_of(model).data.view(np.float32).tolist() == [1, 2, 3, 0, 0, 4]
    columns.arraySegmentsType = schema.SparseIndexVector.Uint16Vector
    columns.arraySegments = schema.Uint16VectorT([0, 1, 1, 3])
    columns.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    columns.arrayIndices = schema.Uint8VectorT([1, 0, 1])
    assert_gives(MATRIX, packed(model))


def test_random_formats_mean_what_they_do_to_litert():
    for rng in generators(60, "sparse formats"):
        rank = int(rng.integers(1, 5))
        block = rng.choice([1, 1, 2, 3], rank)
        shape = block * rng.integers(1, 5, rank)
        values = rng.integers(-99, 99, shape) * (rng.random(shape) < 0.3)
        values.flat[0] = 1
        values = values.astype(pick(rng, ["float32", "float16", "int8"]))
        usual = Sparsity.of_blocks(*block.tolist())
        order = (*rng.permutation(rank).tolist(), *usual.order[rank:])
        compressed = tuple(axis < rank and rng.random() < 0.5 for axis in order)
        sparsity = replace(usual, order=order, compressed=compressed)
        content = tflite.to_bytes(model_of("DENSIFY", Sparse(values, sparsity)))
        assert tflite.load(content).tensors[0].sparsity == sparsity
        assert_gives(values, content)


def test_a_sparse_tensor_may_hold_nothing():
    zeros = np.zeros((2, 4), np.float32)
    content = tflite.to_bytes(model_of("DENSIFY", Sparse(zeros, Sparsity.of_blocks(1, 2))))
    assert_equal([zeros], tflite.run(content, []))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("sparsity", "traversalOrder", [0, 1, 1], "a level for each of 3 axes"),
        ("sparsity", "dimMetadata", None, "a level for each of 3 axes"),
        ("sparsity", "blockMap", [2], "blocks along axis 2"),
        ("rows", "denseSize", 4, "a level has 4, not 3"),
        ("block", "denseSize", 3, "blocks of 3 do not divide 4"),
        ("block", "denseSize", 0, "blocks of 0 do not divide 4"),
        ("segments", "values", [0, 1, 3], "4 segment ends"),
        ("segments", "values", [0, 2, 1, 3], "which rise from 0"),
        ("segments", "values", [1, 1, 1, 3], "which rise from 0"),
        ("segments", "values", [0, 1, 1, 2**31 - 1], "run past its indices"),
        ("indices", "values", [1, 0, 2], "an index is not below 2"),
        ("indices", "values", [-1, 0, 1], "an index is not below 2"),
        ("indices", "values", [1, 1, 1], "listed twice"),
        ("buffer", "data", [0] * 20, "20 bytes do not fill"),
        ("tensor", "shape", [2**14, 2**14], "past the limit"),
    ],
)
def test_damaged_sparsity(part, field, value, message):
    model = unpacked(model_of("DENSIFY", Sparse(MATRIX, Sparsity.of_blocks(1, 2))))
    tensor = model.subgraphs[0].tensors[0]
    rows, columns, block = tensor.sparsity.dimMetadata
    parts = {"tensor": tensor, "sparsity": tensor.sparsity, "rows": rows, "block": block}
    parts |= {"segments": columns.arraySegments, "indices": columns.arrayIndices}
    setattr((parts | {"buffer": buffer_of(model)})[part], field, value)
    with pytest.raises(ValueError, match=message):
        tflite.load(packed(model))


def assert_refused_at_once(content, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            tflite.load(content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**23


def test_a_small_file_with_a_vast_level_fails_at_once():
    model = unpacked(model_of("DENSIFY", Sparse(MATRIX, Sparsity.of_blocks(1, 2))))
    tensor = model.subgraphs[0].tensors[0]
    tensor.shape, tensor.sparsity.dimMetadata[0].denseSize = [2**23, 4], 2**23
    assert_refused_at_once(packed(model), "more entries than the file holds")


def test_a_small_file_may_not_hold_a_vast_sparse_tensor():
    model = unpacked(model_of("DENSIFY", Sparse(MATRIX, Sparsity.of_blocks(1, 2))))
    model.subgraphs[0].tensors[0].shape = [3, 2**25]
    assert_refused_at_once(packed(model), "would unpack to 402,653,240 bytes")


def test_many_packed_tensors_may_not_multiply_one_buffer():
    zeros = Quantized(np.zeros(2**20, ml_dtypes.int2), Quantization(1))
    model = unpacked(model_of("DEQUANTIZE", zeros))
    model.subgraphs[0].tensors += model.subgraphs[0].tensors[:1] * 300
    assert_refused_at_once(packed(model), "would unpack to 315,")


def test_many_tensors_may_not_multiply_one_list_of_scales():
    blocks = Quantization(np.ones(2**16), block_size=2)
    model = unpacked(model_of("DEQUANTIZE", Quantized(np.zeros(2**17, ml_dtypes.int4), blocks)))
    model.subgraphs[0].tensors += model.subgraphs[0].tensors[:1] * 120
    assert_refused_at_once(packed(model), "would unpack to 333,")


def test_the_levels_of_sparse_tensors_count_as_objects(monkeypatch):
    content = tflite.to_bytes(model_of("DENSIFY", Sparse(MATRIX, Sparsity.of_blocks(1, 2))))
    monkeypatch.setattr(reader, "MAX_OBJECTS", 7)  # a graph, an op, two tensors and three levels
    tflite.load(content)
    monkeypatch.setattr(reader, "MAX_OBJECTS", 6)
    assert_refused_at_once(content, "past the limit of 6")


@pytest.mark.needs("zoo")
def test_a_published_sparse_model_is_written_back():
    graph = tflite.load(ZOO / "published/face_detection_full_range_sparse.tflite")
    assert sum(each.sparsity is not None for each in graph.tensors) > 40
    inputs, run = tflite.random_inputs(graph), BACKENDS["xnnpack"]
    assert_equal(run(graph.source, inputs), run(tflite.to_bytes(replace(graph)), inputs))
