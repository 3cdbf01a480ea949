"""Runs a model on the reference kernels."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike, NDArray

from refutil.tflite.graph import Graph, UnsupportedError
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.profiles import DEFAULT_PROFILE, check_profile
from refutil.tflite.reader import Model, load
from refutil.tflite.steps import Step, blaming, constants, needed_to_prepare, prepare_step

# None stands for an op that can be prepared only once its operands are known.
_PREPARED: WeakKeyDictionary[Graph, dict[str, list[Step | None]]] = WeakKeyDictionary()


def run(
    model: Model, inputs: Sequence[ArrayLike], profile: str = DEFAULT_PROFILE
) -> list[NDArray[Any]]:
    """The model's outputs. A loaded graph is prepared once for each profile."""
    graph = load(model)
    values = run_all(graph, inputs, profile)
    return [values[index] for index in graph.outputs]


def run_all(
    model: Model, inputs: Sequence[ArrayLike], profile: str = DEFAULT_PROFILE
) -> dict[int, NDArray[Any]]:
    """Every tensor by its index: constants, inputs, intermediates and outputs."""
    graph = load(model)
    steps = prepared(graph, profile)
    values = constants(graph) | dict(zip(graph.inputs, checked_inputs(graph, inputs), strict=True))
    for position, ready in enumerate(steps):
        step = ready or prepare_step(graph, position, values, profile=profile)
        try:
            values[step.output] = step(values)
        except ValueError:
            with blaming(graph, position):
                raise
    return values


def prepared(graph: Graph, profile: str = DEFAULT_PROFILE) -> list[Step | None]:
    """Checks the whole graph, and reports every unsupported op at once."""
    check_profile(profile)
    by_profile = _PREPARED.setdefault(graph, {})
    if profile not in by_profile:
        by_profile[profile] = _prepare(graph, profile)
    return by_profile[profile]


def _prepare(graph: Graph, profile: str) -> list[Step | None]:
    steps, unsupported, invalid = [], [], []
    for position in range(len(graph.ops)):
        try:
            waits = needed_to_prepare(graph, position)
            steps.append(None if waits else prepare_step(graph, position, profile=profile))
        except UnsupportedError as error:
            unsupported.append(str(error))
        except ValueError as error:
            invalid.append(error)
    if unsupported:
        raise UnsupportedError(f"{len(unsupported)} unsupported op(s): {'; '.join(unsupported)}")
    if invalid:
        raise invalid[0]
    _check_order(graph)
    return steps


def _check_order(graph: Graph) -> None:
    known = {*constants(graph), *graph.inputs}
    for position, op in enumerate(graph.ops):
        with blaming(graph, position):
            for index in sorted({index for index in op.inputs if index is not None} - known):
                raise ValueError(f"it reads tensor {index} before anything writes it")
            for index in known.intersection(op.outputs):
                raise ValueError(f"it writes tensor {index}, which has a value already")
        known.update(op.outputs)
    for index in sorted(set(graph.outputs) - known):
        raise ValueError(f"nothing writes tensor {index}, an output of the model")
