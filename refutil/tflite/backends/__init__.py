"""Runs a model on a real runtime, or on a user's own, and returns every tensor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from literal.conversion import as_array
from refutil.tflite.backends.process import BackendError, Runtime
from refutil.tflite.backends.worker import DRIVERS
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.reader import Model, load
from refutil.tflite.writer import to_bytes

__all__ = ["BACKENDS", "Backend", "BackendError", "run_backend"]

Backend: TypeAlias = Callable[[bytes, list[NDArray[Any]]], Sequence[ArrayLike]]
"""Takes a model's bytes and its inputs, and returns its outputs in order."""

BACKENDS: Mapping[str, Backend] = {name: Runtime(name) for name in DRIVERS}


def run_backend(
    backend: str | Backend, model: Model, inputs: Sequence[ArrayLike]
) -> dict[int, NDArray[Any]]:
    """The inputs and every tensor that depends on them, by index.

    The backend is given a copy of the model in which each such tensor is an output. A real
    runtime that refuses it, aborts or hangs raises BackendError.
    """
    if isinstance(backend, str):
        if backend not in BACKENDS:
            raise ValueError(f"unknown backend {backend!r}; the backends are {', '.join(BACKENDS)}")
        backend = BACKENDS[backend]
    graph = load(model).with_every_output()
    arrays = checked_inputs(graph, inputs)
    outputs = backend(to_bytes(graph), [array.copy() for array in arrays])
    if not isinstance(outputs, list | tuple):
        raise TypeError(f"a backend must return a list of arrays, got {type(outputs).__name__}")
    if len(outputs) != len(graph.outputs):
        raise ValueError(
            f"the backend returned {len(outputs)} array(s), but the model that it was given has "
            f"{len(graph.outputs)} outputs: one for each computed tensor"
        )
    return dict(zip(graph.inputs + graph.outputs, [*arrays, *map(as_array, outputs)], strict=True))
