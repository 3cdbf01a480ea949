import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.dumps.stimulus import inputs_at, stimuli
from tests.support import control_models
from tests.support.checker import blamed, network, simulate, verdicts
from tests.support.control_models import Device, nudged
from tests.support.firmware import STRICT, Firmware
from tests.support.needs import MODELS, ZOO
from tests.support.tflite import generators

pytestmark = pytest.mark.needs("gcc")

NETWORK = network()
EVERY = range(len(NETWORK.tensors))


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    return Firmware(NETWORK, tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def check(tmp_path):
    def run(log, graph=NETWORK, **options):
        (tmp_path / "serial.log").write_bytes(log)
        return tflite.check(graph, tmp_path / "serial.log", **options)

    return run


def device(change=None, profile="tflm", graph=NETWORK):
    return lambda steps: simulate(graph, change, profile, steps[-1])


def off(call):
    return nudged(call.result)


def no_bias(call):
    return call.with_values("bias", call.values("bias") * 0).result


def wrong(result):
    return [op.index for op in result.mismatches]


@pytest.mark.parametrize("compiler", [["gcc", "-std=c99"], ["g++", "-std=c++17", "-xc++"]])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_it_compiles_cleanly_and_needs_only_putchar(tmp_path, compiler, dtype):
    graph = network(dtype).with_tensor(0, name="*/ #error \n??/ \\")
    (tmp_path / "dump.h").write_text(tflite.capture_header(graph).text)
    (tmp_path / "use.c").write_text(
        'void send(char);\n#define REFUTIL_PUTCHAR(c) send(c)\n#include "dump.h"\n'
        '#include "dump.h"\nvoid use(refutil_log *c, void *x) {\n'
        "refutil_begin(c); refutil_fill_input(c, 0, x, 999); refutil_dump(c, 0, x, 9); }\n"
    )
    subprocess.run([*compiler, *STRICT, "-Os", "-c", "use.c"], cwd=tmp_path, check=True)
    needed = subprocess.check_output(["nm", "-uC", "use.o"], cwd=tmp_path, text=True)
    assert re.findall(r"U (\w+)", needed) == ["send"]


def test_c_and_python_compute_the_same_test_inputs(tmp_path):
    builder = tflite.Builder()
    kinds = [
        ((1, 9, 7, 3), "int8", Quantization(0.1, -128)),
        ((2, 5, 3), "uint8", Quantization(0.1, 255)),
        ((40,), "int16", Quantization(0.1)),
        ((1, 2, 5, 6, 2), "float32"),
        ((3, 11), "int32"),
        ((33,), "int64"),
        ((33,), "bool"),
        ((), "float32"),
    ]
    inputs = [builder.input(*kind) for kind in kinds]
    graph = builder.build(*(builder.op("RESHAPE", x, builder.constant([-1])) for x in inputs))
    filled = Firmware(graph, tmp_path).begin()
    assert any(all(map(np.array_equal, filled, inputs_at(x, 0))) for x in stimuli(graph))
    assert all(np.unique(x).size >= min(x.size // 2, 10 ** (x.dtype != bool) + 1) for x in filled)


def test_a_buffer_that_is_too_small_is_left_alone(firmware):
    buffer = bytes(NETWORK.tensors[0].nbytes)
    assert not firmware.c.fill(0, buffer, len(buffer) - 1)
    assert not firmware.c.fill(1, buffer, len(buffer))
    assert not any(buffer)


def test_the_test_input_reaches_a_float_clamp():
    weights = np.float32(np.random.default_rng(0).normal(0, 0.3, (8, 8)))
    builder = tflite.Builder()
    x = builder.input((8, 8), "float32")
    graph = builder.build(
        builder.op("FULLY_CONNECTED", x, builder.constant(weights), activation="RELU6")
    )
    chosen = tflite.capture.choice.choose(graph, 1)
    (output,) = tflite.run(graph, inputs_at(chosen.stimuli, 0))
    assert (output.min(), output.max(), chosen.unproved) == (0, 6, ())


@pytest.mark.parametrize("summed", [(), EVERY, [0, 6, 7]], ids=["full", "summed", "mixed"])
@pytest.mark.parametrize("profile", ["tflm", "xnnpack", "single-rounding"])
def test_a_right_device_passes(firmware, check, profile, summed):
    log = firmware.log(device(profile=profile), summed=summed)
    assert max(map(len, log.splitlines())) <= 80
    assert profile in check(log).profiles
    assert check(log, profile=profile).ok


@pytest.mark.parametrize("position", range(5))
def test_checksums_find_the_first_op_that_no_rule_explains(firmware, check, position):
    faulty, output = device({position: off}), NETWORK.ops[position].outputs[0]
    result = check(firmware.log(faulty, summed=EVERY))
    assert (wrong(result), blamed(result)) == ([position], list(range(position, 6)))
    assert f"checksum of tensor {output}: dump it in full" in str(result)
    assert result.to_json()["ops"][position]["comparison"] is None
    result = check(firmware.log(faulty, summed=set(EVERY) - {output}))
    assert blamed(result) == [position]
    assert result.ops[position].comparison.mismatch_count == 1


def test_a_checksum_can_name_a_cause(firmware, check):
    result = check(firmware.log(device({1: no_bias}), summed=EVERY))
    assert blamed(result) == [1]
    assert "the bias is missing" in result.conclusion


def test_a_checksum_blames_no_op_that_need_not_be_exact(firmware, check, tmp_path):
    log = firmware.log(device({5: off}), summed=EVERY)
    assert verdicts(check(log))[5] == "unchecked"
    assert wrong(check(log, profile="tflm")) == [5]
    floats = network("float32")
    near = device({0: lambda call: np.nextafter(call.result, 9)}, graph=floats)
    result = check(Firmware(floats, tmp_path).log(near, summed=EVERY), floats)
    assert verdicts(result) == ["unchecked"] * 6


def test_a_model_without_state_has_one_test_input(firmware, tmp_path):
    (path := tmp_path / "serial.log").write_bytes(firmware.log(device(), summed=EVERY))
    assert tflite.check(NETWORK, [path, path]).ok


def test_checksums_of_the_users_own_input(firmware, check):
    own, other = (tflite.random_inputs(NETWORK, seed) for seed in (1, 2))
    log = firmware.log(lambda _: simulate(NETWORK, inputs=own), summed=EVERY)
    assert check(log, inputs=own).ok
    for result, why in (check(log), "give your own"), (check(log, inputs=other), "was given"):
        assert verdicts(result) == ["unchecked"] * 6
        assert why in result.ops[0].reason


def test_checksums_of_constants_and_of_too_many_bytes(firmware, check):
    log, bias = firmware.log(device()), NETWORK.tensors[5].data
    assert check(log + firmware.print({5: bias}, EVERY)).ok
    for values in bias + 1, np.tile(bias, 2):
        assert blamed(check(firmware.log(device()) + firmware.print({5: values}, EVERY))) == [1]


def test_lines_among_prefixes_and_colours(firmware, check):
    lines = firmware.log(device()).splitlines()
    log = b"\xff\0boot: tensor arena 4096\r\n" + b"".join(
        b"\x1b[0;32mI (%d) app@main: %s\x1b[0m\r\n" % (at, line) + b"tick\n"
        for at, line in enumerate(lines)
    )
    assert check(log).ok


def test_a_lost_dump_is_not_taken_for_one_that_was_left_out(firmware, check):
    lines = firmware.log(device({2: off})).splitlines(keepends=True)
    result = check(b"".join(line for line in lines if b" dump 7 " not in line))
    assert (wrong(result), blamed(result)) == ([], [2, 3])
    assert "lines were lost" in result.ops[2].reason


def test_each_run_is_a_check(firmware, check):
    good, bad = firmware.log(device(), runs=2), firmware.log(device({1: no_bias}))
    assert check(good).conclusion.endswith("All 2 runs in the log pass.")
    result = check(bad + good + good[:1000])
    assert [each.ok for each in result.runs] == [False, True, True, False]
    assert (result.ok, result.run, wrong(result)) == (False, 0, [1])
    assert "Runs 1-2: PASS" in str(result)
    assert [each["run"] for each in result.to_json()["runs"]] == [0, 1, 2, 3]
    assert not check(good + good[:1000]).ok
    assert check(bad + good, run=-1).ok
    with pytest.raises(ValueError, match="no run 3"):
        check(bad + good, run=3)


def test_a_run_that_left_no_dump_does_not_pass(firmware, check):
    lines = firmware.log(device(), runs=3, summed=EVERY).splitlines(keepends=True)
    first, second, third = (b"".join(lines[at : at + 8]) for at in (0, 8, 16))
    for log, passes in [
        (first + lines[8], [True, False]),
        (lines[0] * 2 + first, [False, False, True]),
        (first + third, [True, False, True]),
        (second + third, [True, True]),
    ]:
        assert [each.ok for each in check(log).runs] == passes


def test_runs_that_were_not_begun_are_not_mixed(firmware, check):
    other = simulate(NETWORK, inputs=tflite.random_inputs(NETWORK, 1))
    result = check(firmware.log(device()) + firmware.print({0: other[0], 3: other[3]}))
    assert (wrong(result), blamed(result)) == ([], [0, 1, 2])
    assert "refutil_begin" in result.ops[0].reason


def test_another_model_is_refused(firmware, check):
    log = firmware.log(device())
    nameless = replace(NETWORK, tensors=[replace(x, name="") for x in NETWORK.tensors])
    assert check(log, tflite.to_bytes(nameless)).ok
    with pytest.raises(ValueError, match="line 2: it was captured with the header of another"):
        check(log, NETWORK.with_tensor(5, data=NETWORK.tensors[5].data + 1))
    with pytest.raises(ValueError, match="tensor 99, which the model lacks"):
        check(firmware.log(device()) + firmware.print({99: np.int8([1])}))


@pytest.mark.parametrize("summed", [(), EVERY], ids=["full", "summed"])
def test_runs_of_a_model_with_state_are_time_steps(tmp_path, check, summed):
    graph = control_models.accumulating()
    built = Firmware(graph, tmp_path)

    def log(position=None):
        return built.log(lambda x: Device(position).dumps(graph, x)[-1], built.header.runs, summed)

    assert built.header.runs == 3
    assert [each.ok for each in check(log() + log(), graph).runs] == [True, True]
    assert not check(log(4), graph).ok
    assert not check(log().partition(b"@2.1 ")[0], graph).ok
    assert 4 in wrong(check(log(4), graph)) or summed
    assert check(log()[:-20], graph, steps=2).ok
    for lost in b"@0.", b"@1.":
        rest = b"\n".join(line for line in log().splitlines() if not line.startswith(lost))
        assert (check(rest, graph).ok, wrong(check(rest, graph))) == (False, [])


@pytest.mark.needs("zoo")
def test_checksums_where_the_model_computes_its_shapes(tmp_path, check):
    graph = tflite.load(ZOO / "converted/transformer_int8.tflite")
    built = Firmware(graph, tmp_path)
    values = tflite.run_all(graph, built.begin(), "tflm")
    assert built.header.sizes == {index: values[index].nbytes for index in built.header.sizes}
    assert check(built.log(lambda _: values, summed=built.header.sizes), graph).ok


def test_a_checksum_that_differs_decides_no_branch(tmp_path, check):
    graph = control_models.branching()
    ops = [tflite.Op("LOGICAL_NOT", (1,), (3,)), replace(graph.ops[0], inputs=(3, 0))]
    graph = replace(graph, tensors=(*graph.tensors, graph.tensors[1]), ops=ops)
    built = Firmware(graph, tmp_path)
    log = built.log(lambda steps: Device(0).dumps(graph, steps)[-1], summed=built.header.sizes)
    assert verdicts(result := check(log, graph)) == ["mismatch", "unchecked"]
    assert "only a checksum" in result.ops[1].reason


def noisy(log, rng):
    """With a few bytes, or a burst of them, dropped, changed or added."""
    data = bytearray(log)
    for _ in range(rng.choice([1, 1, 2, 3, 10])):
        at, kind = rng.integers(len(data) or 1), rng.integers(6)
        if rng.random() < 0.3:  # the few lines that announce a tensor matter most
            at = rng.choice(
                [x.start() for x in re.finditer(b" dump | sum |$", data)]
            ) + rng.integers(-6, 30)
            at = min(max(at, 0), len(data))
        flipped = bytes(x ^ 1 << rng.integers(8) for x in data[at : at + 1])
        length = 1 if kind < 4 else int(rng.choice([8, 80, 3000]))
        data[at : at + length] = [b"", flipped, rng.bytes(1), rng.bytes(2), b"", rng.bytes(8)][kind]
    return bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        None,
        *(
            pytest.param(name, marks=pytest.mark.needs("models"))
            for name in ("kws_ref_model", "micro_speech_quantized", "pretrainedResnet_quant")
        ),
    ],
)
def test_noise_on_the_wire_passes_and_blames_nothing_wrongly(tmp_path, check, name):
    graph = tflite.load(MODELS / f"{name}.tflite") if name else NETWORK
    built, found, missed = Firmware(graph, tmp_path), 0, 0
    for rng in generators(25, name):
        position = rng.choice([None, *rng.integers(len(graph.ops), size=3).tolist()])
        summed = built.header.sizes if rng.random() < 0.25 else ()
        log = built.log(device({position: off}, graph=graph), rng.integers(1, 3), summed)
        while not set((damaged := noisy(log, rng)).splitlines()) & set(log.splitlines()):
            continue  # a burst took the whole log
        result = check(damaged, graph, profile="tflm")
        for run in result.runs or [result]:
            assert set(wrong(run)) <= {position}
            assert position is None or not run.ops[position].passed
        found += bool(result.mismatches)
        missed += position is not None and not result.mismatches
    print(f"{name}: {found} faults were found, and {missed} left unchecked")
    assert found > missed / 2


def test_what_the_command_writes_and_says(cli, tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(tflite.to_bytes(NETWORK))
    status, out, _ = cli("capture", model, "--out", tmp_path / "dump.h")
    assert (status, out.splitlines()[-1]) == (0, "The test input is enough to check every op.")
    assert (tmp_path / "dump.h").read_text() == tflite.capture_header(NETWORK).text
    assert cli("capture", model, "--out", model).status == 2


def test_models_that_no_test_input_proves():
    x = Quantized(np.int8([[1] * 20]), Quantization(2**-20))
    faint, _ = tflite.one_op_model("ADD", x, x, output=Quantization(1.0))
    assert "leaves op 0 unchecked" in str(tflite.capture_header(faint))
    assert tflite.capture_header(NETWORK.with_op(2, name="CUSTOM:Mine")).unproved is None
    with pytest.raises(ValueError, match="float16, which has no test input"):
        tflite.capture_header(tflite.one_op_model("CAST", np.float16([1]), dtype="float32")[0])
