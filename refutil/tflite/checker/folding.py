"""From the verdicts on a flat graph's tensors to one verdict for each op of the model."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Set
from dataclasses import replace
from functools import reduce

from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.checker.verdicts import VERDICTS, OpResult, Place, across_outputs, combined
from refutil.tflite.graph import Graph
from refutil.tflite.profiles import PROFILES

_UNSEEN_STATE = "no dump shows the state that it leaves: check a further time step"


def unchecked(model: Graph, position: int, reason: str) -> OpResult:
    op = model.ops[position]
    return OpResult(position, op.name, next(iter(op.outputs), None), "unchecked", reason=reason)


def folded(
    graph: Unrolled, by_tensor: Mapping[int, OpResult], reasons: Mapping[int, str]
) -> list[OpResult]:
    """An op must be right at every time step, and each of its results proved at one of them.

    `reasons` says why some flat ops cannot be computed.
    """
    found: dict[int, dict[Hashable, list[OpResult]]] = defaultdict(lambda: defaultdict(list))
    model = graph.model
    inside = {at: {Place(number) for number in ran} for at, ran in graph.visited.items()}
    for position, (op, origin) in enumerate(zip(graph.ops, graph.origins, strict=True)):
        results: list[tuple[Hashable, OpResult | None]] = []
        if position in graph.obstacles:
            results.append((None, unchecked(model, origin.position, reasons[position])))
        for index in () if results else op.outputs:
            result = by_tensor.get(index)
            if origin.inside:
                if origin.is_setup or (result and result.passed and not result.doubt):
                    inside[origin.position].add(origin.inside)
                if result and index in graph.state:
                    results.append((None, result.doubting("")))  # `coverage` weighs the evidence
            elif index in graph.state:
                results.append((graph.state[index], result))
            elif index in graph.numbers:
                absent = _absent(graph, position, index, reasons)
                results.append((graph.numbers[index], result or absent))
        for at in origin.position, *origin.handles:
            for role, result in results:
                found[at][origin.position, role] += [_of_op(model, at, result)] if result else []
    verdicts = [_verdict(model, at, found[at]) for at in range(len(model.ops))]
    for at, places in inside.items():
        verdicts[at] = replace(verdicts[at], proved_inside=frozenset(places))
    judged = {graph.origins[graph.writers[index]].position for index in by_tensor}
    _with_unseen_weights(model, verdicts, judged | set(graph.positions(reasons)))
    return verdicts


def _with_unseen_weights(model: Graph, verdicts: list[OpResult], known: Set[int]) -> None:
    """An op on constants is part of the weights, and fares as the ops that take them do."""
    for position in filter(model.makes_weights, reversed(range(len(model.ops)))):
        if position in known or not (readers := model.readers(position)):
            continue
        worst = max((verdicts[at] for at in readers), key=lambda x: VERDICTS.index(x.verdict))
        result = unchecked(model, position, f"it only makes constants for op {worst.index}")
        if worst.passed:  # such as a loop that never uses them
            result = replace(result, verdict=worst.verdict, profiles=worst.profiles)
        verdicts[position] = result


def _absent(graph: Unrolled, position: int, index: int, reasons: Mapping[int, str]) -> OpResult:
    origin = graph.origins[position]
    undumped = f"no dump of tensor {graph.numbers[index]} or of any that depends on it"
    when = f"time step {origin.step}: " * (len(graph.steps) > 1)
    return unchecked(graph.model, origin.position, when + reasons.get(position, undumped))


def _of_op(model: Graph, position: int, result: OpResult) -> OpResult:
    return replace(result, index=position, op=model.ops[position].name)


def _verdict(model: Graph, position: int, by_role: Mapping[Hashable, list[OpResult]]) -> OpResult:
    unseen = replace(unchecked(model, position, ""), verdict="exact", profiles=tuple(PROFILES))
    unseen = unseen.doubting(_UNSEEN_STATE)
    results = [reduce(combined, each) if each else unseen for each in by_role.values()]
    if not results:
        return unchecked(model, position, "no dump depends on it")
    return reduce(across_outputs, sorted(results, key=lambda each: each is unseen))
