"""`refutil check` and `refutil run` on StableHLO programs."""

import json
import shlex
from pathlib import Path

import jax
import numpy as np
import pytest

from literal import golden

FAULTY = "tests.support.faulty_compiler:run"
PROGRAM = """func.func @main(%x: tensor<4xf32>, %n: tensor<2xi8>) -> (tensor<4xf32>, tensor<2xi8>) {
  %0 = stablehlo.tanh %x : tensor<4xf32>
  %1 = stablehlo.cosine %0 : tensor<4xf32>
  %2 = stablehlo.not %n : tensor<2xi8>
  return %1, %2 : tensor<4xf32>, tensor<2xi8>
}
"""
X, N = np.float32([0.5, -1, 2, 0]), np.int8([3, -4])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.mlir").write_text(PROGRAM)
    np.savez("in.npz", X, N)


def values(done):
    assert done.status == 0, done.err
    return [each["values"] for each in json.loads(done.out)["outputs"]]


def test_the_printed_command_reproduces_a_reduced_failure(cli):
    done = cli("check", "p.mlir", "--backend", FAULTY, "--floor", "0=1e-4", "--reduce", "a bug")
    assert done.status == 1 and "stablehlo.cosine at p.mlir:3" in done.out
    command = shlex.split(done.out.partition("To reproduce it: refutil ")[2])
    assert "--floor=0.0001" in command
    again = cli(*command, "--json")
    assert (again.status, json.loads(again.out)["fault"]["primitive"]) == (1, "stablehlo.cosine")

    before = {path: path.read_bytes() for path in Path("a bug").iterdir()}
    assert "would overwrite what the command reads" in cli(*command, "--reduce", "a bug").err
    assert before == {path: path.read_bytes() for path in Path("a bug").iterdir()}


def test_reducing_never_replaces_a_users_file(cli):
    Path("out").mkdir()
    Path("out/case.mlir").write_text("mine")
    for out, message in ("out", "did not write this file"), ("p.mlir", "where a folder is needed"):
        done = cli("check", "p.mlir", "--backend", FAULTY, "--reduce", out)
        assert done.status == 2 and message in done.err
    assert (Path("out/case.mlir").read_text(), Path("p.mlir").read_text()) == ("mine", PROGRAM)


def test_an_artifact_is_known_by_its_contents(cli):
    Path("f.bin").write_bytes(jax.export.export(jax.jit(jax.numpy.tanh))(X).serialize())
    done = cli("check", "f.bin", "--backend", "xla:cpu", "--seed", 2, "--json")
    found = json.loads(done.out)
    assert (done.status, found["verdict"], found["seed"]) == (0, "match", 2)


def test_a_golden_serves_as_input_and_as_expected(cli):
    first = values(cli("run", "p.mlir", "--input", "in.npz", "--out", "g.safetensors", "--json"))
    assert first == [pytest.approx(np.cos(np.tanh(X.astype(float))), abs=1e-15), [-4, 3]]
    assert cli("export", "g.safetensors", "--format", "bin", "--out", "raw").status == 0
    Path("x.txt").write_text("0.5 -1 2 0")
    for given in ["g.safetensors"], ["raw"], ["x.txt", "raw/input1.bin"]:
        assert values(cli("run", "p.mlir", "--input", *given, "--json")) == first
    right = {"output0": np.cos(np.tanh(X)), "output1": ~N}
    for outputs, status in [
        (right, 0),
        (right | {"input0": X}, 0),
        (right | {"input0": -X}, 1),
        (right | {"output0": right["output0"] * np.float32(1.0001)}, 1),
        ({"output0": right["output0"]}, 1),
    ]:
        np.savez("actual.npz", **outputs)
        assert cli("compare", "g.safetensors", "actual.npz").status == status


def test_run_records_its_seed_and_options(cli):
    done = cli("run", "p.mlir", "--seed", 4, "--intermediates", "float16", "--out", "g.safetensors")
    assert "result 0: float32[4], with tolerances of up to" in done.out
    stored = golden.load("g.safetensors")
    assert stored.provenance["seed"] == 4 and stored["output0"].tolerance.min() > 1e-4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check p.mlir --dumps in.npz", "--dumps does not apply"),
        ("check p.mlir --backend xla --run 0", "--run does not apply"),
        ("check p.mlir --backend xla --profile tflm", "--profile does not apply"),
        ("check p.mlir --backend tflm", "unknown backend 'tflm'"),
        ("check p.mlir --backend xla --precision half", "precision must be one of"),
        ("check p.mlir --backend xla --floor 1 --floor 0=2", "give --floor once"),
        ("check m.tflite --backend tflm --reduce out", "--reduce does not apply"),
        ("run m.tflite --floor 0", "--floor does not apply"),
        ("run p.mlir --steps 0", "--steps does not apply"),
        ("run p.mlir --floor much", "--floor takes N"),
        ("run p.mlir --out g.npz", "only a golden holds tolerances"),
        ("run p.mlir --input in.npz in.npz in.npz", "takes 2 input(s), got 3"),
        ("check in.npz --backend xla", "neither MLIR bytecode nor text"),
        ("run missing.mlir", "No such file"),
    ],
)
def test_bad_input_is_one_line(cli, words, message):
    done = cli(*words.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
