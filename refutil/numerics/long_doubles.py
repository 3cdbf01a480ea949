"""The clean run in long doubles, which are precise enough to judge float64."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from literal import dtypes
from refutil.extended_precision import is_extended
from refutil.numerics.dataflow import PRODUCTS
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.rewriting import rewritten


class _PrecisionLost(Exception):
    """A primitive was given long doubles, and returned float64."""


def extended_values(program: Program) -> list[Array] | None:
    """The true values, or None if some primitive works only in float64."""
    try:
        return true_values(replace(program, body=rewritten(program.body, _in_long_doubles)))
    except Exception:  # the program runs in float64, so this is how a primitive refuses the type
        return None


def _in_long_doubles(node: Node) -> Iterator[Node]:
    """Widens the node's operands, and sees that its results are still wide.

    A node with no float operand, such as an iota, is exact.
    """
    if node.regions or not any(dtypes.is_inexact(each.dtype) for each in node.operands):
        yield node
        return
    operands, results = _stand_ins(node.operands), _stand_ins(node.results)
    yield from _applied(_widened, node.operands, operands)
    if node.primitive in PRODUCTS:
        yield Node("exact", operands, results, {"function": partial(_split_product, node)})
    elif node.primitive == "convert_element_type" and dtypes.is_inexact(results[0].dtype):
        yield from _applied(
            np.asarray if dtypes.is_complex(results[0].dtype) else np.real, operands, results
        )
    elif node.primitive == "complex":
        yield Node("approximate", operands, results, {"function": lambda re, im: re + 1j * im})
    else:
        yield replace(node, operands=operands, results=results)
    yield from _applied(_if_extended, results, node.results)


def _stand_ins(values: Iterable[Value]) -> list[Value]:
    return [Value(x.shape, x.dtype) if dtypes.is_inexact(x.dtype) else x for x in values]


def _applied(
    function: Callable[[Array], Array], operands: Iterable[Value], results: Iterable[Value]
) -> Iterator[Node]:
    for operand, result in zip(operands, results, strict=True):
        if operand is not result:
            yield Node("approximate", [operand], [result], {"function": function})


def _widened(values: Array) -> Array:
    return values.astype(np.result_type(values, np.longdouble), copy=False)


def _if_extended(values: Array) -> Array:
    if not is_extended(values):
        raise _PrecisionLost
    return values


def _split_product(node: Node, lhs: Array, rhs: Array, *others: Array) -> Array:
    """Three products in float64, as BLAS has no long doubles (Ozaki's splitting).

    The operands' heads have so few bits that their product is exact. The rest is small, and so are
    its rounding errors.
    """
    types = [node.results[0].dtype] * 2 + [each.dtype for each in node.operands[2:]]
    parameters = [Value(x.shape, dtype) for x, dtype in zip(node.operands, types, strict=True)]
    alone = Region(parameters, [replace(node, operands=parameters)], node.results)

    def product(*factors: Array) -> Array:
        return _widened(
            true_values(Program(alone, [*(x.astype(types[0]) for x in factors), *others]))[0]
        )

    axes = (
        node.attributes["dimension_numbers"][0] if node.primitive == "dot_general" else [None] * 2
    )
    most_terms = 2 * max(1, min(lhs.size, rhs.size))  # a complex product has two
    bits = int(53 - math.log2(most_terms)) // 2
    lhs, rhs = _widened(lhs), _widened(rhs)
    left, right = _head(lhs, axes[0], bits), _head(rhs, axes[1], bits)
    return np.asarray(
        product(left, right) + (product(left, rhs - right) + product(lhs - left, rhs))
    )


def _head(values: Array, axes: Iterable[int] | None, bits: int) -> Array:
    """Rounds each value to so many bits of the largest one that shares a sum with it."""
    peak = np.abs(values).max(None if axes is None else tuple(axes), keepdims=True, initial=0)
    step = np.ldexp(np.longdouble(1), np.frexp(peak)[1] - bits)
    return np.asarray(np.rint(values / step) * step)
