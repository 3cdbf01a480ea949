"""Cuts a graph at its dumps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from refutil.errors import NotApplicableError
from refutil.quant import Rule
from refutil.tflite.checker.verdicts import OpResult, Verdict
from refutil.tflite.graph import Graph, Op
from refutil.tflite.invocation import Invocation
from refutil.tflite.preparation import Values, blaming, supported_kernel

Mix: TypeAlias = tuple[Rule | None, ...]
"""A rule for each op of a segment; None for an op that has no rounding to choose."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A dumped tensor, last in `tensors`, after those that lead to it from other dumps.

    `positions` has the op that writes each. If `fused`, the tensors in between cannot be dumped,
    since a backend may never form them.
    """

    graph: Graph
    tensors: tuple[int, ...]
    positions: tuple[int, ...]
    dumps: Values
    fused: bool = False

    @property
    def actual(self) -> NDArray[Any]:
        return self.dumps[self.tensors[-1]]

    def run(self, mix: Mix | str) -> list[Invocation]:
        """The invocation that gives each tensor, under a mix of rules or a profile."""
        ops = [self.graph.ops[position] for position in self.positions]
        values = {
            i: self.dumps[i] for op in ops for i in op.inputs if i is not None and i in self.dumps
        }
        calls = []
        for place, (position, tensor) in enumerate(zip(self.positions, self.tensors, strict=True)):
            how: dict[str, Any] = {"profile": mix} if isinstance(mix, str) else {"rule": mix[place]}
            part = ops[place].outputs.index(tensor)
            calls.append(Invocation.at(self.graph, position, values, part=part, **how))
            with blaming(self.graph, position):
                values[tensor] = calls[-1].result
        return calls

    def results(self, verdict: Verdict, **fields: Any) -> list[OpResult]:
        """One verdict for the op behind each tensor."""
        if len(together := tuple(dict.fromkeys(self.positions))) > 1:
            fields["together"] = together
        ops, dumped = self.graph.ops, self.tensors[-1]
        return [OpResult(at, ops[at].name, dumped, verdict, **fields) for at in self.positions]


def carried(calls: Sequence[Invocation], place: int, wrong: NDArray[Any]) -> NDArray[Any] | None:
    """A segment's result, when the op at `place` gives `wrong`; None if a later op refuses that."""
    changed: dict[int | None, NDArray[Any]] = {calls[place].tensor: wrong}
    for call in calls[place + 1 :]:
        if operands := {s: changed[i] for s, i in enumerate(call.op.inputs) if i in changed}:
            try:
                changed[call.tensor] = call.result_for(operands)
            except NotApplicableError:
                return None
    return changed[calls[-1].tensor]


def cut(graph: Graph, dumps: Values) -> tuple[list[Segment], dict[int, str]]:
    """The segments, and for each op with an output in none of them, why. No dump is a constant."""
    writers = _writers(graph)
    known = graph.constants.keys() - set(graph.inputs) | set(dumps)
    obstacles: dict[int, str] = {}  # why a tensor cannot be worked out
    segments, reasons = [], {}
    for position, op in enumerate(graph.ops):
        missing = [index for index in op.inputs if index is not None and index not in known]
        if unsupported := _why_unsupported(graph, op):
            reasons[position] = f"unsupported: {unsupported}"
            for index in op.outputs:
                obstacles[index] = f"no dump of tensor {index}, from unsupported op {position}"
        elif missing:
            reasons[position] = obstacles.get(missing[0], f"no dump of input tensor {missing[0]}")
            obstacles |= dict.fromkeys(op.outputs, reasons[position])
        else:
            segments += [leading_to(graph, i, dumps, writers) for i in op.outputs if i in dumps]
            known.update(op.outputs)
    covered = {tensor for segment in segments for tensor in segment.tensors}
    for index in sorted(writers.keys() - covered):
        reasons.setdefault(
            writers[index], f"no dump of tensor {index} or of any that depends on it"
        )
    return segments, reasons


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


def _why_unsupported(graph: Graph, op: Op) -> str:
    try:
        kernel = supported_kernel(graph, op)
    except NotApplicableError as error:
        return str(error)
    return "it keeps state" if any(map(kernel.is_variable, range(len(op.inputs)))) else ""


def leading_to(
    graph: Graph, tensor: int, dumps: Values, writers: dict[int, int] | None = None
) -> Segment:
    """The segment that ends in `tensor`."""
    writers = writers or _writers(graph)
    found, waiting = {tensor}, [tensor]
    while waiting:
        for index in graph.ops[writers[waiting.pop()]].inputs:
            if index in writers and index not in dumps and index not in found:
                found.add(index)
                waiting.append(index)
    tensors = tuple(sorted(found, key=lambda index: (writers[index], index)))
    return Segment(graph, tensors, tuple(writers[index] for index in tensors), dumps)
