import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from refutil.worker import Worker, WorkerError, time_limit

HANDLER = """
import os, signal, subprocess, sys, time

def evaluate(request):
    return str(eval(request or "''")).encode()
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "evaluating.py").write_text(HANDLER)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Worker(importlib.import_module("evaluating").evaluate, quiet=True)) as worker:
        yield worker
    del sys.modules["evaluating"]


def pid_of(worker):
    return int(worker.call(b"os.getpid()")[0])


def test_each_reply_comes_with_its_own_output(worker):
    assert worker.call(b"os.write(1, b'one')") == (b"3", "one")
    assert worker.call(b"os.write(2, b'2')") == (b"1", "2")
    assert worker.call(b"") == (b"", "")


def test_a_worker_imports_only_what_its_handler_does(worker):
    assert worker.call(b"{'refutil', 'literal', 'numpy'} & {*sys.modules}")[0] == b"set()"


@pytest.mark.parametrize(
    ("request_", "message", "stderr"),
    [
        (b"os.write(2, b'last words'), os.abort()", "Abort", "last words"),
        (b"os._exit(0)", "exit status 0", ""),
        (b"os.kill(os.getpid(), 9)", "Killed", ""),
        (b"1 / 0", "exit status 1", "ZeroDivisionError"),
    ],
)
def test_a_crash_is_reported_and_the_next_request_runs(worker, request_, message, stderr):
    with pytest.raises(WorkerError, match=message) as caught:
        worker.call(request_)
    assert stderr in caught.value.stderr and not caught.value.timed_out
    assert worker.call(b"1 + 1") == (b"2", "")


def test_a_hang_times_out_though_a_child_holds_the_pipes(worker):
    with pytest.raises(WorkerError) as caught:
        worker.call(b"os.fork(), time.sleep(600)", timeout=0.5)
    assert caught.value.timed_out and worker.call(b"1")[0] == b"1"


def test_a_time_limit_does_nothing_outside_a_worker():
    with time_limit(0.001):
        time.sleep(0.01)


def test_an_interrupted_request_leaves_no_reply_behind(worker):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            worker.call(b"time.sleep(0.1), os.kill(os.getppid(), signal.SIGINT), time.sleep(5)")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert worker.call(b"1")[0] == b"1"


def test_closing_ends_a_busy_worker_for_good(worker):
    pid = pid_of(worker)
    threading.Timer(0.2, worker.close).start()
    with pytest.raises(WorkerError) as caught:
        worker.call(b"time.sleep(600)")
    assert not caught.value.timed_out
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(RuntimeError, match="closed"):
        worker.call(b"1")


def test_threads_share_one_process(worker):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(pid_of, [worker] * 20))) == 1


def test_a_forked_child_has_its_own_worker_and_leaves_ours_alone(worker, tmp_path):
    script = """
import os, sys
from evaluating import evaluate
from refutil.worker import Worker
worker = Worker(evaluate)
ours = worker.call(b"os.getpid()")
if not os.fork():
    sys.exit(worker.call(b"os.getpid()") == ours)
print(os.wait()[1], worker.call(b"os.getpid()") == ours)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"0 True\n", b"")
