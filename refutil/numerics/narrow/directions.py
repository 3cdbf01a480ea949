"""How a program's results move if one thing in it is slightly wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from literal import dtypes
from refutil.numerics.dataflow import MOVES, PRODUCTS, is_wide_float
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.narrow.constants import constants_of
from refutil.numerics.narrow.widening import FLOAT32
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.rewriting import rewritten

_NUDGE = 2.0**-10
_MOST_CONSTANTS, _MOST_ARGUMENTS = 16, 4
# These mean the same for floats as for the integers that quantization gives.
_TYPELESS = MOVES | PRODUCTS | {"add", "clamp", "max", "min", "mul", "reduce_sum", "sub"}
_INDEXING = {"dynamic_slice", "dynamic_update_slice", "gather", "scatter", "select_n"}


class Direction(NamedTuple):
    """`slopes` has each result's, for a relative change of 1. Changes within `slack` are right."""

    name: str
    slopes: list[Array]
    slack: tuple[float, float] = (0.0, 0.0)


def with_marked_arguments(program: Program) -> Program:
    """Each float argument gets a node of its own, by which an excerpt still knows it."""
    body, parameters = program.body, []
    marks: list[Node] = []
    for index, value in enumerate(body.parameters):
        if is_wide_float(value.dtype) and len(marks) < _MOST_ARGUMENTS and value.shape:
            given = Value(value.shape, value.dtype)
            marks.append(Node("copy", [given], [value], {"argument": index}))
            value = given
        parameters.append(value)
    return replace(program, body=Region(parameters, [*marks, *body.nodes], body.results))


def directions_of(program: Program, values: Sequence[Array]) -> list[Direction]:
    """Those with a slack come first. `values` are the program's own results, flattened."""

    def slopes(changed: Program, change: float) -> list[Array]:
        pairs = zip(true_values(changed), values, strict=True)
        return [
            (new.ravel() - old) / change if old.dtype.kind == "f" else old for new, old in pairs
        ]

    return [
        Direction(name, slopes(changed, change), slack)
        for name, changed, change, slack in _changes(program)
    ]


def _changes(program: Program) -> Iterator[tuple[str, Program, float, tuple[float, float]]]:
    none = (0.0, 0.0)
    tied, alone = constants_of(program.body, _MOST_CONSTANTS)
    constants = [*alone, *(replace(each, slack=none) for each in tied if each not in alone)]
    constants.sort(key=lambda each: not any(each.slack))
    for index, each in enumerate(constants):
        if index < _MOST_CONSTANTS or any(each.slack):
            name = f"the constant {each.number:.6g}"
            yield name, each.times(program, 1 + _NUDGE), _NUDGE, each.slack
    marks = (node.attributes.get("argument") for node in program.body.nodes)
    for index in sorted({each for each in marks if each is not None}):
        yield f"argument {index}", _nudged(program, index), _NUDGE, none
    # What quantization does to an element follows no slope, and looks like scatter.
    if any(map(_quantizes, program.body.nodes)):
        if (smooth := _unquantized(program.body)) is not None:
            yield "the error of quantization", replace(program, body=smooth), -1, none
        for each in [c for c in tied if c.number.is_integer() and abs(c.number) > 2][:4]:
            for change in 1 / each.number, -1 / each.number:
                yield (
                    f"the constant {each.number:.6g}",
                    each.times(program, 1 + change),
                    change,
                    none,
                )


def _nudged(program: Program, argument: int) -> Program:
    def rewrite(node: Node) -> list[Node]:
        if node.attributes.get("argument") != argument:
            return [node]
        factor = Value((), node.results[0].dtype, np.array(1 + _NUDGE))
        return [replace(node, primitive="mul", operands=[*node.operands, factor])]

    return replace(program, body=rewritten(program.body, rewrite))


def _quantizes(node: Node) -> bool:
    if node.primitive != "convert_element_type":
        return node.primitive == "round"
    source, target = node.operands[0].dtype, node.results[0].dtype
    return is_wide_float(source) and target.itemsize == 1 and not dtypes.is_bool(target)


def _unquantized(region: Region) -> Region | None:
    """The same without rounding to whole numbers or to 8 bits. None if that has no meaning."""
    floats: dict[Value, Value] = {}
    nodes = []
    for node in region.nodes:
        is_retyped = not floats.keys().isdisjoint(node.operands)
        if is_retyped and node.primitive not in _TYPELESS - _INDEXING:
            return None
        if is_retyped or _quantizes(node):
            narrow = (each for each in node.results if not is_wide_float(each.dtype))
            floats |= {each: Value(each.shape, FLOAT32) for each in narrow}
        operands, results = ([floats.get(v, v) for v in x] for x in (node.operands, node.results))
        primitive = "copy" if _quantizes(node) else node.primitive
        nodes.append(replace(node, primitive=primitive, operands=operands, results=results))
    return Region(region.parameters, nodes, [floats.get(each, each) for each in region.results])
