"""What the runs of a control op must have proved of the subgraphs that it calls."""

from dataclasses import replace

from refutil.tflite import registry
from refutil.tflite.checker.stuck_layers import is_stuck
from refutil.tflite.checker.verdicts import OpResult, Place
from refutil.tflite.checker.wording import listed
from refutil.tflite.graph import Graph
from refutil.tflite.machine import callees, reachable


def unproved(model: Graph, result: OpResult) -> list[Place]:
    """The subgraphs that have not run, and the layers and writes of state that no dump shows."""
    places = []
    for number, graph in reachable(model, *callees(model.ops[result.index])):
        places.append(Place(number))
        places += [Place(number, at) for at in range(len(graph.ops)) if _matters(graph, at)]
    return [each for each in places if each not in result.proved_inside]


def with_coverage(model: Graph, result: OpResult, is_random: bool) -> OpResult:
    """A pass covers the inputs that the user chose, but random ones have to cover the model."""
    places = unproved(model, result) if result.passed else []
    idle = {each.number for each in places if each.position is None}
    if idle and is_random:
        return result.doubting(
            f"no random input ran {listed('subgraph', idle)}: give inputs that do"
        )
    for number, position in places:
        if position is not None and number not in idle:
            name = model.graphs[number].ops[position].name
            return result.doubting(
                f"a gross fault in op {position} ({name}) of subgraph {number} would pass too: "
                "use inputs that vary more, or further time steps"
            )
    if not idle:
        return result
    remark = f"{listed('subgraph', idle)} did not run"
    return replace(result, reason="; ".join(filter(None, [result.reason, remark])))


def _matters(graph: Graph, position: int) -> bool:
    op = graph.ops[position]
    if kernel := registry.by_opcode().get(op.name):
        is_layer = "filter" in kernel.operands and not graph.makes_weights(position)
        keeps_state = not set(op.inputs).isdisjoint(graph.variables)
        return keeps_state or (is_layer and not is_stuck(graph, position, kernel))
    control = registry.controls().get(op.name)
    return bool(control and control.writes_state)
