import json

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from tests.support import control_models
from tests.support.files import read_arrays
from tests.support.tflite_models import small_network

GRAPH = small_network()
(IMAGE,) = tflite.random_inputs(GRAPH, seed=5)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.tflite").write_bytes(tflite.to_bytes(GRAPH))
    np.save("image.npy", IMAGE)
    return tmp_path


@pytest.mark.parametrize("out", ["tensors", "tensors.npz", "tensors.safetensors"])
def test_out_holds_every_tensor_and_serves_as_input(cli, out):
    first = cli("run", "net.tflite", "--seed", 5, "--profile", "xnnpack", "--out", out)
    assert first.status == 0
    assert "'scores': float32[1,3]" in first.out
    expected = tflite.run_all(GRAPH, [IMAGE], "xnnpack")
    assert_equal({str(index): each for index, each in expected.items()}, read_arrays(out))
    assert cli("run", "net.tflite", "--input", out, "--profile", "xnnpack") == first


@pytest.mark.parametrize("name", ["image.npy", "image.bin", "image.txt"])
def test_inputs_from_files(cli, name):
    IMAGE.tofile("image.bin")
    np.savetxt("image.txt", IMAGE.ravel())
    (output,) = json.loads(cli("run", "net.tflite", "--input", name, "--json").out)["outputs"]
    assert (output["name"], output["shape"]) == ("scores", [1, 3])
    assert output["values"] == tflite.run(GRAPH, [IMAGE])[0].ravel().tolist()


def test_two_inputs_keep_their_order(cli, folder):
    (folder / "sub.tflite").write_bytes(tflite.to_bytes(tflite.one_op_model("SUB", [0], [0])[0]))
    (folder / "a.txt").write_text("9")
    (folder / "b.txt").write_text("2")
    np.savez("both.npz", input1=np.int32([2]), input0=np.int32([9]))
    assert cli("run", "sub.tflite", "--input", "a.txt", "b.txt").out.endswith("[7]\n")
    assert cli("run", "sub.tflite", "--input", "both.npz").out.endswith("[7]\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tflite"], "absent.tflite: No such file"),
        (["image.npy"], "image.npy: not a TFLite model"),
        (["cut.tflite"], "cut.tflite: the model is truncated"),
        (["table.tflite"], "op 2 (HASHTABLE): no kernel"),
        (["net.tflite", "--profile", "arm"], "unknown profile 'arm'"),
        (["net.tflite", "--seed", "-1"], "must not be negative"),
        (["net.tflite", "--input", "image.npy", "image.npy", "--steps", "3"], "has 2 time steps"),
        (["net.tflite", "--steps", "2", "--out", "all.npz"], "--out needs {step} in its name"),
        (["net.tflite", "--input", "wide.npy"], "wide.npy: input 0 must be float32[1,6,6,2]"),
        (["net.tflite", "--input", "short.bin"], "short.bin: it holds 10 values"),
        (["net.tflite", "--input", "other.npz"], "other.npz: expected one array named 'image'"),
        (["net.tflite", "--input", "one.npz", "--out", "one.npz"], "would overwrite"),
    ],
)
def test_bad_input(cli, folder, arguments, message):
    (folder / "cut.tflite").write_bytes(tflite.to_bytes(GRAPH)[:500])
    table = GRAPH.with_op(2, name="HASHTABLE", options={})
    (folder / "table.tflite").write_bytes(tflite.to_bytes(table))
    np.save("wide.npy", np.float64(IMAGE))
    IMAGE.ravel()[:10].tofile("short.bin")
    np.savez("other.npz", a=IMAGE, b=IMAGE)
    np.savez("one.npz", IMAGE)
    finished = cli("run", *arguments)
    assert (finished.status, finished.out) == (2, "")
    assert message in finished.err
    assert finished.err.count("\n") == 1


@pytest.mark.parametrize("given", ["dumps", "dumps/0.npy", "link.npy"])
def test_what_is_read_is_never_replaced(cli, folder, given):
    assert cli("run", "net.tflite", "--out", "dumps").status == 0
    (folder / "link.npy").symlink_to("dumps/0.npy")
    before = {path: path.stat().st_ino for path in folder.glob("dumps/*")}
    done = cli("run", "net.tflite", "--input", given, "--out", "dumps")
    assert (done.status, "would overwrite" in done.err) == (2, True)
    assert before == {path: path.stat().st_ino for path in folder.glob("dumps/*")}


def test_a_devices_dumps_are_not_replaced(cli, folder):
    (folder / "dumps").mkdir()
    np.save("dumps/1.npy", np.int8([7]))
    assert cli("run", "net.tflite", "--out", "dumps").status == 2
    assert list(folder.glob("dumps/*")) == [folder / "dumps/1.npy"]
    assert np.load("dumps/1.npy").tolist() == [7]


def test_a_text_file_gives_the_batch_size_but_its_column_numbers_do_not(cli, folder):
    (folder / "any.tflite").write_bytes(tflite.to_bytes(control_models.batched()))
    rows = np.random.default_rng(0).normal(size=(3, control_models.WIDTH))
    np.savetxt("rows.csv", rows, delimiter=",")
    assert "float32[3,24]" in cli("run", "any.tflite", "--input", "rows.csv").out
    np.savetxt("pandas.csv", [range(control_models.WIDTH), *rows], "%g", ",")
    finished = cli("run", "any.tflite", "--input", "pandas.csv")
    assert (finished.status, "header=False" in finished.err) == (2, True)


def test_time_steps_are_saved_apart_and_check_reads_them_back(cli, folder):
    (folder / "total.tflite").write_bytes(tflite.to_bytes(control_models.with_signatures()))
    finished = cli("run", "total.tflite", "--steps", 2, "--out", "at{step}.npz", "--json")
    assert [each["step"] for each in json.loads(finished.out)["outputs"]] == [0, 1]
    assert cli("check", "total.tflite", "--dumps", "at{step}.npz").status == 0
    assert cli("check", "total.tflite", "--dumps", "at1.npz", "--dumps", "at0.npz").status == 1
    assert "tensor 3" in cli("run", "total.tflite", "--signature", "scale").out
