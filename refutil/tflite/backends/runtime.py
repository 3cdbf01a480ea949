"""Keeps a runtime in a worker, so that its aborts do not end this process."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.extras import import_extra
from refutil.tflite.backends.drivers import DRIVERS, Steps, decode, encode, run_request
from refutil.worker import Worker, WorkerError

TIMEOUT_SECONDS = 600.0

_WORKERS = {driver.package: Worker(run_request, quiet=True) for driver in DRIVERS.values()}


class BackendError(ValueError):
    """A runtime refused a model, or died on it if `aborted`."""

    def __init__(self, message: str, aborted: bool = False) -> None:
        super().__init__(message)
        self.aborted = aborted


class Runtime:
    """A real runtime, as a backend. A `worker` of `run_request` may run another build of it."""

    def __init__(self, name: str, worker: Worker | None = None) -> None:
        self.name, self._worker = name, worker or _WORKERS[DRIVERS[name].package]

    def __call__(self, model: bytes, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        return self.stream(model, [inputs])[0]

    def stream(self, model: bytes, steps: Steps) -> Steps:
        """The outputs for each step's inputs, from one interpreter that keeps its state."""
        _, package, extra = DRIVERS[self.name]
        import_extra(package, extra)
        request = encode(self.name, [[np.frombuffer(model, np.uint8)], *steps])
        try:
            reply, stderr = self._worker.call(request, TIMEOUT_SECONDS)
        except WorkerError as error:
            killed = f"killed: out of memory, or no result in {TIMEOUT_SECONDS:g} s"
            cause = killed if error.timed_out or error.status == -9 else error
            raise self._error(f"aborted ({cause})", error.stderr, aborted=True) from None
        refusal, outputs = decode(reply)
        if refusal:
            raise self._error(f"refused the model: {refusal}", stderr, aborted=False)
        return outputs

    def _error(self, what: str, stderr: str, aborted: bool) -> BackendError:
        last_lines = [line for line in stderr.splitlines() if not line.startswith("INFO")][-3:]
        return BackendError(" ".join([self.name, what, *last_lines]).strip(), aborted)
