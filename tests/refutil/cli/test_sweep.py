import json
import os
import signal
import sys

import pytest

KERNELS = """
import os, signal, threading, time
import numpy as np

print("loading")
lock = threading.Lock()  # cannot be pickled

def sqrt(x):
    os.write(1, b"working")
    with lock:
        return np.where(x == 2.25, np.float16(2), np.sqrt(x))

def root(x):
    return np.sqrt(x)

def quits(x):
    if (x == 1).any():
        os._exit(0)
    return np.sqrt(x)

def interrupts(x):
    with open("pid", "w") as file:
        file.write(str(os.getpid()))
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(600)

number = 1
"""
OPTIONS = ["--dtype", "float16", "--max-ulp", "0.5", "--workers", "1"]


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "exits.py").write_text("raise SystemExit(0)")
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("kernels", None)


def test_a_mismatch_as_json_with_a_plot(cli, tmp_path, capfd):
    extra = ["--reference", "kernels:root", "--json", "--plot", "errors.png"]
    done = cli("sweep", "kernels:sqrt", *OPTIONS, *extra)
    result = json.loads(done.out)
    assert done.status == 1 and not capfd.readouterr().out
    assert [result[key] for key in ("ok", "count", "failures", "max_ulp")] == [False, 65536, 1, 512]
    assert result["worst"][0]["input"] == 2.25 and result["worst"][0]["confirmed"]
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


def test_a_worker_that_exits_with_zero_is_no_pass(cli):
    done = cli("sweep", "kernels:quits", "--reference", "sqrt", *OPTIONS)
    assert (done.status, done.out) == (
        2,
        "",
    ) and "no verdict: a worker died (exit status 0)" in done.err


def test_an_interrupt_stops_a_busy_worker(cli, tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        done = cli("sweep", "kernels:interrupts", "--reference", "sqrt", *OPTIONS)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (done.status, done.out) == (130, "")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kernels"], "expected MODULE:FUNCTION"),
        (["kernels.py:sqrt"], "expected MODULE:FUNCTION"),
        (["absent:sqrt"], "No module named 'absent'"),
        (["kernels:absent"], "no attribute 'absent'"),
        (["kernels:number"], "not a function"),
        (["exits:sqrt"], "SystemExit"),
        (["kernels:root"], "no reference is named 'root'"),
        (["numpy:sqrt", "--plot", "errors"], "needs a suffix"),
        (["numpy:sqrt", "--plot", "absent/errors.png"], "absent is not a folder"),
        (["numpy:sqrt", "--workers", "0"], "workers must be 1 or more"),
    ],
)
def test_bad_input(cli, arguments, message):
    done = cli("sweep", *OPTIONS, *arguments)
    assert (done.status, done.out) == (2, "") and message in done.err.splitlines()[-1]
