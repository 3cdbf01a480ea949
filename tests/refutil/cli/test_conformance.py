import json
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import literal
from refutil.stablehlo import conformance, open_backend

# Of its four integer types, one is right, one wrong, one refused and one crashes.
BACKEND = """
import os
import numpy as np

def good(text, inputs):
    return [~inputs[0]]

def mixed(text, inputs):
    (x,) = inputs
    if x.dtype == np.int16:
        raise NotImplementedError("no 16 bits")
    if x.dtype == np.int64:
        os.abort()
    return [np.where(x == 7, x, ~x) if x.dtype == np.uint8 else ~x]

def refuses(text, inputs):
    raise NotImplementedError("nothing yet")

def returns_no_list(text, inputs):
    return None
"""
CASES = ("--case", "not-*-special", "--workers", 1, "--type")
ALL_KNOWN = "not-int16-special refused\nnot-uint8-special wrong\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "device", raising=False)
    Path("device.py").write_text(BACKEND)


@pytest.fixture
def run(cli):
    def run(function, *options, types="i8,i16,ui8"):
        return cli("conformance", "--backend", f"device:{function}", *CASES, types, *options)

    return run


def test_the_table_has_each_verdict(run):
    status, out, _ = run("mixed", types="i8,i16,i64,ui8")
    assert status == 1
    assert [line.split() for line in out.splitlines()[:2]] == [
        ["i8", "i16", "i64", "ui8"],
        ["not", ".", "R", "C", "W"],
    ]
    assert "not-int16-special: NotImplementedError: no 16 bits" in out
    assert out.endswith("Fail on device:mixed: 1 right, 1 wrong, 1 crashed, 1 refused\n")


@pytest.mark.slow
def test_xla_passes_in_two_processes(cli):
    status, out, _ = cli(
        "conformance",
        "--backend",
        "xla",
        "--op",
        "if",
        "--type",
        "i4,bf16",
        "--workers",
        2,
        "--json",
    )
    report = json.loads(out)
    assert (status, report["ok"], report["counts"]["right"]) == (0, True, 2)
    assert [each["name"] for each in report["cases"]] == ["if-int4-true", "if-bfloat16-true"]


def test_known_failures_are_written_and_then_pass(run):
    assert run("mixed", "--known", "known.txt", "--update-known").status == 0
    assert Path("known.txt").read_text().partition("\n")[2] == ALL_KNOWN
    status, out, _ = run("mixed", "--known", "known.txt")
    assert (status, out.splitlines()[1].split()) == (0, ["not", ".", "r", "w"])


@pytest.mark.parametrize(
    ("known", "new"),
    [
        ("not-uint8-special wrong", "not-int16-special"),  # newly refused
        ("not-* refused", "not-uint8-special"),  # once refused, and now wrong
    ],
)
def test_a_new_failure_fails(run, known, new):
    Path("known.txt").write_text(known)
    status, out, _ = run("mixed", "--known", "known.txt", "--json")
    assert (status, json.loads(out)["new_failures"]) == (1, [new])


def test_a_file_from_windows_is_read_alike(run):
    text = "# ours\r\n\r\n  not-int16-special\trefused # soon\r\nnot-u* crashed wrong"
    Path("known.txt").write_bytes(text.encode("utf-8-sig"))
    assert run("mixed", "--known", "known.txt").status == 0


def test_lines_that_now_pass_are_reported_and_dropped_but_no_others(run):
    kept = "# ours\nadd-int8-special wrong  # not run\n"
    Path("known.txt").write_text(f"{kept}{ALL_KNOWN}gone-int8-basic wrong\n")
    status, out, _ = run("good", "--known", "known.txt", "--json")
    assert (status, json.loads(out)["outdated"]) == (
        0,
        [*ALL_KNOWN.splitlines(), "gone-int8-basic wrong"],
    )
    run("good", "--known", "known.txt", "--update-known")
    assert Path("known.txt").read_text() == kept


def test_a_run_that_proves_nothing_does_not_pass(run):
    Path("known.txt").write_text("* refused\n")
    status, out, _ = run("refuses", "--known", "known.txt")
    assert (status, out.splitlines()[-1][:18]) == (1, "Nothing was proved")
    assert run("refuses", "--known", "new.txt", "--update-known").status == 1
    assert not Path("new.txt").exists()


def test_each_new_failure_is_reduced(run):
    Path("known.txt").write_text("not-int16-special refused")
    assert run("mixed", "--reduce", "bugs", "--known", "known.txt").status == 1
    assert [each.name for each in Path("bugs").iterdir()] == ["not-uint8-special"]
    arrays = literal.golden.load("bugs/not-uint8-special/case.safetensors")
    assert (arrays["input0"].tolist(), arrays["output0"].value.tolist()) == ([7], [248])
    assert (
        "stablehlo.not %arg0 : tensor<1xui8>"
        in Path("bugs/not-uint8-special/case.mlir").read_text()
    )


def test_written_cases_need_no_backend_and_judge_one(cli):
    options = "conformance", "--out", "cases", "--case", "add-float32-ordinary"
    assert cli(*options) == (0, "Wrote 1 case to cases\n", "")
    arrays = literal.golden.load("cases/add-float32-ordinary/case.safetensors")
    assert literal.compare(arrays["output0"], arrays["input0"] + arrays["input1"])
    assert not literal.compare(arrays["output0"], arrays["input0"] - arrays["input1"])
    assert cli(*options, "--seed", 1).status == 0
    Path("cases/add-float32-ordinary/case.mlir").write_text("mine")
    assert "refutil did not write this file" in cli(*options).err


def test_any_executor_and_a_function():
    def wrong_in_one_type(text, inputs):
        return [inputs[0] if inputs[0].dtype == np.int8 else ~inputs[0]]

    with ThreadPoolExecutor(2) as executor, open_backend(wrong_in_one_type) as backend:
        result = conformance.run(backend, cases="not-int[1368]*-special", executor=executor)
    assert not result
    assert [each.name for each in result.new_failures] == ["not-int8-special"]
    assert repr(result) == "<Fail on wrong_in_one_type: 3 right, 1 wrong>"


def test_lost_work_gives_no_verdict():
    class Cancelling(ThreadPoolExecutor):
        def submit(self, *_):
            future = Future()
            future.cancel()
            return future

    with pytest.raises(ChildProcessError, match="no verdict"):
        conformance.write("cases", ops="not", executor=Cancelling())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--known", "absent.txt"], "absent.txt: No such file"),
        (["--known", "device.py", "--update-known"], "device.py:2: expected a case and then wrong"),
        (["--known", "new/", "--update-known"], "it names a folder"),
        (["--update-known"], "no file of known failures"),
        (["--reduce", "device.py"], "it is a file, where a folder is needed"),
        (["--seed", "-1"], "the seed must be"),
        (["--op", "add"], "no case passes all the filters"),
    ],
)
def test_bad_input(run, options, message):
    status, out, err = run("good", *options)
    assert (status, out) == (2, "")
    assert message in err
    assert Path("device.py").read_text() == BACKEND


def test_a_backend_that_breaks_the_contract_is_bad_input(run):
    status, _, err = run("returns_no_list")
    assert (status, "must return a list of arrays" in err) == (2, True)
