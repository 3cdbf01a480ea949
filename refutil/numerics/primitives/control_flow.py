"""Calls, branches and loops. After a near-tie, members may part ways."""

import numpy as np

from refutil.numerics.ensemble import Runs, held, in_full
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives.loops import call_for, merged, while_loop


def _call(node: LiveNode, *operands: Runs) -> list[Runs]:
    return node.call(node.definition.regions[0], operands)


def _cond(node: LiveNode, index: Runs, *operands: Runs) -> list[Runs]:
    index = np.clip(index, 0, len(node.definition.regions) - 1)
    results: list[Runs] = []
    for branch in np.unique(index):
        taken = call_for(node, node.definition.regions[branch], operands, index == branch)
        results = merged(index == branch, taken, results) if results else taken
    return results


def _scan(node: LiveNode, *operands: Runs) -> list[Runs]:
    first, carried = node["num_consts"], node["num_carry"]
    carry, scanned = list(operands[first : first + carried]), operands[first + carried :]
    outputs = node.definition.results[carried:]
    stacks = [held(np.zeros((1, *each.shape)), each.dtype) for each in outputs]
    for trip in range(node["length"])[:: -1 if node["reverse"] else 1]:
        items = [each[:, trip] for each in scanned]
        results = _call(node, *operands[:first], *carry, *items)
        carry = results[:carried]
        for position, result in enumerate(results[carried:]):
            if len(result) > len(stacks[position]):
                stacks[position] = in_full(stacks[position]).copy()
            stacks[position][:, trip] = result
    return carry + stacks


PRIMITIVES: dict[str, Primitive] = {
    "call": _call,
    "composite": _call,  # a call that the backend may replace with a kernel of its own
    "cond": _cond,
    "scan": _scan,
    "while": while_loop,
}
