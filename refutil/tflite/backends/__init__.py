"""Runs a model on a real runtime, or on a user's own, and returns every tensor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from literal.conversion import as_array
from refutil.tflite.backends.drivers import DRIVERS
from refutil.tflite.backends.patching import with_bias_axes_mended, with_outputs
from refutil.tflite.backends.runtime import BackendError, Runtime
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.reader import Model, load
from refutil.tflite.writer import to_bytes

__all__ = ["BACKENDS", "Backend", "BackendError", "Deployment", "run_backend"]

Backend: TypeAlias = Callable[[bytes, list[NDArray[Any]]], Sequence[ArrayLike]]
"""Takes a model's bytes and its inputs, and returns its outputs in order."""

BACKENDS: Mapping[str, Backend] = {name: Runtime(name) for name in DRIVERS}

_MENDED = (
    "The backend refuses the file as it is stored, since its biases have a quantized_dimension "
    "that they lack; it was run with that set to 0."
)


def run_backend(
    backend: str | Backend, model: Model, inputs: Sequence[ArrayLike]
) -> dict[int, NDArray[Any]]:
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

    def run(self, inputs: Sequence[ArrayLike], shown: Sequence[int]) -> dict[int, NDArray[Any]]:
        """The inputs, the model's outputs and the tensors in `shown`, by index."""
        arrays = checked_inputs(self._graph, inputs)
        try:
            return self._run(self._content, arrays, shown)
        except BackendError as refusal:
            content = with_bias_axes_mended(self._content)
            if refusal.aborted or content == self._content:
                raise
        values = self._run(content, arrays, shown)
        self._content, self.mended = content, _MENDED
        return values

    def _run(
        self, content: bytes, inputs: list[NDArray[Any]], shown: Sequence[int]
    ) -> dict[int, NDArray[Any]]:
        indices = (*self._graph.outputs, *shown)
        model = with_outputs(content, indices) if shown else content
        outputs = self._backend(model, [array.copy() for array in inputs])
        if not isinstance(outputs, list | tuple):
            raise TypeError(f"a backend must return a list of arrays, got {type(outputs).__name__}")
        if len(outputs) != len(indices):
            raise ValueError(
                f"the backend returned {len(outputs)} array(s), but the model that it was given "
                f"has {len(indices)} outputs"
            )
        # Copies, as a backend may use its buffers again.
        arrays = [*inputs, *(as_array(output).copy() for output in outputs)]
        return dict(zip(self._graph.inputs + indices, arrays, strict=True))
