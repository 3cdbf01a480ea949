"""Writing vectors, and checking a backend against a folder of them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from literal import compare, golden
from refutil import quant, tflite
from refutil.tflite.backends import BackendError
from refutil.tflite.preparation import prepare_at
from tests.support.folders import contents, failing_at


def reference(model, inputs, profile="tflm", rule=None):
    return [prepare_at(tflite.load(model), 0, profile=profile, rule=rule).plans[0](*inputs)]


@pytest.fixture(scope="module")
def vectors():
    return tflite.make_vectors("MUL", "int8", "tflm")


@pytest.fixture(scope="module")
def made(vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    tflite.write_vectors(folder, vectors)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "vectors")


def test_the_command_writes_the_same_bytes_for_the_same_seed(cli, made, tmp_path):
    done = cli("vectors", "mul", "--dtype", "int8", "--profile", "tflm", "--out", tmp_path)
    assert done.status == 0
    assert contents(tmp_path) == contents(made)
    suffixes = ".tflite", ".safetensors", ".h"
    cases = {name + end for name in done.out.split() for end in suffixes}
    assert set(contents(made)) == cases | {"refutil_index.h"}


def test_a_golden_file_holds_the_models_inputs_and_its_output(made):
    arrays = golden.load(made / "mul_int8_tflm_seed0_broadcast_both.safetensors")
    assert set(arrays) == {"input0", "input1", "output0"}
    model = made / "mul_int8_tflm_seed0_broadcast_both.tflite"
    (output,) = tflite.run(model, [arrays["input0"], arrays["input1"]], "tflm")
    assert compare(arrays["output0"], output)


def test_other_sets_in_the_folder_are_kept_and_told_apart(cli, folder):
    before = contents(folder)
    for arguments in ["MUL", "--profile", "xnnpack"], ["PAD"], ["PAD", "--seed", 1]:
        assert cli("vectors", *arguments, "--out", folder).status == 0
    after = contents(folder)
    assert before.pop("refutil_index.h") != after["refutil_index.h"]
    assert before.items() < after.items()
    pads = [after[f"pad_int8_litert_ref_seed{seed}_image.safetensors"] for seed in (0, 1)]
    assert not compare(*(golden.decode(each)["input0"] for each in pads))

    done = cli("check", folder, "--backend", "xnnpack")
    assert done.status == 1
    assert "mixes profiles" in done.out
    done = cli("check", folder, "--backend", "xnnpack", "--json")
    verdicts = {(s["op"], s["profile"]): s["ok"] for s in json.loads(done.out)["sets"]}
    assert verdicts == {
        ("MUL", "tflm"): False,
        ("MUL", "xnnpack"): True,
        ("PAD", "litert-ref"): True,
    }
    assert cli("check", folder, "--backend", "xnnpack", "--profile", "xnnpack").status == 0


def test_a_runtime_that_rounds_otherwise_fails_and_is_named(cli, made):
    done = cli("check", made, "--backend", "xnnpack")
    assert done.status == 1
    assert "  rule: float32-even\n  behaves as: xnnpack\n" in done.out
    assert "failed mul_int8_tflm_seed0_broadcast_both: Mismatch" in done.out
    done = cli("check", made, "--backend", "litert")
    assert done.status == 0
    alike = "litert-ref, litert, tflm, litert-arm64"
    assert f"  rule: double-rounding-away\n  behaves as: {alike}\n" in done.out


@pytest.mark.parametrize("rule", quant.REQUANTIZATIONS, ids=str)
def test_each_rule_is_recognized(made, rule):
    result = tflite.check_vectors(made, lambda *arguments: reference(*arguments, rule=rule))
    assert result.to_json()["sets"][0]["rules"] == {"8-bit": [rule.name]}
    assert bool(result) == (rule == quant.DOUBLE_ROUNDING_AWAY)


def test_each_path_of_an_op_has_its_own_rule(tmp_path):
    tflite.write_vectors(tmp_path, tflite.make_vectors("SUB", "int16"))
    printed = str(tflite.check_vectors(tmp_path, "litert"))
    assert "rule for int16: double-rounding-away\n" in printed
    assert "rule for int16, power-of-two scales: power-of-two\n" in printed


def test_one_rule_must_fit_every_case(made):
    def by_shape(model, inputs):
        rule = quant.FLOAT32_EVEN if inputs[0].ndim == 1 else None
        output = reference(model, inputs, rule=rule)[0]
        return [output if inputs[0].size != 3 else output ^ 1]

    result = tflite.check_vectors(made, by_shape)
    assert not result
    assert "no known rule fits every case\n  behaves as: no profile" in str(result)


@pytest.mark.parametrize("aborted", [True, False])
def test_a_case_that_does_not_run_fails_and_leaves_the_rule_open(made, aborted):
    def backend(model, inputs):
        if inputs[0].shape == (3,):
            raise BackendError("it died", aborted)
        return reference(model, inputs)

    result = tflite.check_vectors(made, backend)
    assert not result
    assert result.to_json()["verdict"] == ("crashed" if aborted else "refused")
    (found,) = result.to_json()["sets"]
    assert found["rules"] == {}
    name = "mul_int8_tflm_seed0_short"
    assert found["failures"] == [{"name": name, "error": "it died", "aborted": aborted}]


def test_the_right_values_in_another_type_fail(made):
    def widened(model, inputs):
        return [reference(model, inputs)[0].astype(np.int16)]

    assert not tflite.check_vectors(made, widened)


def test_a_float_tolerance_admits_float32_and_not_float16(tmp_path):
    def in_halves(model, inputs):
        return reference(model, [inputs[0].astype(np.float16).astype(np.float32)])

    tflite.write_vectors(tmp_path, tflite.make_vectors("FULLY_CONNECTED", "float32"))
    assert tflite.check_vectors(tmp_path, "xnnpack")
    assert not tflite.check_vectors(tmp_path, in_halves)


def test_a_folder_that_is_not_whole_is_bad_input(cli, folder, tmp_path):
    def error(path, *more):
        done = cli("check", path, "--backend", "litert", *more)
        assert (done.status, done.out) == (2, "")
        return done.err

    (tmp_path / "empty").mkdir()
    assert "holds no vectors" in error(tmp_path / "empty")
    assert "no vectors for litert, only for tflm" in error(folder, "--profile", "litert")
    assert "takes only --backend" in error(folder, "--seed", "1")
    stem = folder / "mul_int8_tflm_seed0_relu"
    shutil.copy(f"{stem}6.tflite", f"{stem}.tflite")
    assert "not the model that mul_int8_tflm_seed0_relu.safetensors was made for" in error(folder)
    golden.save(f"{stem}.safetensors", {"output0": [1]})
    assert "`refutil vectors` did not write it" in error(folder)
    stem.with_suffix(".safetensors").write_bytes(b"")
    assert "relu.safetensors" in error(folder)
    stem.with_suffix(".tflite").unlink()
    assert "no vector without mul_int8_tflm_seed0_relu.tflite" in error(folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["CONV"], "unknown op 'CONV'; the ops are ABS, "),
        (["FLOOR"], "FLOOR takes float32, float16; not int8"),
        (["SUB", "--output-dtype", "int16"], "SUB of int8 gives int8; not int16"),
        (["SUB", "--profile", "cmsis"], "unknown profile 'cmsis'"),
        (["SUB", "--seed", "-1"], "the seed must be from 0"),
    ],
)
def test_bad_arguments_write_nothing(cli, tmp_path, arguments, message):
    done = cli("vectors", *arguments, "--out", tmp_path / "out")
    assert done.status == 2
    assert message in done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("compiler", [["gcc", "-std=c99"], ["g++", "-std=c++17", "-xc++"]])
def test_headers_compile_together_and_mean_what_the_docs_say(tmp_path_factory, compiler):
    folder = tmp_path_factory.getbasetemp() / "headers"
    if not folder.exists():
        sets = ("SUB", "int16"), ("FULLY_CONNECTED", "float32"), ("LEAKY_RELU", "int8")
        for op, dtype in (*sets, ("CONCATENATION", "uint8"), ("LESS", "int8")):
            tflite.write_vectors(folder, tflite.make_vectors(op, dtype))
    claims = [
        "sub_int16_litert_ref_seed0_pot_second_finer_input0_shift == 0",
        "sub_int16_litert_ref_seed0_pot_second_finer_input1_shift == -1",
        "sub_int16_litert_ref_seed0_pot_second_finer_output_multiplier == 0",
        "sub_int16_litert_ref_seed0_pot_turned_off_left_shift == 15",
        "sub_int16_litert_ref_seed0_pot_relu6_activation_max == 6 * 4096",
        "fully_connected_float32_litert_ref_seed0_no_bias_bias_size == 0",
        "leaky_relu_int8_litert_ref_seed0_zero_point_low_input_offset == 128",
        "concatenation_uint8_litert_ref_seed0_three_inputs_axis == -2",
        "less_int8_to_bool_litert_ref_seed0_zero_points_high_input1_offset == -127",
    ]
    lines = [f'#include "{path.name}"' for path in sorted(folder.glob("*.h"))]
    lines += [f"typedef int claim_{n}[{claim} ? 1 : -1];" for n, claim in enumerate(claims)]
    (folder / "all.c").write_text("\n".join(lines) + "\n")
    flags = "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"
    done = subprocess.run([*compiler, *flags, folder / "all.c"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_folder_that_lacks_a_case_is_no_result(cli, folder, vectors, tmp_path):
    for path in folder.glob("*_rounding_1.*"):
        path.unlink()
    done = cli("check", folder, "--backend", "litert")
    assert done.status == 2
    assert "the case mul_int8_tflm_seed0_rounding_1 is missing" in done.err
    for vector in vectors[:2]:
        tflite.write_vectors(tmp_path / "chosen", [vector])
    assert len(tflite.read_vectors(tmp_path / "chosen")) == 2


@pytest.mark.parametrize("where", [(os, "fsync"), (Path, "replace")], ids=["fsync", "replace"])
def test_an_interrupt_leaves_no_folder_that_passes(cli, where, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(*where, failing_at(9, KeyboardInterrupt, getattr(*where)))
        assert cli("vectors", "PAD", "--out", tmp_path).status == 130
    assert cli("check", tmp_path, "--backend", "litert").status == 2
    assert cli("vectors", "PAD", "--out", tmp_path).status == 0
    assert cli("check", tmp_path, "--backend", "litert").status == 0


@pytest.mark.parametrize("suffix", [".h", ".tflite", ".safetensors"])
def test_a_file_that_is_not_as_we_wrote_it_is_not_replaced(folder, vectors, suffix):
    path = folder / f"{vectors[-1].name}{suffix}"
    path.write_bytes(b"mine" + path.read_bytes())
    before = contents(folder)
    with pytest.raises(ValueError, match=f"{path.name}: refutil did not write this file"):
        tflite.write_vectors(folder, vectors)
    assert contents(folder) == before


def without_small_values(model, inputs):
    (output,) = reference(model, inputs)
    return [np.where(output < 2.0**-18 * output.max(), np.float32(0), output)]


def test_a_float_tolerance_is_each_elements_own(tmp_path):
    tflite.write_vectors(tmp_path, tflite.make_vectors("SOFTMAX", "float32"))
    assert tflite.check_vectors(tmp_path, "litert")
    assert not tflite.check_vectors(tmp_path, without_small_values)
    header = (tmp_path / "softmax_float32_litert_ref_seed0_typical.h").read_text()
    assert "double softmax_float32_litert_ref_seed0_typical_spec_abs[105]" in header


def test_a_released_folder_opens_and_may_be_written_again(tmp_path):
    """Never write these files again: a later release must open them as they are."""
    folder = shutil.copytree(Path(__file__).parent / "released_folder", tmp_path / "vectors")
    assert [each.name for each in tflite.read_vectors(folder)] == [
        "mul_int8_litert_ref_seed0_short",
        "softmax_float32_litert_ref_seed0_typical",
    ]
    assert tflite.check_vectors(folder, "litert")
    result = tflite.check_vectors(folder, without_small_values)
    assert not result.sets[1].ok
    tflite.write_vectors(folder, tflite.make_vectors("SOFTMAX", "float32"))
    assert tflite.check_vectors(folder, "litert")
