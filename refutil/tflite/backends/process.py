"""Keeps a runtime in a process of its own, so that its aborts do not end ours."""

import atexit
import contextlib
import os
import signal
import tempfile
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.extras import import_extra
from refutil.lifeline import Worker
from refutil.tflite.backends import worker

TIMEOUT_SECONDS = 600.0


class BackendError(ValueError):
    """A runtime refused a model, or died on it if `aborted`."""

    def __init__(self, message: str, aborted: bool = False) -> None:
        super().__init__(message)
        self.aborted = aborted


class Runtime:
    """A real runtime, as a backend."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, model: bytes, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        _, package, extra = worker.DRIVERS[self.name]
        import_extra(package, extra)
        key = os.getpid(), package  # a forked child must not share its parent's pipes
        with _LOCK:
            if key not in _WORKERS or not _WORKERS[key].alive:
                _WORKERS[key] = _Worker()
            return _WORKERS[key].run(self.name, model, inputs)


class _Worker:
    """A plain subprocess: multiprocessing would import the user's script again."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - `close` closes it
        self._owner = os.getpid()
        self._process = Worker([worker.__file__], stderr=self._log)
        atexit.register(self.close)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, name: str, model: bytes, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        self._log.seek(0)  # the worker shares this offset
        self._log.truncate()
        timer = threading.Timer(TIMEOUT_SECONDS, self._process.kill)
        timer.start()
        try:
            refusal, outputs = self._exchange(name, [np.frombuffer(model, np.uint8), *inputs])
        except (EOFError, OSError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            if timer.finished.is_set() or status == -9:
                cause = f"killed: out of memory, or no result in {TIMEOUT_SECONDS:g} s"
            message = f"{name} aborted ({cause}) {self._last_words()}"
            self.close()
            raise BackendError(message.strip(), aborted=True) from None
        except BaseException:
            self.close()  # or the next model would get this one's reply
            raise
        finally:
            timer.cancel()
        if refusal:
            raise BackendError(f"{name} refused the model: {refusal} {self._last_words()}".strip())
        return outputs

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.close)
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._log, self._process:
            pass

    def _exchange(self, name: str, arrays: list[NDArray[Any]]) -> tuple[str, list[NDArray[Any]]]:
        assert self._process.stdin
        assert self._process.stdout
        worker.send(self._process.stdin, name, arrays)
        return worker.receive(self._process.stdout)

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        return " ".join([line for line in lines if not line.startswith("INFO")][-3:])


_LOCK = threading.Lock()
_WORKERS: dict[tuple[int, str], _Worker] = {}
