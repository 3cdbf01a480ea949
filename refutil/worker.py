"""Runs a function that may crash or hang in a process of its own.

This file is also that process's script, so it imports only the standard library. It is a plain
subprocess: multiprocessing would either fork or import the user's script again.
"""

import atexit
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import IO

# It waits for its pipe to close, as it does however we end, and then kills its process group.
_MONITOR = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
_LONGEST_TIMER = 1e8  # seconds that a timer can be set for
_IS_WORKER = __name__ == "__main__"


class WorkerError(Exception):
    """A worker ended without a reply. The message names its signal or its exit status."""

    def __init__(self, status: int, timed_out: bool, stderr: str) -> None:
        super().__init__(signal.strsignal(-status) if status < 0 else f"exit status {status}")
        self.status, self.timed_out, self.stderr = status, timed_out, stderr


class Worker:
    """Calls `handler` in a process that starts on first use, and again after a crash or a fork.

    The process loads the file that defines `handler`, without the packages around it. What it
    prints goes to our stderr. If `quiet`, that is returned instead, and a crash dumps no core.
    `python` is the command that starts its interpreter, which may be an emulator's.
    """

    def __init__(
        self,
        handler: Callable[[bytes], bytes],
        *,
        quiet: bool = False,
        python: Sequence[str] = (sys.executable,),
    ) -> None:
        self._start = partial(_Process, handler, quiet, python)
        self._processes: dict[int, _Process] = {}  # a forked child must not share our pipes
        self._lock = threading.Lock()
        self._closed = False

    def call(self, request: bytes, timeout: float = float("inf")) -> tuple[bytes, str]:
        """The reply, and what a quiet worker printed meanwhile. Threads take turns."""
        with self._lock:
            process = self._processes.get(os.getpid())
            if process is None or process.killed or process.poll() is not None:
                self._discard()
                process = self._processes[os.getpid()] = self._start()
            timer = threading.Timer(timeout, process.kill)
            try:
                if self._closed:  # only now, or `close` could miss a process that is starting
                    raise RuntimeError("the worker is closed")
                if timeout < _LONGEST_TIMER:
                    timer.start()
                return process.exchange(request), process.take_stderr()
            except (EOFError, OSError):
                status, stderr = process.wait(), process.take_stderr()
                alarm = os.name == "posix" and status == -signal.SIGALRM
                timed_out = alarm or (process.killed and not self._closed)
                self._discard()
                raise WorkerError(status, timed_out, stderr) from None
            except BaseException:
                self._discard()  # or the next request would get this one's reply
                raise
            finally:
                timer.cancel()

    def close(self) -> None:
        """Ends the process and whatever it started, even while another thread waits for it."""
        self._closed = True
        if process := self._processes.get(os.getpid()):
            process.kill()
        with self._lock:
            self._discard()

    def _discard(self) -> None:
        if process := self._processes.pop(os.getpid(), None):
            process.close()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In a worker, a timeout for one part of a request; elsewhere it does nothing.

    SIGALRM ends even a call that never lets Python run.
    """
    if _IS_WORKER:
        signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_TIMER))
    try:
        yield
    finally:
        if _IS_WORKER:
            signal.setitimer(signal.ITIMER_REAL, 0)


class _Process(subprocess.Popen[bytes]):
    """A busy worker would not notice that we are gone, as after SIGTERM.

    So a monitor shares a process group with it and with whatever it starts. Ctrl-C then reaches
    this process alone.
    """

    def __init__(
        self, handler: Callable[[bytes], bytes], quiet: bool, python: Sequence[str]
    ) -> None:
        self.killed, self._owner, self._monitor = False, os.getpid(), None
        if os.name == "posix":
            self._monitor = subprocess.Popen(_MONITOR, stdin=subprocess.PIPE, process_group=0)
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - `close` closes it
        path = os.pathsep.join(str(each) or os.curdir for each in sys.path)
        arguments = [handler.__globals__["__file__"], handler.__name__, "quiet" if quiet else ""]
        super().__init__(
            [*python, "-P", __file__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log if quiet else None,
            env=os.environ | {"PYTHONPATH": path},
            process_group=self._monitor.pid if self._monitor else None,
        )
        atexit.register(self.close)

    def exchange(self, request: bytes) -> bytes:
        assert self.stdin and self.stdout
        _send(self.stdin, request)
        return _receive(self.stdout)

    def take_stderr(self) -> str:
        self._log.seek(0)
        text = self._log.read().decode(errors="replace")
        self._log.seek(0)  # the worker shares this offset
        self._log.truncate()
        return text

    def kill(self) -> None:
        """Also kills what it started."""
        was_killed, self.killed = self.killed, True
        if self._monitor and not was_killed:
            with suppress(ProcessLookupError):
                os.killpg(self._monitor.pid, signal.SIGKILL)
        super().kill()

    def close(self) -> None:
        if os.getpid() == self._owner:
            atexit.unregister(self.close)
            with suppress(BrokenPipeError), self._log, self._monitor or nullcontext(), self:
                self.kill()


def _send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8) + message)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    header = stream.read(8)
    message = stream.read(size := int.from_bytes(header))
    if len(header) < 8 or len(message) < size:
        raise EOFError
    return message


def _serve(file: str, name: str, quiet: str) -> None:
    if quiet and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the handler prints must not mix with the replies
    sys.stdout = sys.stderr  # which holds no line back, so a crash loses none
    spec = importlib.util.spec_from_file_location("__handler__", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with suppress(BrokenPipeError), requests, replies:
        while requests.peek(1):
            _send(replies, getattr(module, name)(_receive(requests)))


if _IS_WORKER:
    sys.modules["refutil.worker"] = sys.modules[__name__]  # for a handler that uses `time_limit`
    _serve(*sys.argv[1:])
