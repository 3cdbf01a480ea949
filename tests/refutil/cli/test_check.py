import json

import numpy as np
import pytest

from literal.files import named_arrays
from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support.checker import network, simulate

NETWORK = network().with_tensor(7, name="block/add;relu:0")
DUMPS = simulate(NETWORK, profile="xnnpack")


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(tflite.to_bytes(NETWORK))
    return path


@pytest.fixture
def dumps(tmp_path):
    named_arrays.write_folder(
        tmp_path / "dumps", {str(i): dump for i, dump in DUMPS.items()}, "bin"
    )
    return tmp_path / "dumps"


@pytest.mark.parametrize("form", ["npy", "csv", "bin", "a.npz", "a.safetensors"])
def test_every_format_by_name(cli, model, tmp_path, form):
    arrays = {NETWORK.tensors[index].name: dump for index, dump in DUMPS.items()}
    if "." in form:
        named_arrays.write_arrays(tmp_path / form, arrays)
    else:
        named_arrays.write_folder(tmp_path / form, arrays, form)
    status, out, err = cli("check", model, "--dumps", tmp_path / form)
    assert (status, err) == (0, "")
    assert out.endswith("PASS: 2 exact, 4 explained. Rounds as xnnpack or xnnpack-arm64.\n")


def test_what_run_saves_checks_clean(cli, model, tmp_path):
    assert cli("run", model, "--profile", "tflm", "--out", tmp_path / "run").status == 0
    assert cli("check", model, "--dumps", tmp_path / "run", "--profile", "tflm").status == 0
    assert cli("check", model, "--dumps", tmp_path / "run", "--profile", "litert").status == 1


def test_json_and_skip(cli, model, dumps):
    (DUMPS[13] ^ 8).tofile(dumps / "13.bin")
    status, out, _ = cli("check", model, "--dumps", dumps, "--json")
    result = json.loads(out)
    assert (status, result["ok"]) == (1, False)
    assert [op["index"] for op in result["ops"] if op["verdict"] == "mismatch"] == [5]
    assert result["ops"][0]["rules"] == ["float32-even"]
    assert cli("check", model, "--dumps", dumps, "--skip", "SOFTMAX").status == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [("layer_3.bin", b"1"), ("99.bin", b"1"), ("image.bin", DUMPS[0].tobytes())],
)
def test_a_bad_dump_is_named(cli, model, dumps, name, content):
    (dumps / name).write_bytes(content)
    status, out, err = cli("check", model, "--dumps", dumps)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert name in err


@pytest.mark.parametrize(
    "flags", [["--profile", "tpu"], ["--skip", "GELU"], ["--seed", "1"], ["--backend", "litert"]]
)
def test_bad_flags(cli, model, dumps, flags):
    assert cli("check", model, "--dumps", dumps, *flags).status == 2


def test_a_backend_on_given_or_random_inputs(cli, model, dumps):
    assert cli("check", model, "--backend", "xnnpack", "--seed", 3).status == 0
    live = cli("check", model, "--backend", "xnnpack", "--input", dumps / "0.bin")
    assert live == cli("check", model, "--dumps", dumps)
    assert cli("check", model, "--backend", "npu").status == 2


@pytest.mark.needs("tflm")
def test_a_refusal_is_one_line_and_no_pass(cli, model):
    operand = Quantized(np.uint8([1, 2]), Quantization(0.5))
    graph, _ = tflite.one_op_model("ADD", operand, operand, output=Quantization(1))
    model.write_bytes(tflite.to_bytes(graph))
    status, out, _ = cli("check", model, "--backend", "tflm", "--skip", "ADD")
    assert (status, out.count("\n")) == (1, 1)
    assert out.startswith("FAIL: tflm refused the model")
