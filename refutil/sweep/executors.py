"""Executors outside this process: local processes, and a Dask cluster."""

import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from literal.extras import import_extra
from refutil.lifeline import Worker
from refutil.sweep.job import OverdueError, SweepError
from refutil.sweep.running import worker_count

_POLL_SECONDS = 0.5


@contextmanager
def process_executor(workers: int | None = None) -> Iterator[Executor]:
    """An executor on new Python processes, by default one for each core. They end with the block.

    Unlike ProcessPoolExecutor, it neither forks, which JAX does not survive, nor runs the main
    script again; it stops busy workers, and it tells how a dead one ended.
    """
    pool = _ProcessPool(worker_count(workers))
    try:
        yield pool
    finally:
        pool.kill()


class _ProcessPool(ThreadPoolExecutor):
    """Each thread passes its calls on to a process of its own."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers, "sweep")
        self._processes: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._killed = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, partial(fn, *args, **kwargs))

    def kill(self) -> None:
        with self._lock:
            self._killed = True
            for process in self._processes.values():
                process.kill()
        self.shutdown(cancel_futures=True)
        for process in self._processes.values():
            with suppress(BrokenPipeError), process:
                pass  # closes its pipes and reaps it

    def _call(self, task: Callable[[], Any]) -> Any:
        request = pickle.dumps(task)
        process = self._own_process()
        assert process.stdin and process.stdout
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            status = process.wait()
            if status == -signal.SIGALRM:
                raise OverdueError from None
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise SweepError(f"a worker died ({how})") from None
        if error is not None:
            raise error
        return result

    def _own_process(self) -> Worker:
        thread = threading.get_ident()
        with self._lock:
            if self._killed:
                raise SweepError("the workers have been stopped")
            if thread not in self._processes:
                self._processes[thread] = Worker(["-m", "refutil.sweep.worker"])
            return self._processes[thread]


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`.

    Dask quietly runs a dead worker's tasks again, which would hide a function that crashes now
    and then, and it waits for ever if no worker is left. So when a worker dies at work, the rest
    is cancelled and the block ends in a SweepError.
    """
    with import_extra("distributed", "dask").Client(address, set_as_default=False) as client:
        earlier, ended = _deaths(client), threading.Event()
        executor = _Cancellable(client.get_executor(pure=False))

        def cancel_after_a_death() -> None:
            while not ended.wait(_POLL_SECONDS):
                if _deaths(client) - earlier:
                    executor.cancel_pending()

        watcher = threading.Thread(target=cancel_after_a_death)
        watcher.start()
        try:
            yield executor
        finally:
            ended.set()
            watcher.join()
            if dead := _deaths(client) - earlier:
                raise SweepError(f"the Dask worker at {min(dead)[1]} died during the sweep")


class _Cancellable(Executor):
    """Passes calls on to another executor, and remembers those that are not done."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._pending: set[Future[Any]] = set()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = self._executor.submit(fn, *args, **kwargs)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def cancel_pending(self) -> None:
        for future in self._pending.copy():
            future.cancel()


def _deaths(client: Any) -> set[tuple[float, str]]:
    """When and where a worker left unbidden with tasks in hand."""
    return {
        (time, event["worker"])
        for time, event in client.get_events("all")
        if event.get("action") == "remove-worker"
        and event["processing-tasks"]
        and not event.get("expected")
    }
