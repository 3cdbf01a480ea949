import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from literal import Bounded, ErrorSpec, golden

VALUES = np.float32([[1, 2, 3], [4, 5, 6]])
OFF = VALUES + np.float32([0, 0, 0.25])


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("e.npy", VALUES)
    np.save("off.npy", OFF)
    np.save("flat.npy", VALUES.ravel())
    np.save("wide.npy", VALUES.astype(np.float64))
    np.save("bf16.npy", VALUES.astype(ml_dtypes.bfloat16))
    np.save("pickled.npy", np.array([{}]))
    np.savez("one.npz", VALUES)
    np.savez("two.npz", x=VALUES, y=OFF)
    np.savez("less.npz", x=VALUES)
    VALUES.tofile("e.bin")
    Path("short.bin").write_bytes(VALUES.tobytes()[:-4])
    Path("empty.txt").touch()
    Path("e.csv").write_bytes(b"\xef\xbb\xbf1, 2, 3,\r\n4, 5, 6,\r\n")
    Path("dumps").mkdir()
    VALUES.tofile("dumps/x.bin")
    np.savetxt("dumps/y.txt", OFF)
    golden.save("loose.safetensors", {"x": VALUES}, ErrorSpec(0.5))
    golden.save("bounded.safetensors", {"x": Bounded(VALUES, 0.01, "float32")})


@pytest.mark.parametrize(
    ("status", "command"),
    [
        (0, "e.npy e.bin"),
        (0, "e.csv e.npy"),
        (0, "one.npz e.csv"),
        (0, "e.bin e.csv --dtype float32 --shape 2x3"),
        (0, "bf16.npy e.csv --dtype bfloat16"),
        (0, "two.npz dumps"),
        (1, "e.npy off.npy"),
        (0, "e.npy off.npy --abs 0.25"),
        (1, "e.npy off.npy --abs 0.2 --rel 0.05 --ulp 9"),
        (0, "e.npy off.npy --rel 0.1"),
        (0, "e.npy off.npy --ulp 1048576"),
        (1, "e.npy flat.npy"),
        (1, "e.npy e.bin --shape 3,2"),
        (1, "wide.npy e.npy --abs 1"),
        (0, "wide.npy e.bin --dtype float32 --no-check-dtype"),
        (1, "two.npz less.npz"),
        (1, "less.npz two.npz"),
        (1, "one.npz less.npz"),
        (0, "loose.safetensors off.npy"),
        (1, "loose.safetensors off.npy --abs 0"),
        (1, "off.npy loose.safetensors"),
        (0, "bounded.safetensors e.bin"),
        (1, "bounded.safetensors off.npy"),
    ],
)
def test_verdict(cli, status, command):
    done = cli("compare", *command.split())
    assert (done.status, done.err) == (status, "")
    assert json.loads(cli("compare", *command.split(), "--json").out)["ok"] is (status == 0)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("e.npy gone.npy", "gone.npy: No such file"),
        ("e.npy short.bin", "short.bin: it holds 5 values, but float32[2,3] has 6"),
        ("pickled.npy e.npy", "pickled.npy: it holds pickled objects"),
        ("e.bin e.csv", "e.bin: it does not say what type it holds: give --dtype"),
        ("e.npy bf16.npy", "bf16.npy: np.save lost its type"),
        ("empty.txt empty.txt --dtype int8", "empty.txt: it is empty"),
        ("e.bin short.bin --dtype float32", "short.bin: it holds 5 values"),
        ("two.npz e.npy", "two.npz: it holds 2 arrays"),
        ("e.npy e.npy --dtype int32", "but --dtype says int32"),
        ("e.npy e.bin --dtype f4", "unknown element type 'f4'"),
        ("e.npy e.npy --abs -1", "abs must be 0 or more"),
        ("e.npy e.npy --rel nan", "rel must be 0 or more"),
        ("bounded.safetensors e.npy --abs 1", "brings its own tolerances"),
        ("e.npy bounded.safetensors", "serve only as EXPECTED"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, command, words):
    done = cli("compare", *command.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err


def test_a_stored_spec_is_printed_when_it_is_used(cli):
    assert "Using ErrorSpec(abs=0.5) from loose" in cli("compare", "loose.safetensors", "e.npy").out
    assert "Using" not in cli("compare", "loose.safetensors", "e.npy", "--rel", 1).out


@pytest.mark.parametrize("actual", ["off.npy", "e.npy", "flat.npy"])
def test_plot(cli, actual):
    cli("compare", "e.npy", actual, "--plot", "map.png")
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_goes_only_where_it_was_told_to(cli):
    Path("map.png").write_text("mine")
    assert "needs a suffix" in cli("compare", "e.npy", "off.npy", "--plot", "map").err
    assert Path("map.png").read_text() == "mine"
