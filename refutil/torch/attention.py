"""Allows for the way in which FlashAttention works out a softmax's gradient.

That gradient needs each row's sum of P * dP, where dP is the product of dO and V. FlashAttention
takes the sum of O * dO instead, from the output that it stored. The two are equal, but the errors
of the second neither average out over the keys nor cancel against those of dP.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refutil.numerics.budgets import Budget
from refutil.numerics.dataflow import Dataflow, is_narrow
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel, format_unit, unit_roundoff, working_unit
from refutil.numerics.maths import Traced, apply, approximate, trace
from refutil.numerics.narrow.roles import Roles, own_format
from refutil.numerics.program import Node, Region, Value
from refutil.numerics.rewriting import rewritten
from refutil.torch.expressions import cast

_WIDEST = np.dtype(np.float64)  # in which no square overflows
_STEPS = "broadcast_in_dim convert_element_type copy mul reshape slice squeeze transpose"
_MOST_STEPS = 16


def weighted_sum(gradient: Traced, weights: Traced, axis: int) -> Traced:
    """Of a softmax's gradient and result, marked for `with_stored_outputs`."""
    total = (gradient * weights).sum(axis)
    return apply("copy", total.shape, total, gradient, weights, softmax_axis=axis)


def with_stored_outputs(region: Region, model: ErrorModel) -> Region:
    """Adds that error to each marked sum whose gradient comes from a matrix product."""
    if not any("softmax_axis" in node.attributes for node in region.nodes):
        return region
    makers = Dataflow(region).makers
    formats = Roles(region, [own_format(x.dtype) for x in region.parameters], True).formats

    def rewrite(node: Node) -> Sequence[Node]:
        if "softmax_axis" not in node.attributes:
            return [node]
        if not (path := _path_from_product(node.operands[1], makers)):
            return [replace(node, operands=node.operands[:1], attributes={})]
        (product,) = path[0].results
        narrow = [x for x in (product.dtype, formats.get(product)) if x and is_narrow(x)]
        unit = max(
            model.unit(product.dtype), format_unit(model.precision), *map(unit_roundoff, narrow)
        )
        *steps, last = trace(lambda: _with_error(node, path, unit)).nodes
        return [
            replace(x, source=node.source) for x in (*steps, replace(last, results=node.results))
        ]

    return rewritten(region, rewrite)


def _path_from_product(value: Value, makers: Mapping[Value, Node], steps: int = 0) -> list[Node]:
    """It may rearrange the values, and multiply them by a mask. It is empty if there is none."""
    if (node := makers.get(value)) is None or steps > _MOST_STEPS:
        return []
    if node.primitive == "dot_general":
        return [node]
    if node.primitive in _STEPS.split() and (
        path := _path_from_product(node.operands[0], makers, steps + 1)
    ):
        return [*path, node]
    return []


def _with_error(node: Node, path: Sequence[Node], unit: float) -> Traced:
    """`unit` is the roundoff of the stored output. Its sums over keys and features round too."""
    total, gradient, weights = list[Any](node.operands)
    axis, features = node.attributes["softmax_axis"], path[0].operands[0].shape[-1]
    # By Jensen's inequality this is at least the sum of the squares of O * dO.
    squares = (_of_squares(path) * cast(weights, _WIDEST)).sum(axis)
    roundoffs = unit / working_unit(total.dtype) + np.sqrt(gradient.shape[axis] + features) / 2

    def error(size: Array, _: Array, squares: Array) -> Array:
        return np.asarray(roundoffs * np.sqrt(squares) + size * np.sqrt(features) / 2)

    return approximate(lambda total, _: total, Budget(0, error, is_biased=False), total, squares)


def _of_squares(path: Sequence[Node]) -> Traced:
    """What those nodes give if each factor is squared."""
    result: list[Traced] = []
    for node in path:
        others: Any = node.operands[len(result) : 2]
        if node.primitive != "convert_element_type":
            operands = *result, *((wide := cast(x, _WIDEST)) * wide for x in others)
            result = [apply(node.primitive, node.results[0].shape, *operands, **node.attributes)]
    return result[0]
