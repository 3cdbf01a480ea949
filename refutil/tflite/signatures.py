"""A model's signatures: named entry points, each a subgraph with named inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from refutil.tflite.graph import Graph
from refutil.tflite.patching import with_main_graph
from refutil.tflite.reader import Model, load
from refutil.tflite.writer import to_bytes

Inputs: TypeAlias = Sequence[ArrayLike] | Mapping[str, ArrayLike]
"""A model's inputs in order, or by their names in a signature."""


class Signature(NamedTuple):
    """`inputs` and `outputs` have the index of each name's tensor in subgraph `number`."""

    number: int
    inputs: dict[str, int]
    outputs: dict[str, int]


def find_signature(model: Graph, name: str | None) -> Signature:
    """With no name, that of the main graph."""
    stored = {_text(each.signatureKey): each for each in model.signatures}
    if name is None:
        name = next((key for key, each in stored.items() if each.subgraphIndex == 0), None)
    if name not in stored:
        known = f"its signatures are {', '.join(stored)}" if stored else "it has none at all"
        what = "for its main graph" if name is None else f"named {name!r}"
        raise ValueError(f"the model has no signature {what}; {known}")
    found = stored[name]
    signature = Signature(found.subgraphIndex, _by_name(found.inputs), _by_name(found.outputs))
    graphs = model.graphs[signature.number : signature.number + 1]
    if not any(
        set(signature.inputs.values()) == set(graph.inputs)
        and set(signature.outputs.values()) <= set(graph.outputs)
        for graph in graphs
    ):
        raise ValueError(f"signature {name!r} does not fit subgraph {signature.number}")
    return signature


def subgraph_of(model: Graph, signature: str | None) -> int:
    """Its number. The main graph needs no signature."""
    return 0 if signature is None else find_signature(model, signature).number


def subgraphs_by_signature(model: Graph) -> dict[str, int]:
    return {_text(each.signatureKey): each.subgraphIndex for each in model.signatures}


def in_order(model: Graph, signature: str | None, inputs: Inputs) -> Sequence[ArrayLike]:
    """Inputs by name become a list."""
    if not isinstance(inputs, Mapping):
        return inputs
    number, names, _ = find_signature(model, signature)
    if inputs.keys() != names.keys():
        given = ", ".join(map(str, inputs)) or "none"
        raise ValueError(f"the inputs must be named {', '.join(names)}; got {given}")
    by_index = {index: inputs[name] for name, index in names.items()}
    return [by_index[index] for index in model.graphs[number].inputs]


def entry_point(model: Model, signature: str | None) -> Graph:
    """The model, with the signature's subgraph as its main graph."""
    graph = load(model)
    number = subgraph_of(graph, signature)
    return load(with_main_graph(to_bytes(graph), number)) if number else graph


def _by_name(maps: list[Any] | None) -> dict[str, int]:
    return {_text(each.name): each.tensorIndex for each in maps or ()}


def _text(name: bytes | str | None) -> str:
    return name if isinstance(name, str) else (name or b"").decode(errors="replace")
