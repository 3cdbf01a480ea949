"""Walks a model's ops in the order in which they run, through its subgraphs and its state."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from literal.report.rendering import type_and_shape
from refutil.errors import NotApplicableError
from refutil.tflite import registry
from refutil.tflite.control import Control
from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.preparation import blaming

Value = TypeVar("Value")

MAX_CALLS = 100_000
"""The most subgraph calls in one run. A turn of a WHILE makes two."""
MAX_DEPTH = 32
"""The most that calls may nest."""


@dataclass(frozen=True)
class Handle:
    """Names a resource variable. `maker` is the op of the outermost graph that gave it."""

    container: bytes
    name: bytes
    maker: int = field(compare=False)


class Site(NamedTuple):
    """Op `position` of subgraph `number`."""

    number: int
    graph: Graph
    position: int

    @property
    def op(self) -> Op:
        return self.graph.ops[self.position]


class Machine(ABC, Generic[Value]):
    """A subclass says what a tensor's value is, and how a kernel is applied to such values.

    `state` lasts from run to run. It has each resource variable under its handle, and each
    variable tensor under its subgraph's number and its index.
    """

    def __init__(self, model: Graph) -> None:
        self.graphs = model.graphs
        self.state: dict[Hashable, Value] = {}
        self.called_once: set[int] = set()
        self.sites: list[Site] = []  # the ops being run, outermost first
        self._calls = 0

    @abstractmethod
    def constants(self, graph: Graph) -> dict[int, Value]:
        """A new dict of the values that the graph's tensors have before any op runs."""

    @abstractmethod
    def zeros(self, tensor: Tensor) -> Value:
        """The state before anything is written to it."""

    @abstractmethod
    def apply(self, site: Site, values: dict[int, Value]) -> None:
        """Adds the results of an op that is no control op to `values`."""

    @abstractmethod
    def array(self, value: Value) -> NDArray[Any]: ...

    @abstractmethod
    def received(self, value: Value, tensor: Tensor) -> Value:
        """The value as that of `tensor`, into which another graph's op copies it."""

    @abstractmethod
    def stored(self, handle: Handle, value: Value) -> Value:
        """What a variable holds once it is assigned the value."""

    def run(self, number: int, inputs: Sequence[Value]) -> dict[int, Value]:
        """Every tensor of one run of a subgraph."""
        self.sites, self._calls = [], 0
        return self._walk(number, inputs)

    def call(self, number: int, operands: Sequence[Value]) -> list[Value]:
        """The outputs of a subgraph."""
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise NotApplicableError(f"it passes the limit of {MAX_CALLS:,} subgraph calls")
        if len(self.sites) > MAX_DEPTH:
            raise NotApplicableError(f"it passes the limit of {MAX_DEPTH} nested calls")
        if not 0 <= number < len(self.graphs) or any(each.number == number for each in self.sites):
            raise NotApplicableError(f"subgraph {number} is missing, or calls itself")
        graph = self.graphs[number]
        try:
            values = self._walk(number, self.handed(operands, graph, graph.inputs, "input"))
        except NotApplicableError as error:
            raise type(error)(f"subgraph {number}: {error}") from error
        return [values[index] for index in graph.outputs]

    def call_once(self, number: int) -> None:
        if number not in self.called_once:
            self.call(number, [])
            self.called_once.add(number)

    def is_true(self, condition: Value) -> bool:
        array = self.array(self.tensor(condition))
        if array.dtype != np.bool_ or array.size != 1:
            given = type_and_shape(array.dtype, array.shape)
            raise NotApplicableError(f"the condition must be one bool, got {given}")
        return bool(array.item())

    def holds(self, number: int, operands: Sequence[Value]) -> bool:
        """Whether a subgraph gives true."""
        if len(outputs := self.call(number, operands)) != 1:
            raise NotApplicableError(f"subgraph {number} is a condition, so it needs one output")
        return self.is_true(outputs[0])

    def handle(self, container: bytes, name: bytes) -> Handle:
        return Handle(container, name, self.sites[0].position)

    def read(self, handle: Value) -> Value:
        if (key := _as_handle(handle)) in self.state:
            return self.state[key]
        site = self.sites[-1]
        if len(site.op.outputs) != 1:
            raise NotApplicableError(f"it gives 1 output, but {len(site.op.outputs)} are declared")
        return self.zeros(site.graph.tensors[site.op.outputs[0]])

    def assign(self, handle: Value, value: Value) -> None:
        key = _as_handle(handle)
        self.state[key] = self.stored(key, self.tensor(value))

    def direct(self, control: Control, site: Site, values: dict[int, Value]) -> None:
        """Adds the outputs of a control op to `values`."""
        op = site.op
        results = control(self, [values[i] for i in op.inputs if i is not None], op.options)
        outputs = self.handed(results, site.graph, op.outputs, "output")
        values.update(zip(op.outputs, outputs, strict=True))

    def handed(
        self, values: Sequence[Value], graph: Graph, indices: Sequence[int], role: str
    ) -> list[Value]:
        if len(values) != len(indices):
            raise NotApplicableError(f"{len(values)} value(s) meet {len(indices)} {role}(s)")
        handed = []
        for value, index in zip(values, indices, strict=True):
            if (tensor := graph.tensors[index]).is_resource != isinstance(value, Handle):
                raise NotApplicableError(f"tensor {index} mixes up a handle and a value")
            handed.append(value if tensor.is_resource else self.received(value, tensor))
        return handed

    @staticmethod
    def tensor(value: Value) -> Value:
        if isinstance(value, Handle):
            raise NotApplicableError("it takes a tensor, not a variable's handle")
        return value

    def _walk(self, number: int, inputs: Sequence[Value]) -> dict[int, Value]:
        graph, controls = self.graphs[number], registry.controls()
        values = self.constants(graph)
        for index in graph.variables:
            kept = self.state.get((number, index))
            values[index] = self.zeros(graph.tensors[index]) if kept is None else kept
        values.update(zip(graph.inputs, inputs, strict=True))
        for position, op in enumerate(graph.ops):
            self.sites.append(site := Site(number, graph, position))
            try:
                if op.name in controls:
                    self.direct(controls[op.name], site, values)
                else:
                    self.apply(site, values)
            except NotApplicableError:
                with blaming(graph, position):
                    raise
            finally:
                self.sites.pop()
        self.state.update({(number, index): values[index] for index in graph.variables})
        return values


def _as_handle(value: object) -> Handle:
    if not isinstance(value, Handle):
        raise NotApplicableError("its first operand must be a variable's handle")
    return value


def reachable(model: Graph, *numbers: int) -> Iterator[tuple[int, Graph]]:
    """These subgraphs, and all that they may call. Those that are missing are left out."""
    graphs, found = model.graphs, list(dict.fromkeys(numbers))
    for number in found:
        if 0 <= number < len(graphs):
            yield number, graphs[number]
            called = {each for op in graphs[number].ops for each in callees(op)}
            found += sorted(called.difference(found))


def callees(op: Op) -> list[int]:
    control = registry.controls().get(op.name)
    return control.callees(op.options) if control else []


def keeps_state(model: Graph, *numbers: int) -> bool:
    """Whether a run of these subgraphs may leave something to the next."""
    return any(
        graph.variables or any(each.is_resource for each in graph.tensors)
        for _, graph in reachable(model, *numbers)
    )


def check_order(graph: Graph) -> None:
    known = {*graph.stored_values, *graph.variables, *graph.inputs}
    for position, op in enumerate(graph.ops):
        with blaming(graph, position):
            for index in sorted({index for index in op.inputs if index is not None} - known):
                raise NotApplicableError(f"it reads tensor {index} before anything writes it")
            for index in known.intersection(op.outputs):
                raise NotApplicableError(f"it writes tensor {index}, which has a value already")
        known.update(op.outputs)
    for index in sorted(set(graph.outputs) - known):
        raise ValueError(f"nothing writes tensor {index}, an output of the model")
