"""Finds the factorizations whose pivots or signs no result shows.

A solution or a determinant is the same whichever way a near-tie between pivots falls. If runs took
both ways, their factors would differ so much that every later test of a sign would seem a near-tie
too, and a determinant of the wrong sign could pass. So there, all runs take the clean run's way.
"""

from collections.abc import Iterable
from dataclasses import replace

from refutil.numerics.program import Node, Region, Value

_CHOOSING = "geqrf", "lu", "qr"
_HIDING = "reduce_and", "reduce_or", "reduce_prod", "reduce_sum", "triangular_solve"


def with_hidden_choices(region: Region) -> Region:
    """Sets `hides_choices` where factors reach the results only through solves or reductions."""
    if not any(node.primitive in _CHOOSING for node in region.walk()):
        return region
    return _marked(region, region.results)[0]


def _marked(region: Region, results: Iterable[Value]) -> tuple[Region, set[Value]]:
    """Also gives the values that show in `results`."""
    shown, nodes = set(results), list[Node]()
    for node in reversed(region.nodes):
        shows = not shown.isdisjoint(node.results)
        if node.primitive in ("call", "composite"):
            (body,) = node.regions
            pairs = zip(body.results, node.results, strict=True)
            body, inside = _marked(body, (inner for inner, outer in pairs if outer in shown))
            pairs = zip(body.parameters, node.operands, strict=True)
            shown.update(outer for inner, outer in pairs if inner in inside)
            regions = [body]
        else:
            regions = [_marked(each, each.results if shows else ())[0] for each in node.regions]
            if shows and node.primitive not in _HIDING:
                shown.update(node.operands)
        hiding = {"hides_choices": not shows} if node.primitive in _CHOOSING else {}
        nodes.append(replace(node, attributes={**node.attributes, **hiding}, regions=regions))
    return replace(region, nodes=nodes[::-1]), shown
