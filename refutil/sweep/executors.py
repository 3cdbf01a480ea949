"""An executor on a Dask cluster."""

import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from literal.extras import import_extra
from refutil.sweep.job import SweepError

_POLL_SECONDS = 0.5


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
