"""Finds the first primitive that a backend gets wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from literal import compare, dtypes
from refutil.numerics.ensemble import Array, Runs
from refutil.numerics.error_model import ErrorModel, outgrown
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.tolerance import bounded_results

RunAlone: TypeAlias = Callable[[Node, list[Array]], list[Array]]
"""Runs one node on the backend under test."""


@dataclass(frozen=True)
class Fault:
    """A primitive that goes wrong by itself."""

    primitive: str
    source: str
    reason: str


class _Found(Exception):
    pass


def first_fault(
    program: Program, model: ErrorModel, run_alone: RunAlone, name: Callable[[Node], str]
) -> Fault | None:
    """Runs each node alone on its true operands, until one is wrong. `name` is the user's word."""
    visits: Counter[Node] = Counter()
    suspects = set(_suspects(program.body))

    def observe(node: Node, operands: Sequence[Runs], results: Sequence[Runs]) -> None:
        if node not in suspects or not results:
            return
        visits[node] += 1
        reason = _out_of_range(node, results)
        if reason is None and visits[node].bit_count() == 1:  # trips 1, 2, 4, 8...
            reason = _wrong_alone(node, operands, model, run_alone)
        if reason is not None:
            raise _Found(Fault(name(node), node.source, reason))

    try:
        true_values(program, observe)
    except _Found as found:
        fault: Fault = found.args[0]
        return fault
    return None


def _suspects(region: Region) -> Iterator[Node]:
    """The nodes to run alone. A reduction, a composite or an opaque call runs whole."""
    for node in region.nodes:
        is_control = node.primitive in ("call", "cond", "scan", "while")
        if is_control and not node.attributes.get("is_opaque"):
            yield from (inner for body in node.regions for inner in _suspects(body))
        else:
            yield node


def _out_of_range(node: Node, results: Sequence[Runs]) -> str | None:
    for value, runs in zip(node.results, results, strict=True):
        if (lost := outgrown(runs[0], value.dtype)).size:
            return f"its result reaches {lost.max():.3g}, too large for {value.dtype}"
    return None


def _wrong_alone(
    node: Node, operands: Sequence[Runs], model: ErrorModel, run_alone: RunAlone
) -> str | None:
    pairs = zip(operands, node.operands, strict=True)
    arrays = [dtypes.round_to(runs[0], value.dtype) for runs, value in pairs]
    parameters = [Value(each.shape, each.dtype) for each in arrays]
    alone = Region(parameters, [replace(node, operands=parameters)], node.results)
    comparison = compare(bounded_results(Program(alone, arrays), model), run_alone(node, arrays))
    return f"run alone, {comparison.reason}" if comparison.verdict == "mismatch" else None
