"""Keeps a worker process from outliving the one that started it."""

import ctypes
import os
import signal
import sys
import threading
import time

_PARENT_VARIABLE = "REFUTIL_PARENT_PID"  # the parent may be gone before the worker can ask
_POLL_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


def worker_environment() -> dict[str, str]:
    """For a worker that imports what this process does, and calls `end_with_parent`."""
    path = os.pathsep.join(str(each) or os.curdir for each in sys.path)
    return os.environ | {"PYTHONPATH": path, _PARENT_VARIABLE: str(os.getpid())}


def end_with_parent() -> None:
    """A busy worker would not notice that its pipes have closed, as after SIGTERM or SIGKILL."""
    parent = int(os.environ[_PARENT_VARIABLE])

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    if os.name == "posix":  # elsewhere a launcher stands between the two
        threading.Thread(target=watch, daemon=True).start()


def end_with_starting_thread() -> None:
    """On Linux, this also ends a call that holds the GIL. The starting thread has to last."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
