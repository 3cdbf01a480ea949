"""Tells the user when a sweep has stalled."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

NOTICE_SECONDS = 10.0


@contextmanager
def warn_if_stalled() -> Iterator[Callable[[], None]]:
    """Gives a function to call at each sign of life, and says once if there is none for long."""
    ended, alive = threading.Event(), threading.Event()

    def watch() -> None:
        while alive.wait(NOTICE_SECONDS) and not ended.is_set():
            alive.clear()
        if not ended.is_set():
            notice = f"no result for {NOTICE_SECONDS:g} s: the function is slow, or it hangs"
            print(f"refutil sweep: {notice}", file=sys.stderr, flush=True)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield alive.set
    finally:
        ended.set()
        alive.set()
