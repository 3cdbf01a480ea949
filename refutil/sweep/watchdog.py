"""Notices a call that does not return."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

DEFAULT_TIMEOUT = 120.0
NOTICE_SECONDS = 10.0

ends_process = False
"""Set in our own workers. SIGALRM then ends even a call that never lets Python run."""

_deadlines: dict[Hashable, float] = {}


@contextmanager
def timed(key: Hashable, seconds: float | None) -> Iterator[None]:
    """After `seconds` in this block, `key` is overdue."""
    if seconds is None:
        yield
        return
    _deadlines[key] = time.monotonic() + seconds
    _set_alarm(seconds)
    try:
        yield
    finally:
        _set_alarm(0)
        _deadlines.pop(key, None)


def is_overdue(key: Hashable) -> bool:
    """It sees only the calls in this process."""
    return time.monotonic() > _deadlines.get(key, float("inf"))


@contextmanager
def noticing_stalls() -> Iterator[Callable[[], None]]:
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


def _set_alarm(seconds: float) -> None:
    if ends_process:
        signal.setitimer(signal.ITIMER_REAL, seconds)
