from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from literal import Bounded, ErrorSpec, files, golden

WEIGHTS = np.float32([[0.1, -np.inf], [3, -0.0]])


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = {"weights": WEIGHTS, "conv/bias": np.array([0.1], ml_dtypes.bfloat16)}
    golden.save("case.safetensors", arrays, ErrorSpec(0.5))


@pytest.mark.parametrize("file_format", ["npy", "csv", "bin"])
def test_exported_files_equal_the_golden(cli, file_format):
    assert cli("export", "case.safetensors", "--format", file_format, "--out", "out").status == 0
    assert cli("compare", "case.safetensors", "out", "--abs", 0).status == 0
    assert cli("compare", "out", "case.safetensors").status == 0


def test_numpy_reads_a_single_exported_array(cli):
    golden.save("one.safetensors", {"w": WEIGHTS})
    readers = {"npy": np.load, "bin": lambda path: np.fromfile(path, "<f4")}
    readers["csv"] = lambda path: np.loadtxt(path, np.float32, delimiter=",")
    for file_format, read in readers.items():
        cli("export", "one.safetensors", "--format", file_format, "--out", f"w.{file_format}")
        assert read(f"w.{file_format}").tobytes() == WEIGHTS.tobytes()


def test_a_header_is_named_for_its_golden(cli):
    assert cli("export", "case.safetensors", "--format", "c", "--out", ".").status == 0
    header = Path("case.h").read_text()
    assert "float case_weights[4]" in header
    assert "#define case_spec_abs (0x1p-1)" in header


def test_tolerances_are_exported_too(cli):
    golden.save("b.safetensors", {"y": Bounded([1], [0.125], "float32", alternatives=[[2]])})
    cli("export", "b.safetensors", "--format", "npy", "--out", "out")
    exported = {name: array.item() for name, array in files.read_arrays("out").items()}
    assert exported == {"y": 1, "y.tolerance": 0.125, "y.alternatives": 2}


@pytest.mark.parametrize(
    ("file_format", "out", "words"),
    [("c", "case.safetensors", "would overwrite"), ("csv", "all.csv", "must be a folder")],
)
def test_a_bad_target_is_refused(cli, file_format, out, words):
    done = cli("export", "case.safetensors", "--format", file_format, "--out", out)
    assert (done.status, words in done.err) == (2, True)
    assert len(golden.load("case.safetensors")) == 2
