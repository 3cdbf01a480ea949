"""Runs a model, and cuts each op out of it with the operands that it was given."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite import registry
from refutil.tflite.control import Control
from refutil.tflite.graph import Graph, Tensor
from refutil.tflite.machine import Site, check_order, keeps_state
from refutil.tflite.preparation import supported_kernel
from refutil.tflite.random_draws import random_inputs, random_values
from refutil.tflite.runner import Preparations, Runner

Arrays: TypeAlias = list[NDArray[Any]]

_TIME_STEPS = 8  # so that the state is no longer all zeros


class Layer(NamedTuple):
    """A model of one op, and the inputs that it typically has. State goes in and comes out."""

    model: Graph
    inputs: Arrays


class OperandRecorder(Runner):
    """The operands of each op's last run. Past an op that cannot run, values are random."""

    def __init__(
        self, model: Graph, profile: str, seed: int, inputs: Sequence[NDArray[Any]] | None
    ) -> None:
        super().__init__(model, profile)
        self._rng = np.random.default_rng(seed)
        self._values: dict[tuple[int, int], dict[int, NDArray[Any]]] = {}
        self._obstacles: dict[tuple[int, int], str] = {}
        for number, graph in enumerate(model.graphs):
            check_order(graph)
            self._prepared[number] = Preparations(graph, profile)
        for _ in range(_TIME_STEPS if keeps_state(model, 0) else 1):
            self.run(0, self._drawn(model) if inputs is None else inputs)
        for number, graph in enumerate(model.subgraphs, 1):  # other signatures, untaken branches
            if not any(ran == number for ran, _ in self._values):
                self.run(
                    number, list(map(self._stand_in, (graph.tensors[i] for i in graph.inputs)))
                )

    def layer(self, site: Site) -> Layer:
        """Raises NotApplicableError, with the reason, if the op can have no vectors."""
        key = site.number, site.position
        if site.op.name in registry.controls():
            raise NotApplicableError("it calls a subgraph or moves state, and computes nothing")
        if site.graph.makes_weights(site.position):
            raise NotApplicableError("it works on constants alone, so its result is a constant")
        if key not in self._values:
            raise NotApplicableError(self._obstacles.get(key, "no run of the model reached it"))
        return _cut(site, self._values[key])

    def apply(self, site: Site, values: dict[int, NDArray[Any]]) -> None:
        key, op = (site.number, site.position), site.op
        try:
            supported_kernel(site.graph, op)
            read = {index: self.tensor(values[index]) for index in op.inputs if index is not None}
            super().apply(site, values)
        except NotApplicableError as error:
            self._obstacles[key] = str(error)
            self._go_past(site, values)
        else:
            self._values[key] = read | {index: values[index] for index in op.outputs}

    def direct(self, control: Control, site: Site, values: dict[int, NDArray[Any]]) -> None:
        try:
            super().direct(control, site, values)
        except NotApplicableError:
            self._go_past(site, values)

    def constants(self, graph: Graph) -> dict[int, NDArray[Any]]:
        unreadable = graph.stored_values.difference(graph.constants)
        return {**graph.constants, **{i: self._stand_in(graph.tensors[i]) for i in unreadable}}

    def _go_past(self, site: Site, values: dict[int, NDArray[Any]]) -> None:
        values.update({i: self._stand_in(site.graph.tensors[i]) for i in site.op.outputs})

    def _drawn(self, model: Graph) -> Arrays:
        with suppress(NotApplicableError):
            return random_inputs(model, int(self._rng.integers(2**63)))
        return [self._stand_in(model.tensors[index]) for index in model.inputs]

    def _stand_in(self, tensor: Tensor) -> NDArray[Any]:
        """Plain integers are zeros, as they may be indices."""
        if tensor.unsupported:
            return np.zeros(0)
        is_plain = dtypes.is_integer(tensor.dtype) and tensor.quantization is None
        return tensor.zeros() if is_plain else random_values(tensor, self._rng)


def _cut(site: Site, values: dict[int, NDArray[Any]]) -> Layer:
    """What Prepare needs becomes a constant, and so does what the model derives from constants."""
    graph, op = site.graph, site.op
    kernel = registry.find(op.name)
    slots = {index: slot for slot, index in enumerate(op.inputs) if index is not None}
    constants = graph.fixed.union(i for at, i in enumerate(op.inputs) if kernel.is_constant(at))
    state = [index for index, slot in slots.items() if kernel.is_variable(slot)]
    inputs = [index for index in slots if index not in constants and index not in state] + state
    if not all(values[index].size for index in op.outputs):
        raise NotApplicableError("its result is empty")
    kept = list(dict.fromkeys([*slots, *op.outputs, *op.intermediates]))
    new = {index: position for position, index in enumerate(kept)}

    def tensor(index: int) -> Tensor:
        old = graph.tensors[index]
        return replace(
            old,
            shape=values[index].shape if index in values else old.shape,
            data=values[index] if index in constants else None,
            name=f"tensor_{index}",
            shape_signature=(),
        )

    alone = replace(
        op,
        inputs=tuple(None if index is None else new[index] for index in op.inputs),
        outputs=tuple(new[index] for index in op.outputs),
        intermediates=tuple(new[index] for index in op.intermediates),
    )
    taken, given = (tuple(new[i] for i in each) for each in (inputs, [*op.outputs, *state]))
    model = Graph(tuple(map(tensor, kept)), (alone,), taken, given)
    return Layer(model, [values[index] for index in inputs])
