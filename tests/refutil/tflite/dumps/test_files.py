import numpy as np
import pytest

from refutil import tflite
from tests.support.checker import blamed, network, simulate, verdicts

NETWORK = network()
DUMPS = simulate(NETWORK)
FAULTY = simulate(
    NETWORK, {1: lambda call: call.with_values("bias", call.values("bias") * 0).result}
)


def saved(folder, dumps=DUMPS, name="{}.bin", change=lambda index, data: data):
    for index, dump in dumps.items():
        text = " ".join(map(str, dump.ravel())).encode()
        data = dump.tobytes() if name.endswith(".bin") else text
        (folder / name.format(index)).write_bytes(change(index, data))
    return folder


@pytest.mark.parametrize(
    "name",
    ["tensor_{}.txt", "Tensor{:03}.bin", "t{}.bin", "dump-tensor-{}_int8.bin", "op1_t{}.csv"],
)
def test_a_name_that_says_tensor(tmp_path, name):
    assert tflite.check(NETWORK, saved(tmp_path, name=name)).ok


@pytest.mark.parametrize("name", ["layer_{}.bin", "{}_conv.bin", "output{}.bin", "t3_t{}.bin"])
def test_a_number_that_may_count_something_else(tmp_path, name):
    with pytest.raises(ValueError, match=r"neither|could be"):
        tflite.check(NETWORK, saved(tmp_path, name=name))


def test_a_tensors_own_name_comes_first():
    renamed = NETWORK.with_tensor(7, name="tensor_6")
    assert tflite.check(renamed, {"tensor_6" if i == 7 else i: x for i, x in DUMPS.items()}).ok


@pytest.mark.parametrize("alignment", [4, 16, 64, 512, 4096])
def test_padding_is_passed_over_and_hides_no_fault(tmp_path, alignment):
    def padded(index, data):
        return data + np.random.default_rng(index).bytes(-len(data) % alignment)

    assert tflite.check(NETWORK, saved(tmp_path, change=padded)).ok
    result = tflite.check(NETWORK, saved(tmp_path, FAULTY, change=padded))
    assert [op.index for op in result.mismatches] == blamed(result) == [1]


def test_a_wider_type_is_not_taken_for_padding(tmp_path):
    graph, (values,) = tflite.one_op_model("REVERSE_V2", np.int8([5, -6, 7, 8]), np.int32([0]))
    dumps = {graph.inputs[0]: values, graph.outputs[0]: np.int32(values[::-1])}
    (op,) = tflite.check(graph, saved(tmp_path, dumps)).ops
    assert op.verdict == "unchecked"
    assert "4 times its size" in op.reason


@pytest.mark.parametrize("batch", [2, 3])
def test_raw_images_take_their_batch_size_from_their_length(tmp_path, batch):
    images = np.random.default_rng(0).integers(-128, 128, (batch, 4, 4, 8), np.int8)
    graph, _ = tflite.one_op_model("REVERSE_V2", images[:1], np.int32([3]))
    for index in graph.inputs + graph.outputs:
        graph = graph.with_tensor(index, shape_signature=(-1, 4, 4, 8))
    dumps = {graph.inputs[0]: images, graph.outputs[0]: images[..., ::-1].copy()}
    assert tflite.check(graph, saved(tmp_path, dumps)).ok
    dumps[graph.outputs[0]][-1, 0, 0, 0] ^= 1
    assert tflite.check(graph, saved(tmp_path, dumps)).mismatches


def test_padding_is_not_taken_for_a_larger_batch(tmp_path):
    graph, inputs = tflite.one_op_model("TRANSPOSE", np.int8([[1, 2, 3, 4]]), np.int32([1, 0]))
    graph = graph.with_tensor(graph.outputs[0], shape_signature=(4, -1))
    dumps = simulate(graph, inputs=inputs)
    saved(tmp_path, dumps, change=lambda i, data: data + bytes(12 * (i in graph.outputs)))
    assert tflite.check(graph, tmp_path).ok


@pytest.mark.parametrize(
    ("name", "change", "why"),
    [
        ("{}.bin", lambda data: data[:-1], "holds 287 values"),
        ("{}.bin", lambda data: b"", "it is empty"),
        ("{}.bin", lambda data: data + b"\0", "holds 289 values"),
        ("{}.bin", lambda data: data * 2, "holds 576 values"),
        ("{}.bin", lambda data: np.frombuffer(data, np.int8).astype("<i4").tobytes(), "1,152"),
        ("{}.txt", lambda data: data[:-9], "truncated"),
        ("{}.txt", lambda data: data + b" 0" * 32, "holds 320 values"),
        ("{}.txt", lambda data: data.replace(b" ", b"x ", 1), "cannot read"),
        ("{}.txt", lambda data: data.replace(b" ", b"\xff ", 1), "UTF-8"),
    ],
)
def test_a_damaged_file_leaves_only_its_own_ops_unchecked(tmp_path, name, change, why):
    saved(tmp_path, FAULTY, name, lambda index, data: change(data) if index == 9 else data)
    result = tflite.check(NETWORK, tmp_path)
    assert verdicts(result) == ["exact", "mismatch", "exact", "unchecked", "unchecked", "exact"]
    for op in result.ops[3:5]:
        assert name.format(9) in op.reason
        assert why in op.reason


def test_a_damaged_constant_is_not_passed_over(tmp_path):
    (saved(tmp_path) / "5.bin").write_bytes(NETWORK.tensors[5].data.tobytes()[:-4])
    assert blamed(tflite.check(NETWORK, tmp_path)) == [1]


def test_bytes_printed_as_unsigned(tmp_path):
    unsigned = {index: dump.view(np.uint8) for index, dump in DUMPS.items()}
    assert tflite.check(NETWORK, saved(tmp_path, unsigned, "{}.txt")).ok
    shifted = {index: dump.view(np.uint8) ^ 128 for index, dump in DUMPS.items()}
    assert tflite.check(NETWORK, saved(tmp_path, shifted, "{}.txt")).mismatches
