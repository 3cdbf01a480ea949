"""Follows a model through its time steps, branches and loops, as the dumps say that it went."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refutil.errors import NotApplicableError
from refutil.tflite.checker.unrolled import Origin, Unrolled
from refutil.tflite.checker.verdicts import Place
from refutil.tflite.control import Control
from refutil.tflite.dumps.dump import Checksum, Dump, Gap, Reading
from refutil.tflite.graph import Graph, Op, Shape, Tensor
from refutil.tflite.machine import (
    Handle,
    Machine,
    Site,
    callees,
    check_order,
    keeps_state,
    reachable,
)
from refutil.tflite.plan import Plan, evaluate
from refutil.tflite.preparation import Values, needed_to_prepare, prepare_for, supported_kernel
from refutil.tflite.profiles import PROFILES

MAX_INNER_OPS = 20_000
"""The most ops that one op may run in its subgraphs, in one time step, and still be checked."""


def unroll(model: Graph, steps: Sequence[Mapping[int, Dump]]) -> tuple[Unrolled, Values]:
    """The flat graph, and the dumps by its tensors."""
    for _, graph in reachable(model, 0):
        check_order(graph)
    unroller = _Unroller(model)
    for dumps in steps:
        unroller.add_step(dumps)
    return unroller.graph(), unroller.dumps


def read_again(graph: Unrolled, steps: Sequence[Mapping[int, Dump]]) -> Values:
    """Other dumps of the same runs, by the flat graph's tensors."""
    return {
        flats[index]: dump.read(graph.tensors[flats[index]])
        for flats, dumps in zip(graph.steps, steps, strict=True)
        for index, dump in dumps.items()
        if index in flats
    }


class _Recipe(NamedTuple):
    plans: Sequence[Plan]
    operands: Sequence[int]
    results: Sequence[int]


class _Unroller(Machine[int]):
    """A value is the index of a flat tensor. It is computed only for a shape or a branch."""

    def __init__(self, model: Graph) -> None:
        super().__init__(model)
        self.dumps: dict[int, NDArray[Any]] = {}
        self._tensors: list[Tensor] = []
        self._ops: list[Op] = []
        self._origins: list[Origin] = []
        self._steps: list[dict[int, int]] = []
        self._state: dict[int, Hashable] = {}
        self._initial: set[int] = set()
        self._obstacles: dict[int, str] = {}
        self._misshapen: dict[int, Shape] = {}
        self._visited: dict[int, set[int]] = {}
        self._gaps: dict[int, Gap] = {}
        self._checksums: dict[int, Checksum] = {}
        self._surplus: dict[int, NDArray[Any]] = {}
        self._given: Mapping[int, Dump] = {}
        self._origin, self._first_op = Origin(0, 0), 0
        self._guessed: set[int] = set()  # tensors whose shape is only the declared one
        self._recipes: dict[int, _Recipe] = {}
        self._computed: dict[int, NDArray[Any]] = {}
        self._disputed: set[int] = set()  # computed, but a checksum says that the device differs
        self._unknown: dict[int, str] = {}  # why a tensor that has no recipe cannot be computed
        self._has_lost_state = False

    def add_step(self, dumps: Mapping[int, Dump]) -> None:
        model, self._given = self.graphs[0], dumps
        self._steps.append({})
        inputs = [self._visible(index, None) for index in model.inputs]
        for index, flat in zip(model.inputs, inputs, strict=True):
            self._unknown[flat] = f"no dump of input tensor {index}"
        values = self.run(0, inputs)
        for index in (*model.constants.keys() - set(model.inputs), *model.variables):
            flat = self._steps[-1][index] = values[index]
            if index in dumps:
                tensor = self._tensors[flat]
                self._keep(flat, dumps[index].reading(tensor, tensor.shape))

    def graph(self) -> Unrolled:
        model = self.graphs[0]
        inputs, outputs = (
            tuple(step[index] for step in self._steps for index in indices if index in step)
            for indices in (model.inputs, model.outputs)
        )
        return Unrolled(
            *(tuple(self._tensors), tuple(self._ops), inputs, outputs),
            model=model,
            steps=tuple(self._steps),
            origins=tuple(self._origins),
            state=self._state,
            initial=frozenset(self._initial),
            obstacles=self._obstacles,
            misshapen=self._misshapen,
            visited=self._visited,
            gaps=self._gaps,
            checksums=self._checksums,
            surplus=self._surplus,
        )

    def constants(self, graph: Graph) -> dict[int, int]:
        return {index: self._add(graph.tensors[index]) for index in sorted(graph.stored_values)}

    def zeros(self, tensor: Tensor) -> int:
        self._initial.add(flat := self._add(replace(tensor, data=tensor.zeros())))
        return flat

    def read(self, handle: int) -> int:
        if self._has_lost_state and handle not in self.state:
            raise NotApplicableError("an earlier op, which was not followed, may have set it")
        return super().read(handle)

    def call(self, number: int, operands: Sequence[int]) -> list[int]:
        if len(self._ops) - self._first_op > MAX_INNER_OPS:
            raise NotApplicableError(f"it runs over {MAX_INNER_OPS:,} ops, the limit for a check")
        self._visited.setdefault(self._origin.position, set()).add(number)
        return super().call(number, operands)

    def call_once(self, number: int) -> None:
        before, self._origin = self._origin, self._origin._replace(is_setup=True)
        super().call_once(number)
        self._origin = before

    def received(self, value: int, tensor: Tensor) -> int:
        held = self._tensors[value]
        if held.dtype != tensor.dtype:
            raise NotApplicableError(f"a value of type {held.dtype} meets a tensor {tensor}")
        if held.quantization == tensor.quantization or held.unsupported:
            return value
        return self._copy(value, self._like(tensor, self._shape(value)))

    def stored(self, handle: Handle, value: int) -> int:
        flat = self._copy(value, self._like(self._tensors[value], self._shape(value)))
        self._state[flat] = handle
        return flat

    def direct(self, control: Control, site: Site, values: dict[int, int]) -> None:
        if len(self.sites) > 1:
            super().direct(control, site, values)
            return
        self._begin(site, values)
        try:
            super().direct(control, site, values)
        except NotApplicableError as error:
            self._give_up(site, values, f"cannot follow it: {error}")
            return
        for index in site.op.outputs:
            if not isinstance(value := values[index], Handle):
                values[index] = self._copy(value, self._visible(index, self._shape(value)))

    def apply(self, site: Site, values: dict[int, int]) -> None:
        op, graph = site.op, site.graph
        if len(self.sites) == 1:
            self._begin(site, values)
        try:
            kernel = supported_kernel(graph, op)
        except NotApplicableError as error:
            if len(self.sites) > 1:
                raise type(error)(f"unsupported: {error}") from error
            self._give_up(site, values, f"unsupported: {error}")
            return
        read = [None if index is None else values[index] for index in op.inputs]
        plans, evaluated, why_not = self._prepared(site, values)
        is_sure = bool(plans) and self._guessed.isdisjoint(read)
        results = [
            self._result(graph, index, plans[part].shape if is_sure else None)
            for part, index in enumerate(op.outputs)
        ]
        state = [i for at, i in enumerate(op.inputs) if i is not None and kernel.is_variable(at)]
        for index in state:
            results.append(self._like(graph.tensors[index], graph.tensors[index].shape))
            self._state[results[-1]] = site.number, index
        inner = tuple(self._add(graph.tensors[index]) for index in op.intermediates)
        self._emit(replace(op, inputs=tuple(read), outputs=tuple(results), intermediates=inner))
        for flat in results:
            self._unknown[flat] = why_not
            if plans:
                self._recipes[flat] = _Recipe(plans, evaluated, results)
        values.update(zip([*op.outputs, *state], results, strict=True))

    def array(self, value: int) -> NDArray[Any]:
        waiting = [value]
        while waiting:
            if self._known(waiting[-1]) is not None:
                waiting.pop()
                continue
            if gap := self._gaps.get(waiting[-1]):
                raise NotApplicableError(gap.reason)
            if (recipe := self._recipes.get(waiting[-1])) is None:
                raise NotApplicableError(self._unknown.get(waiting[-1], "a value is unknown"))
            operands: list[Any] = list(map(self._known, recipe.operands))
            missing = [i for i, x in zip(recipe.operands, operands, strict=True) if x is None]
            waiting += missing
            if not missing:
                self._compute(recipe, operands)
        if value in self._disputed:
            raise NotApplicableError("it needs values of which only a checksum was dumped")
        return np.asarray(self._known(value))

    def _compute(self, recipe: _Recipe, operands: Sequence[NDArray[Any]]) -> None:
        is_derived = not self._disputed.isdisjoint(recipe.operands)
        for flat, result in zip(recipe.results, evaluate(recipe.plans, operands), strict=True):
            self._computed[flat], checksum = result, self._checksums.get(flat)
            if checksum != Checksum.of(result) if checksum else is_derived:
                self._disputed.add(flat)

    def _known(self, flat: int) -> NDArray[Any] | None:
        data = self._tensors[flat].data
        return self.dumps.get(flat, self._computed.get(flat)) if data is None else data

    def _prepared(
        self, site: Site, values: Mapping[int, int]
    ) -> tuple[Sequence[Plan], list[int], str]:
        """The plans and the tensors that they take, or no plans and why not."""
        graph, needed = site.graph, needed_to_prepare(site.graph, site.op)
        try:
            tensors = {
                index: replace(
                    graph.tensors[index],
                    shape=self._tensors[values[index]].shape,
                    data=self.array(values[index]) if index in needed else None,
                )
                for index in site.op.inputs
                if index is not None and graph.varies(index)
            }
        except NotApplicableError as error:
            return (), [], str(error)
        for profile in PROFILES:  # one of them may take scales that the others refuse
            with suppress(NotApplicableError):
                plans, inputs, _ = prepare_for(graph, site.position, tensors, profile=profile)
                return plans, [values[index] for index in inputs], ""
        return (), [], f"{site.op.name} cannot be computed from its operands"

    def _begin(self, site: Site, values: Mapping[int, object]) -> None:
        operands = (values[index] for index in site.op.inputs if index is not None)
        handles = tuple(each.maker for each in operands if isinstance(each, Handle))
        self._origin = Origin(len(self._steps) - 1, site.position, handles)
        self._first_op = len(self._ops)

    def _give_up(self, site: Site, values: dict[int, int], reason: str) -> None:
        """Nothing is known of the op's outputs, nor of any state that it can reach."""
        op, graph = site.op, site.graph
        read = tuple(x for i in op.inputs if i is not None and isinstance(x := values[i], int))
        written = [*op.outputs, *(index for index in op.inputs if index in graph.variables)]
        results = [self._visible(index, None) for index in op.outputs]
        results += [self._like(graph.tensors[index], None) for index in written[len(results) :]]
        values.update(zip(written, results, strict=True))
        if self._origin.handles or keeps_state(graph, *callees(op)):
            for key, flat in self.state.items():
                if not isinstance(key, tuple) or key[0]:
                    results.append(self._like(self._tensors[flat], self._shape(flat)))
                    self.state[key] = results[-1]
            self._has_lost_state = True
        for flat in results:
            self._unknown[flat] = f"it needs a result of op {site.position}, which was not dumped"
        self._obstacles[len(self._ops)] = reason
        self._emit(Op(op.name, read, tuple(results)))

    def _result(self, graph: Graph, index: int, shape: Shape | None) -> int:
        if len(self.sites) == 1:
            return self._visible(index, shape)
        return self._like(graph.tensors[index], shape)

    def _visible(self, index: int, shape: Shape | None) -> int:
        """A tensor of the main graph. Where its shape could not be worked out, its dump tells."""
        tensor, dump = self.graphs[0].tensors[index], self._given.get(index)
        if dump is None:
            self._steps[-1][index] = flat = self._like(tensor, shape)
            return flat
        reading = dump.reading(tensor, shape)
        own = reading.content.shape if isinstance(reading.content, np.ndarray) else shape
        self._steps[-1][index] = flat = self._like(tensor, own)
        self._keep(flat, reading)
        if shape not in (None, own):
            self._misshapen[flat] = shape
        return flat

    def _keep(self, flat: int, reading: Reading) -> None:
        if isinstance(reading.content, Gap):
            self._gaps[flat] = reading.content
        elif isinstance(reading.content, Checksum):
            self._checksums[flat] = reading.content
        else:
            self.dumps[flat] = reading.content
        if reading.surplus is not None:
            self._surplus[flat] = reading.surplus

    def _like(self, tensor: Tensor, shape: Shape | None) -> int:
        flat = self._add(_shaped(tensor, shape))
        if shape is None and tensor.may_change_shape:
            self._guessed.add(flat)
        return flat

    def _shape(self, flat: int) -> Shape | None:
        return None if flat in self._guessed else self._tensors[flat].shape

    def _add(self, tensor: Tensor) -> int:
        self._tensors.append(replace(tensor, is_variable=False) if tensor.is_variable else tensor)
        return len(self._tensors) - 1

    def _copy(self, source: int, target: int) -> int:
        """What hands a value on is judged as a RESHAPE that keeps the shape."""
        tensor = self._tensors[target]
        sizes = np.array(tensor.shape, np.int32)
        shape = self._add(Tensor(sizes.shape, sizes.dtype, data=sizes))
        self._emit(Op("RESHAPE", (source, shape), (target,)))
        self._recipes[target] = _Recipe(
            [Plan(tensor.shape, tensor.dtype, np.copy)], [source], [target]
        )
        return target

    def _emit(self, op: Op) -> None:
        self._ops.append(op)
        site = self.sites[-1]
        inside = Place(site.number, site.position) if len(self.sites) > 1 else None
        self._origins.append(self._origin._replace(inside=inside))


def _shaped(tensor: Tensor, shape: Shape | None) -> Tensor:
    shape = tensor.shape if shape is None else tuple(map(int, shape))
    return replace(tensor, shape=shape, data=None, shape_signature=())
