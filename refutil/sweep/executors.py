"""Executors outside this process: local processes, and a Dask cluster."""

import pickle
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import LifoQueue
from typing import Any

from literal.extras import import_extra
from refutil.sweep.job import SweepError
from refutil.sweep.running import worker_count
from refutil.worker import Worker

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
    """Each thread passes its calls on to an idle worker."""

    def __init__(self, count: int) -> None:
        super().__init__(count, "sweep")
        self._workers = [Worker(_run_task) for _ in range(count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, partial(fn, *args, **kwargs))

    def kill(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self.shutdown()

    def _call(self, task: Callable[[], Any]) -> Any:
        worker = self._idle.get()
        try:
            reply, _ = worker.call(pickle.dumps(task))
        finally:
            self._idle.put(worker)
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result


def _run_task(request: bytes) -> bytes:
    try:
        return pickle.dumps((pickle.loads(request)(), None))
    except BaseException as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`.

    Dask quietly runs a dead worker's tasks again, which would hide a function that crashes now
    and then, and it waits for ever if no worker is left. So when a worker dies at work, the rest
    is cancelled and the block ends in a SweepError.
    """
    with import_extra("distributed", "dask").Client(address, set_as_default=False) as client:
        earlier, ended = _deaths(client), threading.Event()
        executor = client.get_executor(pure=False)

        def cancel_after_a_death() -> None:
            while not ended.wait(_POLL_SECONDS):
                if _deaths(client) - earlier:
                    executor.shutdown(wait=False)  # which cancels what is not done

        watcher = threading.Thread(target=cancel_after_a_death)
        watcher.start()
        try:
            yield executor
        finally:
            ended.set()
            watcher.join()
            if dead := _deaths(client) - earlier:
                raise SweepError(f"the Dask worker at {min(dead)[1]} died during the sweep")


def _deaths(client: Any) -> set[tuple[float, str]]:
    """When and where a worker left unbidden with tasks in hand."""
    return {
        (time, event["worker"])
        for time, event in client.get_events("all")
        if event.get("action") == "remove-worker"
        and event["processing-tasks"]
        and not event.get("expected")
    }
