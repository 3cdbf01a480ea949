"""Runs a program on XLA, IREE or a user's function, in a process that may crash or hang."""

import pickle
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal.conversion import as_array
from refutil.processes import loading, pickling
from refutil.stablehlo.backends.errors import BackendError, CrashError, RefusedError
from refutil.stablehlo.backends.iree import Iree
from refutil.stablehlo.backends.serving import BackendFunction, serve
from refutil.stablehlo.backends.xla import Xla
from refutil.worker import Worker, WorkerError

__all__ = [
    "DEFAULT_TIMEOUT",
    "Backend",
    "BackendError",
    "BackendFunction",
    "BackendLike",
    "CrashError",
    "Iree",
    "RefusedError",
    "Xla",
    "open_backend",
    "opened",
]

DEFAULT_TIMEOUT = 120.0  # seconds to compile and run one program
_LOADING_SECONDS = 300.0


class Backend:
    """A backend in worker processes: one for each thread that is using it.

    They last until `close`, and one that dies is replaced. A Backend can be pickled, and all its
    copies in another process are one Backend there. `flag` is what `--backend` takes for it.
    """

    def __init__(self, name: str, maker: bytes, timeout: float, flag: str) -> None:
        self.name, self.timeout, self.flag, self._maker = name, timeout, flag, maker
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._finalizer = weakref.finalize(self, _close, self._workers)
        self._finalizer.atexit = False  # the workers see to that

    def run(self, text: str, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
        """The outputs of the module's `main`, however many and of whatever types they are.

        Raises RefusedError or CrashError.
        """
        program = text, [np.array(as_array(each), order="C") for each in inputs]
        with self._worker() as worker:
            return self._call(worker, program, self.timeout)

    def restart(self) -> None:
        """Ends the idle workers, whose memory a wrong program may have damaged."""
        with suppress(IndexError):
            while worker := self._idle.pop():
                self._workers.remove(worker)
                worker.close()

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.name, self._maker, self.timeout, self.flag)

    @contextmanager
    def _worker(self) -> Iterator[Worker]:
        """An idle worker that has loaded the backend, so that a timeout does not count that."""
        if not self._finalizer.alive:
            raise ValueError(f"the backend {self.name} is closed")
        try:
            worker = self._idle.pop()
        except IndexError:
            self._workers.append(worker := Worker(serve, quiet=True))
        try:
            try:
                self._call(worker, None, _LOADING_SECONDS)
            except CrashError as error:
                raise ValueError(f"cannot load the backend {self.name}: {error}") from None
            yield worker
        finally:
            self._idle.append(worker)

    def _call(self, worker: Worker, program: object, timeout: float) -> list[NDArray[Any]]:
        try:
            reply, printed = worker.call(pickle.dumps((self._maker, program)), timeout)
        except WorkerError as error:
            reason = f"no result in {timeout:g} s" if error.timed_out else str(error)
            raise CrashError(reason, error.stderr) from None
        outputs: list[NDArray[Any]] | Exception = pickle.loads(reply)
        if isinstance(outputs, BackendError):
            raise type(outputs)(outputs.reason, printed + outputs.printed)
        if isinstance(outputs, Exception):
            raise outputs
        return outputs


BackendLike: TypeAlias = str | BackendFunction | Backend


def open_backend(backend: BackendLike, timeout: float | None = None) -> Backend:
    """Starts "xla", "xla:PLATFORM", "iree", "MODULE:FUNCTION" or a function.

    MODULE may be in the current directory. A backend that cannot be loaded is bad input.
    One that is open already is returned as it is.
    """
    if isinstance(backend, Backend):
        if timeout not in (None, backend.timeout):
            raise ValueError("an open backend has its own timeout: give it to open_backend")
        return backend
    if timeout is None:
        timeout = DEFAULT_TIMEOUT
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not timeout > 0:
        raise ValueError(f"the timeout must be a positive number of seconds, not {timeout!r}")
    if isinstance(backend, str):
        started = Backend(backend, pickle.dumps(_maker(backend)), timeout, backend)
    elif callable(backend):
        name = getattr(backend, "__name__", type(backend).__name__)
        maker = pickling.dumps(partial(_given, backend), "the backend", "stablehlo")
        started = Backend(name, maker, timeout, _flag_for(backend))
    else:
        raise TypeError(f"a backend is a name or a function, not {type(backend).__name__}")
    try:
        with started._worker():
            return started
    except BaseException:
        started.close()
        raise


@contextmanager
def opened(backend: BackendLike, timeout: float | None = None) -> Iterator[Backend]:
    """The backend for the length of a block. One that was open already stays open."""
    started = open_backend(backend, timeout)
    try:
        yield started
    finally:
        if started is not backend:
            started.close()


def _maker(name: str) -> Callable[[], BackendFunction]:
    """What makes the backend in its worker. Even importing it may crash."""
    match name.split(":", 1):
        case ["xla"]:
            return Xla
        case ["xla", platform] if platform:
            return partial(Xla, platform)
        case ["iree"]:
            return Iree
        case [module, function] if module not in ("", "iree") and function:
            return partial(_imported, name, str(Path.cwd()))
    raise ValueError(
        f"unknown backend {name!r}; for a StableHLO program, the backends are xla, "
        "xla:PLATFORM, iree and MODULE:FUNCTION"
    )


def _flag_for(function: BackendFunction) -> str:
    module, name = (getattr(function, each, "<>") for each in ("__module__", "__qualname__"))
    is_importable = (
        module != "__main__" and getattr(sys.modules.get(module), name, None) is function
    )
    return f"{module}:{name}" if is_importable else "MODULE:FUNCTION"


def _imported(name: str, folder: str) -> BackendFunction:
    sys.path.insert(0, folder)
    return loading.load(name)


def _given(function: BackendFunction) -> BackendFunction:
    return function


def _close(workers: list[Worker]) -> None:
    for worker in workers.copy():
        worker.close()


@lru_cache(maxsize=4)
def _shared(name: str, maker: bytes, timeout: float, flag: str) -> Backend:
    return Backend(name, maker, timeout, flag)
