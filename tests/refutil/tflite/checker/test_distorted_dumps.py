"""A faulty dump is blamed where it is, and the ops that read it neither pass nor get a cause."""

import json

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import Deployment
from tests.support.bring_up import network
from tests.support.checker import network as many_ties
from tests.support.checker import simulate
from tests.support.needs import ZOO

GRAPH = network()
RIGHT = simulate(GRAPH, profile="xnnpack")
OUTPUTS = [op.outputs[0] for op in GRAPH.ops]


def late(values, count=4):
    content = values.tobytes()[count:] + b"\xa5" * count
    return np.frombuffer(content, values.dtype).reshape(values.shape)


def swapped(values):
    return values.reshape(-1).view(np.uint32).byteswap().view(values.dtype).reshape(values.shape)


def nchw(values):
    return values.transpose(0, 3, 1, 2).reshape(values.shape)


def failures(result):
    return {
        op.index: (op.verdict, *(cause.mistake.name for cause in op.causes))
        for op in result.ops
        if not op.passed
    }


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(
    ("distort", "name"),
    [(late, "late-output"), (swapped, "swapped-32-output"), (nchw, "nchw-output")],
)
def test_one_faulty_dump_has_one_cause(dtype, distort, name):
    graph = network(dtype)
    dumps, tensor = simulate(graph), graph.ops[0].outputs[0]
    result = tflite.check(graph, dumps | {tensor: distort(dumps[tensor])})
    assert failures(result) == {0: ("mismatch", name), 1: ("unchecked",), 2: ("unchecked",)}
    assert result.ops[0].witness == 2
    assert f"dump of tensor {tensor}" in result.ops[1].reason
    assert result.conclusion.startswith("FAIL: mismatch in op 0, CONV_2D: the ")


def test_an_op_that_writes_to_the_wrong_place_leaves_its_readers_a_pass():
    result = tflite.check(GRAPH, simulate(GRAPH, {1: lambda call: late(call.result, 3)}))
    assert failures(result) == {1: ("mismatch", "late-output")}
    op = json.loads(json.dumps(result.to_json()))["ops"][1]
    assert (op["causes"][0]["offset"], op["witness"], op["patterns"]) == (3, None, [])


def test_a_reader_decides_between_alternatives():
    """An ADD gives the same whether it reads or writes swapped words."""
    in_memory = tflite.check(GRAPH, simulate(GRAPH, {2: lambda call: swapped(call.result)}))
    assert failures(in_memory) == {2: ("mismatch", "swapped-32-output", "swapped-32-input")}
    assert "; or the bytes of the input" in in_memory.conclusion
    assert "\n  Or: the bytes of the input" in str(in_memory)
    dumped = tflite.check(GRAPH, RIGHT | {OUTPUTS[2]: swapped(RIGHT[OUTPUTS[2]])})
    assert failures(dumped) == {2: ("mismatch", "swapped-32-output"), 3: ("unchecked",)}


@pytest.mark.parametrize("distort", [late, swapped])
def test_a_faulty_dump_does_not_hide_a_fault_of_its_reader(distort):
    bias = GRAPH.ops[3].inputs[2]
    dumps = simulate(GRAPH.with_tensor(bias, data=np.zeros(6, np.int32)))
    found = failures(tflite.check(GRAPH, dumps | {OUTPUTS[2]: distort(dumps[OUTPUTS[2]])}))
    assert (found.keys(), found[3]) == ({2, 3}, ("mismatch", "no-bias"))


@pytest.mark.parametrize(
    ("distort", "cause"),
    [(late, "start 4 bytes late"), (swapped, "are swapped within 32-bit words")],
)
def test_a_fault_of_every_dump_is_the_conclusion(distort, cause):
    result = tflite.check(GRAPH, {index: distort(values) for index, values in RIGHT.items()})
    assert f" the input and the output {cause} (" in result.conclusion
    assert all(op.causes for op in result.mismatches)


def test_a_displaced_dump_must_match_in_all_of_its_overlap():
    dump = late(RIGHT[OUTPUTS[1]]).copy()
    dump.flat[500] ^= 1
    assert tflite.check(GRAPH, RIGHT | {OUTPUTS[1]: dump}).ops[1].causes == ()


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_blocked_dump_has_padding_channels(tmp_path, is_cut):
    for index, values in RIGHT.items():
        values.tofile(tmp_path / f"{index}.bin")
    right = RIGHT[OUTPUTS[3]]
    planes = np.pad(right, [(0, 0)] * 3 + [(0, 2)], constant_values=77).reshape(30, 2, 4)
    planes.swapaxes(0, 1).ravel()[: right.size if is_cut else None].tofile(
        tmp_path / f"{OUTPUTS[3]}.bin"
    )
    result = tflite.check(GRAPH, tmp_path)
    assert failures(result) == {3: ("mismatch", "nc4hw4-output"), 4: ("unchecked",)}


def test_padded_channels_are_not_taken_for_a_larger_batch(tmp_path):
    image = np.random.default_rng(0).integers(-128, 128, (1, 6, 6, 8), np.int8)
    graph, _ = tflite.one_op_model("MAX_POOL_2D", Quantized(image, Quantization(1)))
    graph = graph.with_tensor(graph.outputs[0], shape_signature=(-1, 5, 5, 8))
    (right,) = tflite.run(graph, [image])
    image.tofile(tmp_path / f"{graph.inputs[0]}.bin")
    np.concatenate([right, right[:, ::-1]], 3).tofile(tmp_path / f"{graph.outputs[0]}.bin")
    assert "nhcwb16-output" in failures(tflite.check(graph, tmp_path))[0]


@pytest.mark.parametrize(
    ("right", "distort", "is_named"),
    [
        (np.arange(4) * 9, swapped, False),
        (np.arange(8), swapped, True),
        (np.arange(6) * 9, lambda x: np.roll(x, -1), False),
        (np.arange(6) * 9, lambda x: late(x, 1), True),
        (np.arange(6) * 9, lambda x: late(x, 3), False),
        (np.arange(12), lambda x: late(x, 1), True),
        (np.eye(1, 400, 200)[0] * 99, late, False),
        (np.arange(400) % 4 * 9, late, False),  # only the foreign bytes differ
        (np.arange(400) % 2 * 99, swapped, True),
        (np.tile(np.arange(8) % 2 * 99, (50, 1)), swapped, False),  # every pixel is the same
    ],
)
def test_a_dump_that_could_fit_by_chance_has_no_cause(right, distort, is_named):
    right = np.int8(right)
    graph, _ = tflite.one_op_model("RESHAPE", right, np.int32(right.shape))
    (op,) = tflite.check(graph, {graph.inputs[0]: right, graph.outputs[0]: distort(right)}).ops
    assert (op.verdict, bool(op.causes)) == ("mismatch", is_named)


@pytest.mark.needs("zoo")
def test_a_lost_time_step_is_not_taken_for_a_late_dump():
    graph = tflite.load(ZOO / "published" / "okay_nabu.tflite")
    steps = [tflite.random_inputs(graph, seed) for seed in range(5)]
    dumps = Deployment("litert-ref", graph).stream(steps, graph.observable)
    wrong = tflite.check(graph, [*dumps[:3], dumps[4]]).mismatches
    assert wrong
    assert not any(op.causes for op in wrong)


@pytest.mark.parametrize("channels", [3, 6, 16])
def test_a_distortion_that_only_hides_the_wrong_values_is_no_cause(channels):
    """An elementwise op is right in any layout, but for what lands in padding or past the end."""
    rng, steps = np.random.default_rng(0), Quantization(0.1)
    x, y = (Quantized(rng.integers(-128, 128, (1, 4, 4, channels), np.int8), steps) for _ in "xy")
    graph, inputs = tflite.one_op_model("ADD", x, y, output=Quantization(0.2))
    dumps = simulate(graph, inputs=inputs)
    for start in range(0, 16 * channels - 2, channels // 2 + 1):
        wrong = dumps[graph.outputs[0]].copy()
        wrong.flat[start : start + 3] ^= 64
        assert failures(tflite.check(graph, dumps | {graph.outputs[0]: wrong})) == {
            0: ("mismatch",)
        }


@pytest.mark.parametrize("profile", ["litert-ref", "litert", "xnnpack", "single-rounding"])
def test_the_reader_of_a_junk_dump_is_cleared_under_any_rule(profile):
    graph = many_ties()
    dumps = simulate(graph, profile=profile)
    junk = np.random.default_rng(0).integers(-128, 128, dumps[6].shape, np.int8)
    result = tflite.check(graph, dumps | {6: junk})
    assert failures(result) == {1: ("mismatch",), 2: ("unchecked",)}
