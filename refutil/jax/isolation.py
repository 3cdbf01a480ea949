"""Runs one equation of a reference by itself on the device, to find the one at fault."""

from typing import Any

import jax
import numpy as np

from refutil.jax import keys
from refutil.jax.values import comparable, is_float0
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Node, Program, Region


def run_alone(node: Node, arrays: list[Array]) -> list[Array]:
    """The device's results for the operands `arrays`. Both are in the node's declared types."""
    equation = node.origin
    if not hasattr(equation, "primitive") or len(arrays) != len(equation.invars):
        return _true_results(node, arrays)  # the translation's own step, which no device takes
    primitive = equation.primitive
    avals = [each.aval for each in equation.invars]
    if any(keys.is_key(each.dtype) and not keys.is_threefry(each.dtype) for each in avals):
        return _true_results(node, arrays)

    def alone(*operands: Any) -> Any:
        with equation.ctx.manager:
            made = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        return list(made) if primitive.multiple_results else [made]

    results = jax.jit(alone)(*map(_operand, arrays, avals))
    return [
        keys.wrapped(comparable(each)) if keys.is_key(each.dtype) else comparable(each)
        for each in results
    ]


def _operand(array: Array, aval: Any) -> Any:
    if keys.is_key(aval.dtype):
        return jax.random.wrap_key_data(
            jax.numpy.asarray(keys.unwrapped(array)), impl="threefry2x32"
        )
    return np.zeros(aval.shape, aval.dtype) if is_float0(aval) else array


def _true_results(node: Node, arrays: list[Array]) -> list[Array]:
    values = true_values(Program(Region(node.operands, [node], node.results), arrays))
    return [each.astype(value.dtype) for each, value in zip(values, node.results, strict=True)]
