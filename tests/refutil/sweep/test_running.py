import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import LocalCluster

from refutil import sweep
from refutil.sweep import SweepError


def rough_exp(x):
    return np.exp(np.minimum(x, 11) / 2) ** 2


def check(function=rough_exp, **options):
    return sweep.check(function, "float16", **{"max_ulp": 1, "reference": "exp", **options})


def exact(**options):
    return check(np.negative, reference="negative", **options)


class Inline(Executor):
    """Runs each task at once. `finish(future, results)` settles its future."""

    def __init__(self, finish=lambda future, results: future.set_result(results[-1])):
        self.finish, self.results = finish, []

    def submit(self, function, *args):
        self.results.append(function(*args))
        future = Future()
        self.finish(future, self.results)
        return future


class Pickling(Inline):
    def submit(self, *task):
        return super().submit(*pickle.loads(pickle.dumps(task)))


@pytest.mark.parametrize("sample", [None, 20_000])
def test_results_do_not_depend_on_who_did_the_work(sample):
    alone = check(workers=1, sample=sample)
    assert alone.failures > 100 and alone.counts[sweep.Kind.INFINITY]
    with ThreadPoolExecutor(5) as pool:
        for options in [{}, {"workers": 3}, {"executor": pool}, {"executor": Pickling()}]:
            shared = check(sample=sample, **options)
            assert shared.to_json() == alone.to_json() and str(shared) == str(alone)
        assert pool.submit(int).result() == 0  # left open


def test_threads_work_at_the_same_time():
    meeting, met = threading.Barrier(3, timeout=30), set()

    def negative(x):
        if threading.get_ident() not in met:
            met.add(threading.get_ident())
            meeting.wait()
        return -x

    assert sweep.check(negative, "int16", max_ulp=0, workers=3) and len(met) == 3


def test_a_function_that_differs_between_threads_gets_a_hint():
    def negative(x):
        return -x if threading.current_thread() is caller else x

    caller = threading.current_thread()
    result = sweep.check(negative, "int16", max_ulp=0, workers=2)
    assert not result and "pass workers=1" in str(result)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda future, results: future.cancel(), "CancelledError"),
        (lambda future, results: future.set_exception(SystemExit(0)), "worker died"),
        (lambda future, results: future.set_exception(BrokenExecutor()), "worker died"),
        (lambda future, results: future.set_exception(OSError("gone")), "gone"),
        (lambda future, results: future.set_result(results[-2]), "one chunk's result for another"),
    ],
)
@pytest.mark.parametrize("chunk", [2, 16])
def test_a_chunk_that_does_not_come_back_is_an_error(mishap, message, chunk):
    def finish(future, results):
        return mishap(future, results) if len(results) == chunk else future.set_result(results[-1])

    assert exact(executor=Inline())
    with pytest.raises(SweepError, match=message):
        exact(executor=Inline(finish))


def test_a_bug_of_ours_is_not_taken_for_a_dead_worker(monkeypatch):
    monkeypatch.setattr(sweep.tally.Tally, "add", lambda *_: [][0])
    with pytest.raises(sweep.running.InternalError) as caught:
        exact(workers=2)
    assert isinstance(caught.value.__cause__, IndexError)


def test_an_interrupt_goes_through_and_cancels_the_rest():
    futures = []

    def finish(future, results):
        futures.append(future)
        if len(futures) == 1:
            future.set_exception(KeyboardInterrupt())

    with pytest.raises(KeyboardInterrupt):
        exact(executor=Inline(finish))
    assert len(futures) == 16 and all(future.cancelled() for future in futures[1:])


def test_only_an_executor_that_pickles_needs_a_picklable_function():
    lock = threading.Lock()

    def negative(x):
        with lock:
            return -x

    assert sweep.check(negative, "int8", max_ulp=0, executor=Inline())
    with pytest.raises(TypeError, match="cannot be sent to another process"):
        sweep.check(negative, "int8", max_ulp=0, executor=Pickling())


def test_a_worker_runs_the_callers_code_and_not_an_older_import(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text("def negative(x): return x")
    monkeypatch.syspath_prepend(tmp_path)
    edited = importlib.import_module("edited")
    function = edited.negative

    class Stale(Inline):
        def submit(self, *task):
            edited.negative = function
            sent = pickle.dumps(task)
            edited.negative = np.negative
            return super().submit(*pickle.loads(sent))

    try:
        assert not sweep.check(function, "int8", max_ulp=0, executor=Stale())
    finally:
        del sys.modules["edited"]


def test_processes_take_closures_and_survive_errors_but_not_a_crash():
    caller = os.getpid()

    def negative(x):
        assert os.getpid() != caller
        return -x

    with sweep.process_executor(1) as executor:
        with pytest.raises(SweepError, match="raised ZeroDivisionError"):
            check(lambda x: 1 // 0, executor=executor)
        assert sweep.check(negative, "int16", max_ulp=0, executor=executor)
        with pytest.raises(SweepError, match=r"a worker died \(Killed"):
            check(lambda x: signal.raise_signal(signal.SIGKILL), executor=executor)


@pytest.fixture
def cluster():
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    # Even with no dashboard, the scheduler serves HTTP: keep that on loopback, on a free port.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, scheduler_kwargs=http, **loopback
    ) as cluster:
        yield cluster


def test_dask_gives_the_same_result(cluster, cli):
    with sweep.dask_executor(cluster.scheduler_address) as executor:
        assert check(executor=executor).to_json() == check().to_json()
    command = ["sweep", "numpy:negative", "--dtype", "int16", "--max-ulp", 0, "--reference", "abs"]
    done = cli(*command, "--scheduler", cluster.scheduler_address)
    assert done.status == 1 and "Failures: 32,767." in done.out


@pytest.mark.parametrize("dying", [[0], [0, 1]], ids=["Dask could recover", "none is left"])
def test_a_dask_workers_death_is_an_error(cluster, dying):
    def negative(x):
        from distributed import get_worker

        if (worker := get_worker()).name in dying:
            worker.loop.add_callback(worker.batched_stream.abort)
            while worker.status.name == "running":
                time.sleep(0.01)
        return -x

    with (
        pytest.raises(SweepError, match="died during the sweep"),
        sweep.dask_executor(cluster.scheduler_address) as executor,
    ):
        sweep.check(negative, "int16", max_ulp=0, executor=executor)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_function_that_hangs_is_reported_and_given_up_on(dtype, monkeypatch, capsys):
    released = threading.Event()

    def negative(x):
        if 100 in x:
            released.wait()
        return -x

    monkeypatch.setattr(sweep.watchdog, "NOTICE_SECONDS", 0.1)
    monkeypatch.setattr(sweep.threads, "_GRACE_SECONDS", 0)
    try:
        with pytest.raises(SweepError, match=r"bits from 0x0 to 0xff+ gave no result in 1 s"):
            sweep.check(negative, dtype, max_ulp=0, timeout=1)
    finally:
        released.set()
    assert capsys.readouterr().err.count("the function is slow, or it hangs") == 1


def test_a_worker_that_hangs_holding_the_gil_is_ended():
    with sweep.process_executor(1) as executor, pytest.raises(SweepError, match="no result in"):
        check(lambda x: sum(range(2**62)), executor=executor, timeout=0.5)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_busy_worker_ends_with_the_command(stop, tmp_path):
    source = """
import subprocess
def tanh(x):
    subprocess.Popen(["sleep", "600"])
    print("started", flush=True)
    sum(range(2**62))
"""
    (tmp_path / "kernels.py").write_text(source)
    command = [
        "-m",
        "refutil",
        "sweep",
        "kernels:tanh",
        "--dtype",
        "float16",
        "--max-ulp",
        "1",
        "--workers",
        "1",
    ]
    with subprocess.Popen([sys.executable, *command], cwd=tmp_path, stderr=subprocess.PIPE) as run:
        assert run.stderr.readline() == b"started\n"
        run.send_signal(stop)
        run.communicate(timeout=60)  # the pipe stays open for as long as either process lives
