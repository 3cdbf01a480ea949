"""Applies the reference kernels to arrays. Each op is prepared for its operands' real shapes."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from refutil.errors import NotApplicableError
from refutil.tflite import registry
from refutil.tflite.graph import Graph, Tensor, UnsupportedError
from refutil.tflite.machine import Handle, Machine, Site, check_order, reachable
from refutil.tflite.preparation import PreparedOp, Values, blaming, needed_to_prepare, prepare_at
from refutil.tflite.profiles import DEFAULT_PROFILE, check_profile


class Preparations:
    """The ops of one graph, each as it was last prepared. `unsupported` says which cannot be."""

    def __init__(self, graph: Graph, profile: str) -> None:
        self._profile = profile
        self._last: dict[int, tuple[list[Any], PreparedOp]] = {}
        self._read = [[index for index in op.inputs if index is not None] for op in graph.ops]
        self._needed: dict[int, list[int]] = {}
        self.unsupported: list[str] = []
        for position, op in enumerate(graph.ops):
            # An op that is invalid with the declared shapes may be valid with the real ones.
            with suppress(NotApplicableError):
                try:
                    with blaming(graph, position):
                        if op.name not in registry.controls():
                            self._prepare_as_declared(graph, position)
                except UnsupportedError as error:
                    self.unsupported.append(str(error))

    def _prepare_as_declared(self, graph: Graph, position: int) -> None:
        self._needed[position] = needed_to_prepare(graph, graph.ops[position])
        if not self._needed[position]:
            shapes = [graph.tensors[index].shape for index in self._read[position]]
            self._last[position] = shapes, prepare_at(graph, position, profile=self._profile)

    def for_values(self, graph: Graph, position: int, values: Values) -> PreparedOp:
        key: list[Any] = [values[index].shape for index in self._read[position]]
        key += [values[index].tobytes() for index in self._needed.get(position, ())]
        last = self._last.get(position)
        if last is None or last[0] != key:
            last = key, prepare_at(graph, position, values, profile=self._profile)
            self._last[position] = last
        return last[1]


_PREPARED: WeakKeyDictionary[Graph, dict[str, Preparations]] = WeakKeyDictionary()


class Runner(Machine[NDArray[Any]]):
    def __init__(self, model: Graph, profile: str = DEFAULT_PROFILE) -> None:
        super().__init__(model)
        check_profile(profile)
        self._profile = profile
        self._prepared: dict[int, Preparations] = {}

    def validate(self, number: int) -> None:
        """Checks a subgraph and all that it calls, and reports every unsupported op at once."""
        if number in self._prepared:
            return
        found, unsupported, fresh = {}, [], []
        for each, graph in reachable(self.graphs[0], number):
            by_profile = _PREPARED.get(graph, {})
            if self._profile not in by_profile:
                fresh.append((each, graph))
            found[each] = by_profile.get(self._profile) or Preparations(graph, self._profile)
            place = f"subgraph {each}: " * (each != number)
            unsupported += [place + reason for reason in found[each].unsupported]
        if unsupported:
            raise UnsupportedError(
                f"{len(unsupported)} unsupported op(s): {'; '.join(unsupported)}"
            )
        for _, graph in fresh:
            check_order(graph)
        for each, graph in fresh:
            _PREPARED.setdefault(graph, {})[self._profile] = found[each]
        self._prepared |= found

    def constants(self, graph: Graph) -> dict[int, NDArray[Any]]:
        return dict(graph.constants)

    def zeros(self, tensor: Tensor) -> NDArray[Any]:
        return tensor.zeros()

    def apply(self, site: Site, values: dict[int, NDArray[Any]]) -> None:
        op = self._prepared[site.number].for_values(site.graph, site.position, values)
        values.update(op(values))

    def array(self, value: NDArray[Any]) -> NDArray[Any]:
        return value

    def received(self, value: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
        if value.dtype != tensor.dtype:
            raise NotApplicableError(f"a value of type {value.dtype} meets a tensor {tensor}")
        return np.array(value)  # so that no output shares memory with an input or the state

    def stored(self, handle: Handle, value: NDArray[Any]) -> NDArray[Any]:
        return np.array(value)
