"""The ops that move values: edge cases, the faults of runtimes, and refusals."""

from dataclasses import replace

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.backends import BackendError, run_backend
from tests.support.layout_cases import assert_agrees
from tests.support.runtime_faults import lacks
from tests.support.runtime_faults.layout import ONLY_INSIDE
from tests.support.tflite import LITERT, generators, on_runtime, random_quantization

f32, i32, i64 = np.float32, np.int32, np.int64
SIX, EMPTY = np.arange(6, dtype=f32).reshape(2, 3), np.zeros((0, 3), f32)
IMAGE, ONE = SIX.reshape(1, 2, 3, 1), f32(1)
BOXES = f32([[0, 0, 0, 0], [0, 0, 1, 1], [2, 2, 3, 3]])


@pytest.mark.parametrize(
    "call",
    [
        ("TOPK_V2", f32([1, np.nan, -0.0, 0, np.inf, np.nan, -np.inf, 1]), 8),
        ("TOPK_V2", np.int8([-128, 127, -128, 0]), 4),
        ("TOPK_V2", SIX, -1),
        ("WHERE", f32([0, 0])),
        ("WHERE", f32([np.nan, -0.0])),
        ("GATHER", SIX, i32([])),
        ("GATHER", SIX, np.int16([1])),
        ("GATHER_ND", SIX, i64([1, 2])),
        ("SCATTER_ND", np.zeros((0, 1), i32), EMPTY, [2, 3]),
        ("SCATTER_ND", [[1], [1]], np.int8([100, 100]), [2]),
        ("SLICE", SIX, [2, 0], [0, -1]),
        ("TILE", SIX, [0, 2]),
        ("FILL", i64([0, 2]), ONE),
        ("SPLIT_V", SIX, i64([0, 3]), 1),
        ("RANGE", *i64([2**62, 2**62 + 3, 1])),
        ("PAD", i64([2**62 + 1]), [[1, 1]], i64(2**62 + 3)),
        ("PADV2", SIX, [[1, 1], [0, 0]]),
        ("SELECT_V2", [True], ONE, f32([[2]])),
        ("BROADCAST_ARGS", [1], [0]),
        ("DYNAMIC_UPDATE_SLICE", SIX, SIX[:1] + 9, i64([2**40, 0])),
        ("NON_MAX_SUPPRESSION_V4", BOXES[:0], f32([]), 2, ONE, ONE),
    ],
    ids=lambda call: call[0],
)
def test_edge_cases(call):
    assert_agrees("litert-ref", *tflite.one_op_model(*call))


def test_topk_gives_the_declared_type_of_index():
    graph, inputs = tflite.one_op_model("TOPK_V2", SIX, 2)
    assert_agrees("litert", graph.with_tensor(graph.outputs[1], dtype=np.dtype("int16")), inputs)


def test_one_selected_value_keeps_the_declared_rank():
    graph, inputs = tflite.one_op_model("SELECT_V2", True, ONE, f32(2))
    assert_agrees("litert", graph.with_tensor(graph.outputs[0], shape=(1, 1)), inputs)


@pytest.mark.parametrize(("opcode", "dtype"), sorted(ONLY_INSIDE))
def test_types_that_only_a_cast_can_show(opcode, dtype, tmp_path):
    vectors = tflite.make_vectors(opcode, dtype)
    tflite.write_vectors(tmp_path, vectors)
    for vector in tflite.read_vectors(tmp_path):
        graph, last = vector.model, len(vector.model.tensors)
        for index, values in zip(graph.inputs, vector.inputs, strict=True):
            graph = graph.with_tensor(index, data=values)
        tensors = *graph.tensors, tflite.Tensor(vector.expected.shape, np.dtype(f32))
        ops = *graph.ops, tflite.Op("CAST", graph.outputs, (last,))
        graph = replace(graph, tensors=tensors, ops=ops, inputs=(), outputs=(last,))
        assert_equal(vector.expected.astype(f32), run_backend("litert", graph, [])[last])


def test_range_may_multiply_in_place_of_adding():
    graph, _ = tflite.one_op_model("RANGE", *f32([0, 200, 0.1]))
    products = f32(np.arange(2000)) * f32(0.1)
    assert tflite.check(graph, {graph.outputs[0]: products}).ok
    assert not tflite.check(graph, {graph.outputs[0]: products + f32(0.1)}).ok


_EVERYWHERE = [*LITERT, "tflm"]
_UNDELEGATED = ["litert-ref", "litert", "tflm"]
# The runtimes that run an int8 op whose output has a quantization of its own.
_COPYING = {
    **dict.fromkeys(["SQUEEZE", "SPLIT_V", "GATHER", "SELECT_V2", "REVERSE_V2"], _EVERYWHERE),
    **dict.fromkeys(["RESHAPE", "MAXIMUM", "MINIMUM", "DYNAMIC_UPDATE_SLICE"], _EVERYWHERE),
    **dict.fromkeys(["SLICE", "TRANSPOSE", "PAD", "SPLIT", "DEPTH_TO_SPACE"], _UNDELEGATED),
    **dict.fromkeys(["EXPAND_DIMS", "PACK", "UNPACK", "FILL", "MIRROR_PAD"], ("tflm",)),
    **dict.fromkeys(["AVERAGE_POOL_2D", "TILE", "TOPK_V2"], LITERT),
    "MAX_POOL_2D": ["litert-ref", "litert"],
}


@pytest.mark.needs("tflm")
@pytest.mark.parametrize("opcode", _COPYING)
def test_integers_are_copied_whatever_their_scales(opcode):
    for rng in generators(1, opcode):
        for vector in tflite.make_vectors(opcode, "int8", seed=int(rng.integers(2**32)))[::3]:
            graph = vector.model
            for index, tensor in enumerate(graph.tensors):
                if tensor.quantization:
                    graph = graph.with_tensor(index, quantization=random_quantization(rng, "int8"))
            for runtime in _COPYING[opcode]:
                if not lacks(runtime, opcode, vector.case):
                    assert_agrees(runtime, graph, vector.inputs)


def test_int16_is_joined_whatever_its_scales():
    parts = [Quantized(np.int16([1, -300]), Quantization(scale)) for scale in (0.5, 0.1)]
    model = tflite.one_op_model("CONCATENATION", *parts, output=Quantization(2.0))
    assert_agrees("xnnpack", *model)


@pytest.mark.parametrize(
    ("call", "right", "wrong"),
    [
        (("UNIQUE", f32([1, np.nan])), [1, np.nan], [1]),
        (("ONE_HOT", i64(2**32 + 1), 2, ONE, f32(0)), [0, 0], [0, 1]),
        (("NON_MAX_SUPPRESSION_V4", BOXES, f32([3, 2, 1]), 3, *f32([0.5, 0])), [0, 1, 2], [0] * 3),
    ],
)
def test_the_faults_of_litert(call, right, wrong):
    graph, inputs = tflite.one_op_model(*call)
    np.testing.assert_array_equal(tflite.run(graph, inputs)[0], right)
    assert run_backend("litert-ref", graph, inputs)[graph.outputs[0]].tolist() == wrong


def test_litert_crashes_on_reversing_no_axis():
    assert kernels.reverse_v2(SIX, i32([])).tolist() == SIX.tolist()
    with pytest.raises(BackendError, match="aborted"):
        on_runtime("litert-ref", "REVERSE_V2", SIX, i32([]))


@pytest.mark.needs("tflm")
def test_tflm_pads_int16_with_zero_and_not_its_zero_point():
    operands = Quantized(np.int16([1, 2]), Quantization(0.5, 7)), [[1, 1]]
    assert kernels.pad(*operands).tolist() == [7, 1, 2, 7]
    assert on_runtime("litert-ref", "PAD", *operands).tolist() == [7, 1, 2, 7]
    assert on_runtime("tflm", "PAD", *operands).tolist() == [0, 1, 2, 0]


@pytest.mark.needs("tflm")
def test_tflm_pads_its_batches_without_regard_to_the_zero_point():
    def batches(zero_point):
        return Quantized(np.int8([[[1], [2]]]), Quantization(0.5, zero_point)), [2], [[1, 1]]

    points = range(3, 9)
    assert [kernels.space_to_batch_nd(*batches(each)).item(0) for each in points] == [*points]
    padded = [on_runtime("tflm", "SPACE_TO_BATCH_ND", *batches(each)).ravel() for each in points]
    assert all(each[1:3].tolist() == [2, 1] for each in padded)
    assert [each[0] for each in padded] != [*points]


@pytest.mark.parametrize(
    ("name", "operands", "options", "message"),
    [
        ("gather", [SIX, [0, 2]], {}, r"indices holds 2, outside axis 0 of input float32\[2,3\]"),
        ("gather", [SIX, -1], {}, "indices holds -1"),
        ("gather", [SIX, [0.0]], {}, "indices must be int16 or int32 or int64"),
        ("gather", [SIX, [0]], {"batch_dims": 1}, "batch_dims 1 is out of range"),
        ("gather", [SIX, [0]], {"batch_dims": 1, "axis": 1}, "must agree in their first 1"),
        ("gather_nd", [SIX, [[1, 1], [0, 3]]], {}, r"indices holds \[0, 3\], outside input"),
        ("gather_nd", [SIX, [1, -1]], {}, r"indices holds \[1, -1\]"),
        ("gather_nd", [SIX, [0, 0, 0]], {}, "must index the first axes"),
        ("scatter_nd", [[[0, 3]], f32([1]), [2, 3]], {}, r"holds \[0, 3\], outside shape \[2, 3\]"),
        ("scatter_nd", [[[-1]], [1], [2]], {}, r"indices holds \[-1\]"),
        ("scatter_nd", [[[0]], [1, 2], [2]], {}, r"updates must have shape \[1\]"),
        ("reverse_sequence", [SIX, [4, 0]], {}, "seq_lengths holds 4, outside axis 1"),
        ("reverse_sequence", [SIX, [1]], {}, "a length for each of the 2 batches"),
        ("reverse_sequence", [SIX, [1, 1]], {"seq_dim": 0}, "must differ"),
        ("reverse_v2", [SIX, [1, -1]], {}, "must not name an axis twice"),
        ("slice", [SIX, [1, 0], [2, 1]], {}, "reach outside input"),
        ("slice", [SIX, [-1, 0], [1, 1]], {}, "reach outside input"),
        ("slice", [SIX, [0], [1]], {}, "begin must hold 2 numbers"),
        ("dynamic_update_slice", [SIX, SIX.T, [0, 0]], {}, "does not fit in input"),
        ("expand_dims", [SIX, 3], {}, "axis 3 is out of range for a new axis"),
        ("squeeze", [SIX], {"squeeze_dims": [0]}, "must have size 1"),
        ("shape", [SIX], {"out_type": "int8"}, "out_type must be int32 or int64"),
        ("pack", [SIX, SIX.T], {}, "input 1 must have the type and shape of input 0"),
        ("pack", [SIX], {"values_count": 2}, "values_count is 2, for 1 inputs"),
        ("unpack", [SIX], {"num": 3}, "num is 3"),
        ("unpack", [EMPTY], {}, "1 to 65,536 parts"),
        ("split_v", [SIX, [1, 1], 1], {}, "do not make up axis 1"),
        ("split_v", [SIX, [4, -1], 1], {}, "do not make up axis 1"),
        ("split_v", [SIX, [-1, -1], 1], {}, "may have one -1"),
        ("fill", [[-1], ONE], {}, "dims must not be negative"),
        ("fill", [[2**30, 2**30], ONE], {}, "past the limit"),
        ("tile", [SIX, [2]], {}, "multiples must hold 2 numbers"),
        ("broadcast_to", [SIX, [2, 1]], {}, "does not broadcast to shape"),
        ("broadcast_args", [[2], [3]], {}, r"shape1 \[2\] and shape2 \[3\] do not broadcast"),
        ("space_to_batch_nd", [IMAGE, [2, 2], [[0, 0]] * 2], {}, "do not divide input"),
        ("space_to_batch_nd", [IMAGE, [0, 1], [[0, 0]] * 2], {}, "must be positive"),
        ("batch_to_space_nd", [IMAGE, [2, 1], [[0, 0]] * 2], {}, "do not divide the batches"),
        ("batch_to_space_nd", [IMAGE, [1, 1], [[2, 2]] * 2], {}, "remove more than"),
        ("space_to_depth", [IMAGE], {}, "do not divide input"),
        ("depth_to_space", [IMAGE], {}, "do not divide the channels"),
        ("padv2", [SIX, [[0, 0]] * 2, f32([1, 2])], {}, "constant_values must be one number"),
        ("mirror_pad", [SIX, [[2, 0], [0, 0]]], {}, "wider than the REFLECT image"),
        ("mirror_pad", [SIX, [[0, 0]] * 2], {"mode": "WRAP"}, "must be REFLECT or SYMMETRIC"),
        ("range", [0, 5, 0], {}, "a delta of 0 does not lead"),
        ("range", [0, 5, -1], {}, "a delta of -1 does not lead"),
        ("range", f32([0, np.inf, 1]), {}, "has no end"),
        ("one_hot", [[0], -1, 1, 0], {}, "depth must not be negative"),
        ("topk_v2", [SIX, 4], {}, "k is 4, but a row"),
        ("select", [[True] * 3, SIX, SIX], {}, "that or its first size"),
        ("select_v2", [[True] * 2, SIX, SIX], {}, "do not broadcast"),
        ("select_v2", [[1], SIX, SIX], {}, "condition must be bool"),
        ("unique", [SIX], {}, "input must have 1 dimensions"),
        ("bitcast", [SIX], {"dtype": "int64"}, "must have size 2 for int64"),
        ("matrix_set_diag", [SIX, SIX[0]], {}, r"diagonal must have shape \[2\]"),
        ("non_max_suppression_v4", [SIX, SIX[0], 1, ONE, ONE], {}, "rows of 4 coordinates"),
        ("non_max_suppression_v5", [BOXES, SIX[0], 1, ONE, ONE, -ONE], {}, "must not be negative"),
    ],
)
def test_refusals(name, operands, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(kernels, name)(*operands, **options)
