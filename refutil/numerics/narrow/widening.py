"""Rewrites a program as a kernel might work: in float32, where the reference declares 16 bits."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from refutil.numerics.dataflow import MOVES, PRODUCTS, Dataflow, is_cast, is_narrow, passes_on
from refutil.numerics.primitives import special
from refutil.numerics.program import Node, Region, Value
from refutil.numerics.rewriting import pruned, rewritten

FLOAT32 = np.dtype(np.float32)

# XLA's cumulative sums are left narrow: on a ramp they have a bias and hardly any scatter.
_ARITHMETIC = """add add_mask convert_element_type cumlogsumexp cumprod div fma fmuladd
    integer_pow mul one_minus_square polynomial reduce_prod reduce_sum reduce_window_sum scatter-add
    square sub"""
_ROUNDING = {*_ARITHMETIC.split(), *PRODUCTS, *special.PRIMITIVES}


def widened(region: Region) -> Region:
    """Leaves only the roundings of arrays with so few values that no scatter would show them."""

    def rewrite(node: Node) -> Iterator[Node]:
        if node.primitive == "narrowed":
            yield replace(node, attributes={**node.attributes, "if_few": True})
        elif node.primitive in _ROUNDING and is_narrow(node.results[0].dtype):
            yield from _in_float32(node, "narrowed", format=node.results[0].dtype, if_few=True)
        else:
            yield node

    return rewritten(region, rewrite)


def _in_float32(node: Node, then: str, **attributes: object) -> Iterator[Node]:
    wide = Value(node.results[0].shape, FLOAT32)
    yield replace(node, results=[wide])
    yield Node(then, [wide], node.results, attributes, (), node.source)


def without_narrow_exp2(region: Region) -> Region:
    """JAX computes exp(x ln 2), and so rounds a constant that the program does not show."""

    def rewrite(node: Node) -> Iterator[Node]:
        if node.primitive != "exp2" or not is_narrow(dtype := node.results[0].dtype):
            yield node
            return
        exact, held = Value((), FLOAT32, np.array(np.log(2)), is_literal=True), Value((), dtype)
        exponent = Value(node.results[0].shape, dtype)
        yield Node("convert_element_type", [exact], [held], {}, (), node.source)
        yield Node("mul", [*node.operands, held], [exponent], {}, (), node.source)
        yield replace(node, primitive="exp", operands=[exponent])

    return rewritten(region, rewrite)


def with_masks(region: Region) -> Region:
    """Marks each addition before a softmax, as it may be that of a mask."""
    flow = Dataflow(region)

    def marked(node: Node) -> Node:
        node = replace(node, regions=list(map(with_masks, node.regions)))
        if passes_on(node, ["add"]):
            uses = flow.uses(node.results[0], MOVES | {"add", "div", "mul"})
            if any(each.primitive == "reduce_max" for each in uses):
                return replace(node, primitive="add_mask")
        return node

    return Region(region.parameters, list(map(marked, region.nodes)), region.results)


def with_wide_masks(region: Region) -> Region | None:
    """The same with its 16-bit masks added in float32, which absorbs less. None if it has none."""

    def is_narrow_mask(node: Node) -> bool:
        return node.primitive == "add_mask" and is_narrow(node.results[0].dtype)

    if not any(map(is_narrow_mask, region.walk())):
        return None
    return rewritten(region, lambda n: _in_float32(n, "copy") if is_narrow_mask(n) else [n])


def unrounded(region: Region) -> tuple[Region, list[bool]]:
    """Leaves out the casts that end a result, and says which results had one.

    A product that is a result ends in one too, as its sums are float32 whatever its type.
    """

    def with_cast(node: Node) -> Iterable[Node]:
        is_last = node.primitive in PRODUCTS and node.results[0] in region.results
        if is_last and is_narrow(node.results[0].dtype) and not node.attributes.get("algorithm"):
            return _in_float32(node, "convert_element_type")
        return [node]

    region = rewritten(region, with_cast)
    makers, nodes, results = Dataflow(region).makers, list(region.nodes), list(region.results)
    for position, value in enumerate(results):
        if value in makers and is_cast(makers[value]):  # other nodes still get it rounded
            results[position] = Value(value.shape, value.dtype)
            nodes.append(replace(makers[value], results=[results[position]]))
    flow = Dataflow(region := pruned(Region(region.parameters, nodes, results)))
    origins = [set(flow.origins(each)) for each in results]
    last = {
        value
        for value in set().union(*origins)
        if value in flow.makers and is_cast(flow.makers[value]) and not any(flow.uses(value))
        if all(
            r.dtype == value.dtype
            for r, some in zip(results, origins, strict=True)
            if value in some
        )
    }
    nodes = [
        replace(node, primitive="stored") if last.intersection(node.results) else node
        for node in region.nodes
    ]
    return replace(region, nodes=nodes), [not last.isdisjoint(each) for each in origins]
