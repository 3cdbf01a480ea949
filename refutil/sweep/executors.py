"""Executors outside this process: local processes, and a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from literal.extras import import_extra
from refutil.sweep.job import SweepError
from refutil.sweep.running import core_count


@contextmanager
def process_executor(workers: int | None) -> Iterator[Executor]:
    """New processes, since JAX does not survive a fork. They never outlive the block."""
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    count = core_count() if workers is None else workers
    if count < 1:
        raise ValueError(f"workers must be 1 or more, not {count}")
    with lifeline, held, ProcessPoolExecutor(count, context, _start_worker, (lifeline,)) as pool:
        try:
            yield pool
        except BaseException:
            held.close()
            raise


def _start_worker(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # end without a traceback
    os.dup2(2, 1)  # what the function prints must not mix with the result

    def exit_when_cut() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=exit_when_cut, daemon=True).start()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`.

    Dask quietly runs a dead worker's tasks again, which would hide a function that crashes now
    and then. So the block ends in a SweepError if a worker died at work meanwhile.
    """
    with import_extra("distributed", "dask").Client(address, set_as_default=False) as client:
        earlier = _deaths(client)
        yield client.get_executor(pure=False)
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
