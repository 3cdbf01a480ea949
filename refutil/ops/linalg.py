"""Matrix products."""

from collections.abc import Callable, Sequence
from math import prod
from typing import TypeAlias

import numpy as np

from refutil.ops._arguments import Array, distinct_axes
from refutil.ops.elementwise import common_type

AxisPair: TypeAlias = tuple[Sequence[int], Sequence[int]]


def matmul(lhs: Array, rhs: Array) -> Array:
    """The product of two matrices."""
    if lhs.ndim != 2 or rhs.ndim != 2 or lhs.shape[1] != rhs.shape[0]:
        raise ValueError(f"cannot multiply matrices of shapes {lhs.shape} and {rhs.shape}")
    return sum_products(np.matmul, lhs, rhs, terms=lhs.shape[1])


def dot_general(lhs: Array, rhs: Array, dimension_numbers: tuple[AxisPair, AxisPair]) -> Array:
    """XLA's dot, given ((lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch)) as in JAX.

    The result has the batch axes, then the other axes of `lhs`, then those of `rhs`.
    """
    (lhs_summed, rhs_summed), (lhs_batch, rhs_batch) = dimension_numbers
    left, (batch, rows, summed) = _as_matrices("lhs", lhs, lhs_batch, lhs_summed)
    right, (right_batch, columns, right_summed) = _as_matrices("rhs", rhs, rhs_batch, rhs_summed)
    if batch != right_batch:
        raise ValueError(f"batch sizes differ: lhs has {batch} and rhs has {right_batch}")
    if summed != right_summed:
        raise ValueError(f"contracting sizes differ: lhs has {summed} and rhs has {right_summed}")
    products = sum_products(np.matmul, left, right.swapaxes(1, 2), terms=prod(summed))
    return products.reshape(batch + rows + columns)


def dot_terms(
    lhs: Array, rhs: Array, dimension_numbers: tuple[AxisPair, AxisPair]
) -> Callable[[Array], Array]:
    """A function from flat positions in the result of `dot_general` to the products of each."""
    (lhs_summed, rhs_summed), (lhs_batch, rhs_batch) = dimension_numbers
    left, _ = _as_matrices("lhs", lhs, lhs_batch, lhs_summed)
    right, _ = _as_matrices("rhs", rhs, rhs_batch, rhs_summed)

    def at(positions: Array) -> Array:
        batch, row, column = np.unravel_index(positions, (*left.shape[:2], right.shape[1]))
        return np.asarray(left[batch, row] * right[batch, column])

    return at


def sum_products(
    function: Callable[[Array, Array], Array], lhs: Array, rhs: Array, terms: int
) -> Array:
    """Calls a function whose every result is a sum of `terms` products of lhs and rhs elements.

    NumPy has no fast integer product, so integers go through float64 wherever that is exact.
    """
    dtype = common_type(lhs=lhs, rhs=rhs)
    with np.errstate(all="ignore"):
        if dtype.kind in "iu" and _largest(lhs) * _largest(rhs) * terms <= 2**53:
            sums = function(lhs.astype(np.float64), rhs.astype(np.float64))
            return sums.astype(np.int64).astype(dtype, copy=False)
        return function(lhs, rhs).astype(dtype, copy=False)


def _largest(array: Array) -> int:
    return max(int(array.max(initial=0)), -int(array.min(initial=0)))


def _as_matrices(
    name: str, operand: Array, batch: Sequence[int], summed: Sequence[int]
) -> tuple[Array, list[list[int]]]:
    """`operand` with three axes (batch, free, summed), and the sizes merged into each."""
    used = distinct_axes(f"{name}'s batch and contracting axes", [*batch, *summed], operand.ndim)
    free = [axis for axis in range(operand.ndim) if axis not in used]
    sizes = [[operand.shape[axis] for axis in axes] for axes in (batch, free, summed)]
    return operand.transpose([*batch, *free, *summed]).reshape(list(map(prod, sizes))), sizes
