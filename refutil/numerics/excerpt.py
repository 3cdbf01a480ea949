"""A smaller program whose results stand for those of a large one."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from refutil.numerics.ensemble import Array
from refutil.numerics.program import Node, Program, Region, Value


class Excerpt(NamedTuple):
    """Each result of `program`, flattened, is the original's at those flat `positions`."""

    program: Program
    positions: list[Array]


def excerpt(program: Program, size: int) -> Excerpt:
    """About `size` elements of each result, or all of a smaller one. The choice is seeded."""
    body = program.body
    nodes, results, positions = list(body.nodes), [], []
    for whole in body.results:
        count = math.prod(whole.shape)
        chosen = np.sort(np.random.default_rng(0).choice(count, min(count, size), replace=False))
        part = Value(chosen.shape, whole.dtype)
        nodes.append(Node("exact", [whole], [part], {"function": partial(np.take, indices=chosen)}))
        results.append(part)
        positions.append(chosen)
    return Excerpt(Program(Region(body.parameters, nodes, results), program.arguments), positions)
