"""Makes one program from another."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from refutil.numerics.program import Node, Program, Region, Value


def inlined(region: Region) -> Region:
    """The same function with every call, at any depth, replaced by its body."""
    nodes: list[Node] = []

    def expand(body: Region, operands: Iterable[Value]) -> list[Value]:
        names = dict(zip(body.parameters, operands, strict=True))
        for node in body.nodes:
            given = [names.get(each, each) for each in node.operands]
            if node.primitive == "call":
                results = expand(node.regions[0], given)
            else:
                # One body may serve several calls, so each use gets values of its own.
                results = list(node.results if body is region else map(replace, node.results))
                regions = list(map(inlined, node.regions))
                nodes.append(replace(node, operands=given, results=results, regions=regions))
            names.update(zip(node.results, results, strict=True))
        return [names.get(each, each) for each in body.results]

    return Region(region.parameters, nodes, expand(region, region.parameters))


def rewritten(region: Region, rewrite: Callable[[Node], Iterable[Node]]) -> Region:
    """Puts the nodes that `rewrite` gives in place of each node, at any depth."""
    nodes = [
        new
        for node in region.nodes
        for new in rewrite(replace(node, regions=[rewritten(r, rewrite) for r in node.regions]))
    ]
    return Region(region.parameters, nodes, region.results)


def pruned(region: Region) -> Region:
    """Without the nodes that no result needs."""
    needed, nodes = set(region.results), []
    for node in reversed(region.nodes):
        if not needed.isdisjoint(node.results):
            needed.update(node.operands)
            nodes.append(node)
    return Region(region.parameters, nodes[::-1], region.results)


def with_results(program: Program, positions: Iterable[int]) -> Program:
    """The program that gives only those of its results."""
    results = [program.body.results[each] for each in positions]
    return replace(program, body=pruned(replace(program.body, results=results)))
