"""Finds the elements that rounding alone can make infinite or NaN, as in log(1 - sigmoid(20))."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from literal import dtypes
from literal.comparison.bounded import differ
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.program import Node, Program, Value
from refutil.numerics.rewriting import rewritten
from refutil.numerics.tolerance import bounded_results

# An operand's position, and its values at which the result is infinite or beyond which it is NaN.
_POLES = {
    **dict.fromkeys(["log", "pow", "rsqrt", "sqrt"], (0, (0,))),
    **dict.fromkeys(["acos", "asin", "atanh", "erf_inv"], (0, (-1, 1))),
    **dict.fromkeys(["div", "rem"], (1, (0,))),
    "acosh": (0, (1,)),
    "log1p": (0, (-1,)),
}


def behind_poles(program: Program, model: ErrorModel) -> list[Array]:
    """For each result, the elements that depend on an operand within rounding error of a pole."""
    bodies = (rewritten(program.body, partial(_filled, each)) for each in (np.nan, 1.0))
    first, second = (bounded_results(replace(program, body=each), model) for each in bodies)
    return [differ(x.value, y.value) for x, y in zip(first, second, strict=True)]


def _filled(filling: float, node: Node) -> Iterator[Node]:
    """The node, with `filling` for its result near a pole."""
    if node.primitive not in _POLES or not dtypes.is_float(node.results[0].dtype):
        yield node
        return
    (position, poles), (result,) = _POLES[node.primitive], node.results
    operand, usual = node.operands[position], Value(result.shape, result.dtype)
    is_near = Value(operand.shape, np.dtype(bool))
    yield replace(node, results=[usual])
    yield Node("within_reach", [operand], [is_near], {"points": poles})
    yield Node("select_n", [is_near, usual, Value.constant(filling, result.dtype)], [result])
