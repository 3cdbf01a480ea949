"""Cuts a graph at its dumps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from refutil.quant import Rule
from refutil.tflite.checker.call import Call
from refutil.tflite.graph import Graph
from refutil.tflite.profiles import DEFAULT_PROFILE
from refutil.tflite.steps import Values, blaming, needed_to_prepare

Choice: TypeAlias = tuple[Rule | None, ...]
"""A rule for each op of a stretch; None for an op that has no rounding to choose."""

Outcome: TypeAlias = Callable[[int, Call], NDArray[Any]]
"""What the op at some place in a stretch hands on."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """The op that writes a dumped tensor, last, after those that lead to it from other dumps.

    `profile` decides what a choice of rules does not. If `fused`, the tensors in between cannot be
    dumped, since a backend may never form them.
    """

    graph: Graph
    positions: tuple[int, ...]
    dumps: Values
    profile: str = DEFAULT_PROFILE
    fused: bool = False

    @property
    def tensor(self) -> int:
        return self.graph.ops[self.positions[-1]].outputs[0]

    @property
    def actual(self) -> NDArray[Any]:
        return self.dumps[self.tensor]

    @property
    def undumped(self) -> list[int]:
        return [self.graph.ops[position].outputs[0] for position in self.positions[:-1]]

    def run(self, choice: Choice | str, outcome: Outcome | None = None) -> list[Call]:
        """Each op's call, under a choice of rules or a profile."""
        values = {
            index: self.dumps[index]
            for position in self.positions
            for index in self.graph.ops[position].inputs
            if index is not None and index in self.dumps
        }
        calls = []
        for place, position in enumerate(self.positions):
            if isinstance(choice, str):
                call = Call.at(self.graph, position, values, profile=choice)
            else:
                call = Call.at(
                    self.graph, position, values, profile=self.profile, rule=choice[place]
                )
            with blaming(self.graph, position):
                values[call.op.outputs[0]] = outcome(place, call) if outcome else call.result
            calls.append(call)
        return calls


def carried(calls: Sequence[Call], place: int, wrong: NDArray[Any]) -> NDArray[Any] | None:
    """A stretch's result, when the op at `place` gives `wrong`; None if a later op refuses that."""
    changed: dict[int | None, NDArray[Any]] = {calls[place].op.outputs[0]: wrong}
    for call in calls[place + 1 :]:
        if operands := {s: changed[i] for s, i in enumerate(call.op.inputs) if i in changed}:
            try:
                changed[call.op.outputs[0]] = call.result_for(operands)
            except ValueError:
                return None
    return changed[calls[-1].op.outputs[0]]


def cut(graph: Graph, dumps: Values) -> tuple[list[Stretch], dict[int, str]]:
    """The stretches, and for each op that is in none of them, why. `dumps` has no constants."""
    writers = _writers(graph)
    known = {index for index, tensor in enumerate(graph.tensors) if tensor.data is not None}
    known = known - set(graph.inputs) | set(dumps)
    obstacles: dict[int, str] = {}  # why a tensor cannot be worked out
    stretches, reasons = [], {}
    for position, op in enumerate(graph.ops):
        missing = [index for index in op.inputs if index is not None and index not in known]
        if unsupported := _why_unsupported(graph, position):
            reasons[position] = f"unsupported: {unsupported}"
            for index in op.outputs:
                obstacles[index] = f"no dump of tensor {index}, from unsupported op {position}"
        elif missing:
            reasons[position] = obstacles.get(missing[0], f"no dump of input tensor {missing[0]}")
            obstacles[op.outputs[0]] = reasons[position]
        elif op.outputs[0] in dumps:
            stretches.append(Stretch(graph, _leading_to(graph, position, writers, dumps), dumps))
        else:
            reasons[position] = f"no dump of tensor {op.outputs[0]} or of any that depends on it"
            known.add(op.outputs[0])
    covered = {position for stretch in stretches for position in stretch.positions}
    return stretches, {place: why for place, why in reasons.items() if place not in covered}


def _writers(graph: Graph) -> dict[int, int]:
    """Were a tensor written twice, or read too soon, its dump would not be what an op read."""
    writers: dict[int, int] = {}
    taken = set(graph.inputs)
    for position, op in enumerate(graph.ops):
        taken.update(index for index in op.inputs if index is not None)
        for index in op.outputs:
            if index in taken or graph.tensors[index].data is not None:
                raise ValueError(
                    f"op {position} ({op.name}): it writes tensor {index}, which is in use already"
                )
            writers[index] = position
            taken.add(index)
    return writers


def _why_unsupported(graph: Graph, position: int) -> str:
    try:
        needed_to_prepare(graph, position)
    except ValueError as error:
        return str(error.__cause__)
    return ""


def leading_to(graph: Graph, tensor: int, dumps: Values) -> tuple[int, ...]:
    """The op that writes `tensor`, and those before it back to other dumps."""
    writers = _writers(graph)
    return _leading_to(graph, writers[tensor], writers, dumps)


def _leading_to(graph: Graph, last: int, writers: dict[int, int], dumps: Values) -> tuple[int, ...]:
    found, waiting = {last}, [last]
    while waiting:
        for index in graph.ops[waiting.pop()].inputs:
            if index in writers and index not in dumps and writers[index] not in found:
                found.add(writers[index])
                waiting.append(writers[index])
    return tuple(sorted(found))
