"""An executor on local worker processes."""

import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from queue import LifoQueue
from typing import Any

from refutil.worker import Worker


def positive(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < 1:
        raise ValueError(f"{name} must be 1 or more, not {value}")
    return int(value)


def worker_count(workers: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return positive("workers", workers) or cores or 1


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
        super().__init__(count, "refutil")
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
