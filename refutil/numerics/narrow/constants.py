"""The numbers in a program's source: as they were written, and what changing one does."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.dataflow import is_narrow, is_wide_float, steering_loops
from refutil.numerics.error_model import looks_rounded, unit_roundoff
from refutil.numerics.interpreter import true_values
from refutil.numerics.narrow.widening import FLOAT32
from refutil.numerics.primitives import ELEMENTWISE
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.rewriting import rewritten

_ARITHMETIC = {"add", "add_mask", "div", "mul", "pow", "sub"}
_THRESHOLDS = {"ge", "gt", "le", "lt"}


def _number(value: Value) -> float | None:
    """Of a constant with one element."""
    if value.data is None or value.data.size != 1 or not is_wide_float(value.dtype):
        return None
    return float(value.data.item())


def _numbers(node: Node) -> Iterator[tuple[int, Value, float]]:
    for position, value in enumerate(node.operands):
        if (number := _number(value)) is not None and np.isfinite(number):
            yield position, value, number


def _with_operand(node: Node, position: int, value: Value) -> Node:
    return replace(
        node, operands=[*node.operands[:position], value, *node.operands[position + 1 :]]
    )


def _literal(like: Value, number: float, dtype: DType) -> Value:
    return Value(like.shape, dtype, np.full(like.shape, number, np.float64), is_literal=True)


def has_narrow_numbers(region: Region) -> bool:
    return any(is_narrow(value.dtype) for node in region.walk() for _, value, _ in _numbers(node))


def as_written(region: Region, wide: Region) -> Region:
    """Restores 16-bit numbers from `wide`, the same source traced in float32: 0.999 became 1."""
    written: dict[tuple[str, str, int], deque[float]] = defaultdict(deque)
    for node in wide.walk():
        for position, value, number in _numbers(node):
            if not is_narrow(value.dtype):
                written[node.source, node.primitive, position].append(number)

    def rewrite(node: Node) -> Iterator[Node]:
        for position, value, held in _numbers(node):
            waiting = written[node.source, node.primitive, position]
            fits = (each for each in waiting if float(dtypes.round_to(each, value.dtype)) == held)
            if not is_narrow(value.dtype) or (number := next(fits, None)) is None:
                continue
            waiting.remove(number)
            source, cast = _literal(value, number, FLOAT32), Value(value.shape, value.dtype)
            if node.primitive in _ARITHMETIC:
                yield Node("convert_element_type", [source], [cast], {}, (), node.source)
            elif node.primitive in _THRESHOLDS and number != held:
                yield Node("either", [source, value], [cast], {}, (), node.source)
            else:
                continue
            node = _with_operand(node, position, cast)
        yield node

    return rewritten(region, rewrite)


@dataclass(frozen=True)
class Constant:
    """One number in some of its uses, each of which is a node's origin and an operand's position.

    A kernel may hold it changed by a fraction within `slack`.
    """

    number: float
    source: str
    uses: frozenset[tuple[int, int]]
    slack: tuple[float, float] = (0.0, 0.0)

    def times(self, program: Program, factor: float) -> Program:
        return self._changed(program, lambda dtype: self.number * factor)

    def set_to(self, program: Program, number: float) -> Program:
        """As if the source had that number, which float32 holds only roughly."""
        return self._changed(
            program, lambda dtype: float(np.float32(number)) if dtype == FLOAT32 else number
        )

    def _changed(self, program: Program, number_in: Callable[[DType], float]) -> Program:
        def rewrite(node: Node) -> list[Node]:
            for position, value, _ in _numbers(node):
                if (id(node.origin), position) in self.uses and value.is_literal:
                    number = number_in(value.dtype)
                    number = number if node.attributes.get("divisor") is None else 1 / number
                    node = _with_operand(node, position, _literal(value, number, value.dtype))
            return [node]

        return Program(rewritten(program.body, rewrite), program.arguments)


def constants_of(region: Region, most: int) -> tuple[list[Constant], list[Constant]]:
    """Each number in all its uses. Then each use alone, unless there are more than `most`.

    Those that steer a loop are left out, as another value might keep it from ending.
    """
    alone: dict[tuple[int, int], Constant] = {}
    steering = steering_loops(region)
    for node in region.walk():
        for position, value, number in _numbers(node):
            if number and value.is_literal and value not in steering:
                use, slack = (id(node.origin), position), node.attributes.get("slack", {})
                number = node.attributes.get("divisor") or number
                alone[use] = Constant(
                    number, node.source, frozenset([use]), slack.get(position, (0, 0))
                )
    groups = defaultdict(list)
    for each in alone.values():
        groups[each.number].append(each)
    tied = [
        replace(
            group[0],
            uses=frozenset().union(*(each.uses for each in group)),
            slack=(min(each.slack[0] for each in group), max(each.slack[1] for each in group)),
        )
        for group in groups.values()
    ]
    return tied, list(alone.values()) if len(alone) <= most else tied


def with_slack(program: Program) -> Program:
    """Works out the scalars that depend on no array, and takes their rounding out of the noise.

    One number has one rounding error, which is known. So each node gets a `slack` for it instead.
    """
    pairs = zip(program.body.parameters, program.arguments, strict=True)
    known = {
        each: Value.constant(x, each.dtype) for each, x in pairs if x.size == 1 and _folds(each)
    }
    slacks: dict[Value, tuple[DType, bool]] = {}  # its format, and whether it is known unrounded
    return Program(_with_slack(program.body, known, slacks), program.arguments)


def _folds(value: Value) -> bool:
    return is_wide_float(value.dtype) or dtypes.is_integer(value.dtype)


def _with_slack(
    region: Region, known: dict[Value, Value], formats: dict[Value, tuple[DType, bool]]
) -> Region:
    nodes = []
    for node in region.nodes:
        operands = [known.get(each, each) for each in node.operands]
        node = replace(node, operands=operands)
        if _is_constant(node):
            (result,), alone = node.results, Region([], [node], node.results)
            number = true_values(Program(alone, []))[0]
            dtype = FLOAT32 if is_narrow(result.dtype) else result.dtype
            known[result] = folded = Value(result.shape, dtype, number, is_literal=True)
            if is_narrow(format := node.attributes.get("format", result.dtype)):
                formats[folded] = format, not any(is_narrow(each.dtype) for each in operands)
            elif node.primitive == "convert_element_type" and operands[0] in formats:
                formats[folded] = formats[operands[0]]
            continue
        bodies = [_with_slack(each, known, formats) for each in node.regions]
        nodes.append(_slackened(replace(node, regions=bodies), formats))
    return Region(region.parameters, nodes, [known.get(each, each) for each in region.results])


def _is_constant(node: Node) -> bool:
    is_scalar = all(each.data is not None and each.data.size == 1 for each in node.operands)
    return is_scalar and node.primitive in ELEMENTWISE and all(map(_folds, node.results))


def _slackened(node: Node, formats: dict[Value, tuple[DType, bool]]) -> Node:
    slack = {}
    for position, value, number in _numbers(node):
        format, is_unrounded = formats.get(value, (value.dtype, False))
        if not (number and is_narrow(format) and value.is_literal):
            continue
        is_divisor = (node.primitive, position) == ("div", 1)
        slack[position] = _slack(number, format, is_unrounded, is_divisor)
        if is_divisor:  # or else the noise of a rounded reciprocal would come back
            node = replace(node, primitive="mul", attributes={"divisor": number})
        if node.primitive in ELEMENTWISE:
            node = _with_operand(
                node, position, _literal(value, 1 / number if is_divisor else number, FLOAT32)
            )
    return replace(node, attributes={**node.attributes, "slack": slack}) if slack else node


def _slack(
    number: float, format: DType, is_unrounded: bool, is_divisor: bool
) -> tuple[float, float]:
    def rounded(x: float) -> np.float64:
        return np.float64(dtypes.round_to(x, format))

    with np.errstate(all="ignore"):
        held = [rounded(number)]
        if is_divisor:
            held += [1 / rounded(1 / number), 1 / rounded(1 / held[0])]
    changes = [0.0, *(float(each / number - 1) for each in held if np.isfinite(each))]
    if not is_unrounded and looks_rounded(number):
        changes += [-unit_roundoff(format), unit_roundoff(format)]
    return min(changes), max(changes)
