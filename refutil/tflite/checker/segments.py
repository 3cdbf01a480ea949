"""Cuts a graph at its dumps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from refutil.errors import NotApplicableError
from refutil.quant import Rule
from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.checker.verdicts import OpResult, Verdict
from refutil.tflite.invocation import Invocation
from refutil.tflite.preparation import Values, blaming

Mix: TypeAlias = tuple[Rule | None, ...]
"""A rule for each op of a segment; None for an op that has no rounding to choose."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A dumped tensor, last in `tensors`, after those that lead to it from other dumps.

    `positions` has the op that writes each. If `fused`, the tensors in between cannot be dumped,
    since a backend may never form them.
    """

    graph: Unrolled
    tensors: tuple[int, ...]
    positions: tuple[int, ...]
    dumps: Values
    fused: bool = False

    @property
    def actual(self) -> NDArray[Any]:
        return self.dumps[self.tensors[-1]]

    @property
    def operands(self) -> set[int]:
        """The tensors that its ops read."""
        return {i for at in self.positions for i in self.graph.ops[at].inputs if i is not None}

    def run(self, mix: Mix | str) -> list[Invocation]:
        """The invocation that gives each tensor, under a mix of rules or a profile."""
        ops = [self.graph.ops[position] for position in self.positions]
        values = {index: self.dumps[index] for index in self.operands if index in self.dumps}
        calls = []
        for place, (position, tensor) in enumerate(zip(self.positions, self.tensors, strict=True)):
            how: dict[str, Any] = {"profile": mix} if isinstance(mix, str) else {"rule": mix[place]}
            part = ops[place].outputs.index(tensor)
            call = Invocation.at(self.graph, position, values, part=part, **how)
            calls.append(call.following(self.dumps))
            with blaming(self.graph.model, self.graph.origins[position].position):
                values[tensor] = calls[-1].result
        return calls

    def results(self, verdict: Verdict, **fields: Any) -> list[OpResult]:
        """One verdict for the op behind each tensor."""
        graph = self.graph
        if len(together := graph.positions(self.positions)) > 1:
            fields["together"] = together
        if len(graph.steps) > 1:
            fields["step"] = graph.origins[self.positions[-1]].step
        ops, dumped = graph.model.ops, graph.numbers[self.tensors[-1]]
        positions = (graph.origins[each].position for each in self.positions)
        return [OpResult(at, ops[at].name, dumped, verdict, **fields) for at in positions]


def carried(calls: Sequence[Invocation], place: int, wrong: NDArray[Any]) -> NDArray[Any] | None:
    """A segment's result, when the op at `place` gives `wrong`; None if a later op refuses that."""
    return (
        with_changes(calls[place + 1 :], {calls[place].tensor: wrong})
        if calls[place + 1 :]
        else wrong
    )


def with_changes(calls: Sequence[Invocation], changes: Values) -> NDArray[Any] | None:
    """The last call's result, when some tensors have other values."""
    changed: dict[Any, NDArray[Any]] = dict(changes)
    for call in calls:
        if operands := {s: changed[i] for s, i in enumerate(call.op.inputs) if i in changed}:
            try:
                changed[call.tensor] = call.result_for(operands)
            except NotApplicableError:
                return None
    return changed.get(calls[-1].tensor, calls[-1].result)


def cut(graph: Unrolled, dumps: Values) -> tuple[list[Segment], dict[int, str]]:
    """The segments, and why some ops cannot be computed. No dump is a constant.

    A segment may end in a tensor that has a gap in place of its dump, but none goes through one.
    """
    known = (graph.constants.keys() | set(dumps)) - graph.gaps.keys()
    gaps = {index: gap.reason for index, gap in graph.gaps.items()}
    obstacles = {  # why a tensor cannot be worked out
        index: f"no dump of input tensor {graph.numbers[index]}" for index in graph.inputs
    }
    segments, reasons = [], dict(graph.obstacles)
    for position, op in enumerate(graph.ops):
        missing = [index for index in op.inputs if index is not None and index not in known]
        if position in reasons:
            source = f"from unsupported op {graph.origins[position].position}"
            for index in op.outputs:
                what = f"tensor {graph.numbers[index]}" if index in graph.numbers else "the state"
                obstacles[index] = f"no dump of {what}, {source}"
        elif missing:
            why = gaps.get(missing[0]) or obstacles.get(missing[0])
            reasons[position] = why or "it reads a tensor that no kernel takes"
            obstacles |= dict.fromkeys(op.outputs, reasons[position])
        else:
            ends = (index for index in op.outputs if index in dumps or index in gaps)
            segments += [leading_to(graph, index, dumps) for index in ends]
            known.update(index for index in op.outputs if index not in gaps)
    return segments, reasons


def leading_to(graph: Unrolled, tensor: int, dumps: Values) -> Segment:
    """The segment that ends in `tensor`."""
    writers = graph.writers
    found, waiting = {tensor}, [tensor]
    while waiting:
        for index in graph.ops[writers[waiting.pop()]].inputs:
            if index is None or index in dumps or index in found:
                continue
            if index in writers:
                found.add(index)
                waiting.append(index)
    tensors = tuple(sorted(found, key=lambda index: (writers[index], index)))
    return Segment(graph, tensors, tuple(writers[index] for index in tensors), dumps)
