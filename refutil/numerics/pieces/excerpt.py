"""A smaller program whose results stand for those of a large one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from refutil.numerics.ensemble import Array
from refutil.numerics.pieces.axes import on_parts, operand_axes
from refutil.numerics.pieces.parts import Cut, Part, flattened, operand_parts
from refutil.numerics.program import Node, Program, Region, Value

_Selection: TypeAlias = frozenset[tuple[int, int]]
"""The axes of a value that are thinned out, each with the number of indices that it keeps."""

_SAME_COST = 1.1  # within this factor, the longer axis is thinned out, to keep every one varied


class Excerpt(NamedTuple):
    """Each result of `program`, flattened, is the original's at those flat `positions`."""

    program: Program
    positions: list[Array]


def excerpt(program: Program, size: int) -> Excerpt:
    """About `size` elements of each result, or all of a smaller one. The choice is seeded.

    It is a grid: some indices along each axis. Only what those elements depend on is computed.
    """
    shapes = [each.shape for each in program.body.results]
    if all(prod(shape) <= size for shape in shapes):
        return Excerpt(program, [np.arange(prod(shape)) for shape in shapes])
    body = flattened(program.body)
    selections = [_selection(body, each, size) for each in body.results]
    positions = list(map(_positions, shapes, selections))
    return Excerpt(_selected(body, program.arguments, selections), positions)


@cache
def _indices(extent: int, count: int) -> Array:
    """One from each of `count` equal stretches, so that no stride or region is left out."""
    edges = np.arange(count + 1) * extent // count
    return np.random.default_rng(extent).integers(edges[:-1], edges[1:])


def _positions(shape: Sequence[int], selection: _Selection) -> Array:
    kept, flat = dict(selection), np.zeros((), np.intp)
    for axis, extent in enumerate(shape):
        line = _indices(extent, kept[axis]) if axis in kept else np.arange(extent)
        flat = np.add.outer(flat * extent, line)
    return flat.ravel()


def _selection(body: Region, result: Value, size: int) -> _Selection:
    """Halves the axis that saves the most work, until the result is small enough."""
    counts = list(result.shape)
    work = _work(body, result) if prod(counts) > size else {}

    def cost(halved: int) -> float:
        shares = [a / b for a, b in zip(counts, result.shape, strict=True)]
        shares[halved] /= 2
        return sum(amount * prod(shares[a] for a in axes) for axes, amount in work.items())

    while prod(counts) > max(size, 1):
        costs = {axis: cost(axis) for axis, count in enumerate(counts) if count > 1}
        cheap = [axis for axis in costs if costs[axis] <= _SAME_COST * min(costs.values())]
        axis = max(cheap, key=counts.__getitem__)
        counts[axis] = max(counts[axis] // 2, size * counts[axis] // prod(counts))
    return frozenset((a, count) for a, count in enumerate(counts) if count < result.shape[a])


def _work(body: Region, result: Value) -> dict[tuple[int, ...], int]:
    """How many elements are computed for a result, by the axes of it that they shrink with."""
    wanted: dict[Value, set[Cut]] = defaultdict(set, {result: {tuple(range(len(result.shape)))}})
    work: dict[tuple[int, ...], int] = defaultdict(int)
    for node in reversed(body.nodes):
        for asked in {cut for each in node.results for cut in wanted[each]}:
            cut = tuple(a if _may_cut(node, a) else None for a in asked)
            work[tuple(i for i, a in enumerate(cut) if a is not None)] += sum(
                prod(each.shape) for each in node.results
            )
            for value, its_cut in operand_parts(node, cut) or ():
                wanted[value].add(its_cut)
    return work


def _may_cut(node: Node, axis: int | None) -> bool:
    return axis is not None and operand_axes(node, axis) is not None


def _operand_selections(node: Node, selection: _Selection) -> list[tuple[Value, _Selection]]:
    axes, counts = tuple(a for a, _ in selection), [count for _, count in selection]
    return [
        (value, frozenset((a, n) for a, n in zip(cut, counts, strict=True) if a is not None))
        for value, cut in operand_parts(node, axes) or ()
    ]


def _selected(body: Region, arguments: Sequence[Array], results: Sequence[_Selection]) -> Program:
    wanted: dict[Value, set[_Selection]] = defaultdict(set)
    for value, selection in zip(body.results, results, strict=True):
        wanted[value].add(selection)
    computed: dict[Node, list[_Selection]] = {}
    for node in reversed(body.nodes):
        asked = {each for value in node.results for each in wanted[value]}
        asked = {frozenset(pair for pair in each if _may_cut(node, pair[0])) for each in asked}
        # What lies within another selection is taken from that.
        computed[node] = sorted((x for x in asked if not any(y < x for y in asked)), key=sorted)
        for selection in computed[node]:
            for value, its_selection in _operand_selections(node, selection):
                wanted[value].add(its_selection)

    given = dict(zip(body.parameters, arguments, strict=True))
    parameters: dict[Value, Array] = {}
    nodes: list[Node] = []
    made: dict[Value, dict[_Selection, Value]] = defaultdict(dict)

    def part(value: Value, selection: _Selection) -> Value:
        if selection in made[value]:
            return made[value][selection]
        if value in given:
            found = _thinned(value, selection)
            parameters[found] = _taken(given[value], selection)
        elif value.data is not None:
            found = _thinned(value, selection)
            found = replace(found, data=_taken(value.data, selection)) if selection else found
        else:
            nearest = max((each for each in made[value] if each < selection), key=len)
            found = made[value][nearest]
            for axis, count in sorted(selection - nearest):
                nodes.append(_take(found, axis, count))
                found = nodes[-1].results[0]
        return made[value].setdefault(selection, found)

    for node in body.nodes:
        for selection in computed[node]:
            operands = [part(*pair) for pair in _operand_selections(node, selection)]
            values = [_thinned(each, selection) for each in node.results]
            nodes.append(
                on_parts(node, operands, values) if selection else replace(node, operands=operands)
            )
            for whole, value in zip(node.results, values, strict=True):
                made[whole][selection] = value
    values = list(map(part, body.results, results))
    return Program(Region(list(parameters), nodes, values), list(parameters.values()))


def _thinned(value: Value, selection: _Selection) -> Value:
    axes, counts = tuple(a for a, _ in selection), [count for _, count in selection]
    return replace(value, shape=Part(value, axes).shape(counts)) if selection else value


def _taken(array: Array, selection: _Selection) -> Array:
    for axis, count in sorted(selection):
        array = array.take(_indices(array.shape[axis], count), axis)
    return array


def _take(value: Value, axis: int, count: int) -> Node:
    function = partial(np.take, indices=_indices(value.shape[axis], count), axis=axis)
    result = _thinned(value, frozenset([(axis, count)]))
    return Node("exact", [value], [result], {"function": function, "along": axis})
