"""Runs a model on the reference kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike, NDArray

from refutil.errors import NotApplicableError
from refutil.tflite.graph import Graph, UnsupportedError
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.plan import Subgraph
from refutil.tflite.preparation import PreparedOp, blaming, needed_to_prepare, prepare_at
from refutil.tflite.profiles import DEFAULT_PROFILE, check_profile
from refutil.tflite.reader import Model, load

Tensors: TypeAlias = dict[int, NDArray[Any]]

# None stands for an op that can be prepared only once its operands are known.
_PREPARED: WeakKeyDictionary[Graph, dict[str, list[PreparedOp | None]]] = WeakKeyDictionary()


def run(
    model: Model, inputs: Sequence[ArrayLike], profile: str = DEFAULT_PROFILE
) -> list[NDArray[Any]]:
    """The model's outputs. A loaded graph is prepared once for each profile."""
    graph = load(model)
    values = run_all(graph, inputs, profile)
    return [values[index] for index in graph.outputs]


def run_all(model: Model, inputs: Sequence[ArrayLike], profile: str = DEFAULT_PROFILE) -> Tensors:
    """Every tensor by its index: constants, inputs, intermediates, variables and outputs."""
    graph = load(model)
    return invoke(graph, inputs, initial_state(graph), profile)


def initial_state(graph: Graph) -> Tensors:
    return {index: each.zeros() for index, each in enumerate(graph.tensors) if each.is_variable}


def invoke(
    graph: Graph,
    inputs: Sequence[ArrayLike],
    state: Tensors,
    profile: str,
    subgraph: Callable[[int], Subgraph] | None = None,
) -> Tensors:
    """Every tensor. `state` has the variables, and is left with their new values."""
    subgraph = subgraph or partial(_subgraph, graph.subgraphs, profile, ())
    ops = prepared(graph, profile, subgraph)
    given = zip(graph.inputs, checked_inputs(graph, inputs), strict=True)
    values = {**graph.constants, **state, **dict(given)}
    for position, ready in enumerate(ops):
        try:
            op = ready or prepare_at(graph, position, values, profile=profile, subgraph=subgraph)
            values.update(op(values))
        except NotApplicableError:
            with blaming(graph, position):
                raise
    state.update({index: values[index] for index in state})
    return values


def prepared(
    graph: Graph, profile: str = DEFAULT_PROFILE, subgraph: Callable[[int], Subgraph] | None = None
) -> list[PreparedOp | None]:
    """Checks the whole graph, and reports every unsupported op at once."""
    check_profile(profile)
    by_profile = _PREPARED.setdefault(graph, {})
    if profile not in by_profile:
        subgraph = subgraph or partial(_subgraph, graph.subgraphs, profile, ())
        by_profile[profile] = _prepare(graph, profile=profile, subgraph=subgraph)
    return by_profile[profile]


def _subgraph(
    graphs: Sequence[Graph], profile: str, callers: Sequence[int], index: int
) -> Subgraph:
    """Subgraph 0 is the model's main graph."""
    if not 0 < index <= len(graphs) or index in callers:
        raise NotApplicableError(f"subgraph {index} is missing, or calls itself")
    graph, inner = graphs[index - 1], partial(_subgraph, graphs, profile, (*callers, index))
    if initial_state(graph):
        raise UnsupportedError(f"subgraph {index} has variables of its own")
    prepared(graph, profile, inner)

    def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
        values = invoke(graph, inputs, {}, profile, inner)
        return [values[each] for each in graph.outputs]

    return Subgraph(graph, run)


def _prepare(graph: Graph, **how: Any) -> list[PreparedOp | None]:
    ops, unsupported, invalid = [], [], []
    for position, op in enumerate(graph.ops):
        try:
            with blaming(graph, position):
                ops.append(
                    None if needed_to_prepare(graph, op) else prepare_at(graph, position, **how)
                )
        except UnsupportedError as error:
            unsupported.append(str(error))
        except NotApplicableError as error:
            invalid.append(error)
    if unsupported:
        raise UnsupportedError(f"{len(unsupported)} unsupported op(s): {'; '.join(unsupported)}")
    if invalid:
        raise invalid[0]
    _check_order(graph)
    return ops


def _check_order(graph: Graph) -> None:
    known = {*graph.constants, *initial_state(graph), *graph.inputs}
    for position, op in enumerate(graph.ops):
        with blaming(graph, position):
            for index in sorted({index for index in op.inputs if index is not None} - known):
                raise NotApplicableError(f"it reads tensor {index} before anything writes it")
            for index in known.intersection(op.outputs):
                raise NotApplicableError(f"it writes tensor {index}, which has a value already")
        known.update(op.outputs)
    for index in sorted(set(graph.outputs) - known):
        raise ValueError(f"nothing writes tensor {index}, an output of the model")
