"""Runs a model on a real runtime, or on a user's own, and returns every tensor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, cast

from numpy.typing import ArrayLike, NDArray

from literal.conversion import as_array
from refutil.tflite.backends.drivers import DRIVERS, Steps
from refutil.tflite.backends.runtime import BackendError, Runtime
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.machine import keeps_state
from refutil.tflite.patching import with_bias_axes_mended, with_outputs
from refutil.tflite.reader import Model, load
from refutil.tflite.session import Tensors
from refutil.tflite.writer import to_bytes

__all__ = ["BACKENDS", "Backend", "BackendError", "Deployment", "run_backend"]

Backend: TypeAlias = Callable[[bytes, list[NDArray[Any]]], Sequence[ArrayLike]]
"""Takes a model's bytes and its inputs, and returns its outputs in order."""


class StreamingBackend(Protocol):
    """A backend that can also run a model several times over, keeping its state."""

    def stream(self, model: bytes, steps: Steps) -> Iterable[Sequence[ArrayLike]]: ...


BACKENDS: Mapping[str, Backend] = {name: Runtime(name) for name in DRIVERS}

_MENDED = (
    "The backend refuses the file as it is stored, since its biases have a quantized_dimension "
    "that they lack; it was run with that set to 0."
)


def run_backend(backend: str | Backend, model: Model, inputs: Sequence[ArrayLike]) -> Tensors:
    """The inputs and every tensor that depends on them, by index.

    The backend is given the model's file with each such tensor made an output. A real runtime
    that refuses it, aborts or hangs raises BackendError.
    """
    graph = load(model)
    return Deployment(backend, graph).run(inputs, graph.observable)


class Deployment:
    """A model on a backend. `mended` says if and why it could not be run as it is stored."""

    def __init__(self, backend: str | Backend, graph: Graph) -> None:
        if isinstance(backend, str):
            if backend not in BACKENDS:
                known = ", ".join(BACKENDS)
                raise ValueError(f"unknown backend {backend!r}; the backends are {known}")
            backend = BACKENDS[backend]
        self._backend, self._graph, self._content = backend, graph, to_bytes(graph)
        self.mended = ""

    @property
    def streams(self) -> bool:
        """Whether the backend can keep a model's state over several time steps."""
        return hasattr(self._backend, "stream")

    def run(self, inputs: Sequence[ArrayLike], shown: Sequence[int]) -> Tensors:
        """The inputs, the model's outputs and the tensors in `shown`, by index."""
        return self.stream([inputs], shown)[0]

    def stream(self, steps: Sequence[Sequence[ArrayLike]], shown: Sequence[int]) -> list[Tensors]:
        """The same for each time step."""
        arrays = [checked_inputs(self._graph, inputs) for inputs in steps]
        try:
            return self._run(self._content, arrays, shown)
        except BackendError as refusal:
            content = with_bias_axes_mended(self._content)
            if refusal.aborted or content == self._content:
                raise
        values = self._run(content, arrays, shown)
        self._content, self.mended = content, _MENDED
        return values

    def _run(self, content: bytes, steps: Steps, shown: Sequence[int]) -> list[Tensors]:
        indices = (*self._graph.outputs, *shown)
        model = with_outputs(content, indices) if shown else content
        copies = [[array.copy() for array in inputs] for inputs in steps]
        results: Iterable[Sequence[ArrayLike]]
        if len(steps) > 1 and self.streams:
            results = cast(StreamingBackend, self._backend).stream(model, copies)
        elif len(steps) == 1 or not keeps_state(self._graph, 0):
            results = (self._backend(model, inputs) for inputs in copies)
        else:
            raise TypeError("to keep a model's state over time steps, a backend needs `stream`")
        outputs = [_copied(each, len(indices)) for each in results]
        if len(outputs) != len(steps):
            raise ValueError(f"the backend ran {len(outputs)} of {len(steps)} time steps")
        return [
            dict(zip(self._graph.inputs + indices, [*inputs, *arrays], strict=True))
            for inputs, arrays in zip(steps, outputs, strict=True)
        ]


def _copied(outputs: object, count: int) -> list[NDArray[Any]]:
    """A backend may use its buffers again."""
    if not isinstance(outputs, list | tuple):
        raise TypeError(f"a backend must return a list of arrays, got {type(outputs).__name__}")
    if len(outputs) != count:
        raise ValueError(
            f"the backend returned {len(outputs)} array(s), but the model that it was given "
            f"has {count} outputs"
        )
    return [as_array(output).copy() for output in outputs]
