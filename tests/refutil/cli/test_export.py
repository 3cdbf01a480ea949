import dataclasses
import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from literal import Bounded, ErrorSpec, LowPrecisionFPErrorSpec, golden
from literal.files import named_arrays
from tests.support.files import read_arrays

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
    exported = {name: array.item() for name, array in read_arrays("out").items()}
    assert exported == {"y": 1, "y.tolerance": 0.125, "y.alternatives": 2}


@pytest.mark.parametrize(
    ("file_format", "out", "words"),
    [("c", "case.safetensors", "would overwrite"), ("csv", "all.csv", "must be a folder")],
)
def test_a_bad_target_is_refused(cli, file_format, out, words):
    done = cli("export", "case.safetensors", "--format", file_format, "--out", out)
    assert (done.status, words in done.err) == (2, True)
    assert len(golden.load("case.safetensors")) == 2


def test_only_our_own_header_is_replaced_in_a_folder(cli):
    def export(out):
        return cli("export", "case.safetensors", "--format", "c", "--out", out)

    assert export("src/").status == export("src").status == 0
    header = Path("src/case.h")
    for text in "int mine;", header.read_text().replace("0x1p-1", "0x1p-2"):
        header.write_text(text)
        done = export("src")
        assert (done.status, header.read_text()) == (2, text)
        assert "src/case.h: refutil did not write this file" in done.err
    assert export(header).status == 0
    assert "0x1p-1" in header.read_text()


def test_a_final_slash_makes_a_folder_whatever_the_suffix(cli):
    assert cli("export", "case.safetensors", "--format", "csv", "--out", "out.csv/").status == 0
    assert Path("out.csv/weights.csv").is_file()


def test_every_field_of_the_spec_and_every_limit_is_exported(cli):
    low = LowPrecisionFPErrorSpec("bfloat16", 2)
    spec = ErrorSpec(allow_integer_rounding_difference=True, low_precision_fp_error_spec=low)
    golden.save("s.safetensors", {"x": [1]}, spec)
    truth = Bounded([1, 2], 0.125, "float32", rms_limit=0.5, bias_limit=0.25, distinct_axis=0)
    golden.save("b.safetensors", {"y": truth})
    for name in "sb":
        for file_format in "c", "bin":
            cli("export", f"{name}.safetensors", "--format", file_format, "--out", "out/")
    macros = dict(re.findall(r"#define (\w+) \((.*)\)", Path("out/s.h").read_text()))
    assert macros["s_spec_allow_integer_rounding_difference"] == "true"
    assert macros["s_spec_relaxed_nans"] == "false"
    assert macros["s_spec_low_precision_mantissa_bits"] == "7"
    assert len(macros) == len(dataclasses.fields(ErrorSpec)) + 3
    macros = dict(re.findall(r"#define (\w+) \((.*)\)", Path("out/b.h").read_text()))
    assert (macros["b_y_rms_limit"], macros["b_y_bias_limit"]) == ("0x1p-1", "0x1p-2")
    assert json.loads(Path("out/s.spec.json").read_text())["spec"] == spec.to_json()
    assert json.loads(Path("out/b.spec.json").read_text())["bounded"]["y"]["distinct_axis"] == 0
    done = cli("export", "s.safetensors", "--format", "npy", "--out", "x.npy")
    assert "x.npy cannot hold ErrorSpec(" in done.err


def test_a_nans_payload_is_not_lost(cli):
    golden.save("n.safetensors", {"x": np.uint32([0x7FC00123]).view(np.float32)})
    cli("export", "n.safetensors", "--format", "c", "--out", "n.h")
    assert f"n_x_bits[1] REFUTIL_UNUSED = {{{0x7FC00123}u}}" in Path("n.h").read_text()
    assert "payload" in cli("export", "n.safetensors", "--format", "csv", "--out", "n.csv").err


def test_a_golden_of_the_same_name_removes_nothing_of_anothers(cli):
    golden.save("v2/case.safetensors", {"other": [1]})
    for source in "case.safetensors", "v2/case.safetensors":
        assert cli("export", source, "--format", "npy", "--out", "out").status == 0
    assert {"weights", "other"} <= named_arrays.open_arrays("out").keys()
