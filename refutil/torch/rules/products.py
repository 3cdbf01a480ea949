"""Matrix products."""

from collections.abc import Sequence
from typing import Any

import torch

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.maths import Traced, apply, at_rank
from refutil.numerics.program import Value
from refutil.torch.expressions import (
    FLOAT32,
    Operand,
    broadcast,
    cast,
    conjugate,
    full,
    moved,
    working_type,
)
from refutil.torch.rules.arithmetic import binary
from refutil.torch.rules.registry import Refused, composite, rule


def matmul(lhs: Traced, rhs: Traced, *bias: Traced, dtype: DType | None = None) -> Traced:
    """Of stacks of matrices. A bias may be the first term of each sum, or the last."""
    rank, dtype = len(lhs.shape), lhs.dtype if dtype is None else dtype
    shape, batch = (*lhs.shape[:-1], rhs.shape[-1]), tuple(range(rank - 2))
    if not lhs.shape[-1]:
        return broadcast(bias[0], shape) if bias else full(shape, 0, dtype)
    numbers = ((rank - 1,), (rank - 2,)), (batch, batch)
    terms = (at_rank(each if each.shape else each.reshape(1), rank) for each in bias)
    return apply("dot_general", shape, lhs, rhs, *terms, dtype=dtype, dimension_numbers=numbers)


@rule("mm bmm mv dot _int_mm")
def _product(out: Value, lhs: Traced, rhs: Traced, *_: Any) -> Traced:
    return matmul(*_as_matrices(lhs, rhs), dtype=out.dtype)


def _as_matrices(lhs: Traced, rhs: Traced) -> tuple[Traced, Traced]:
    return at_rank(lhs, 2), rhs if rhs.shape[1:] else rhs.reshape(*rhs.shape, 1)


rule("vdot")(lambda out, lhs, rhs: _product(out, conjugate(lhs), rhs))


@rule("addmm baddbmm")
def _product_with_bias(
    out: Value, bias: Traced, lhs: Traced, rhs: Traced, *_: Any, beta: Any = 1, alpha: Any = 1
) -> Traced:
    """A `beta` of 0 leaves the bias out, even if that is NaN."""
    dtype = working_type(out.dtype)
    if beta == 0:
        return _times(matmul(lhs, rhs, dtype=dtype), alpha)
    bias = _times(cast(bias, dtype), beta)
    if alpha == 1 and not is_narrow(out.dtype):
        return matmul(lhs, rhs, bias, dtype=dtype)
    return _times(matmul(lhs, rhs, dtype=dtype), alpha) + bias


def _times(x: Traced, factor: Operand) -> Traced:
    return x if factor == 1 else binary("mul", x.dtype, x, factor)


@rule("addmv")
def _vector_product_with_bias(
    out: Value, bias: Traced, lhs: Traced, rhs: Traced, **scales: Any
) -> Traced:
    column = bias.reshape(*bias.shape, 1)
    return _product_with_bias(out, column, *_as_matrices(lhs, rhs), **scales)


@rule("addbmm")
def _summed_products(out: Value, bias: Traced, lhs: Traced, rhs: Traced, **scales: Any) -> Traced:
    depth = lhs.shape[0] * lhs.shape[2]
    lhs, rhs = moved(lhs, 0, 1).reshape(out.shape[0], depth), rhs.reshape(depth, out.shape[1])
    return _product_with_bias(out, bias, lhs, rhs, **scales)


@rule("_scaled_mm")
def _scaled_product(
    out: Value,
    lhs: Traced,
    rhs: Traced,
    lhs_scale: Traced,
    rhs_scale: Traced,
    bias: Traced | None = None,
    result_scale: Traced | None = None,
    *_: Any,
) -> Traced:
    """With a scale for each tensor, or for each row of `lhs` and column of `rhs`."""
    fits = (lhs_scale, (out.shape[0], 1)), (rhs_scale, (1, out.shape[1]))
    if any(x.dtype != FLOAT32 or x.shape not in ((), (1,), (1, 1), shape) for x, shape in fits):
        raise Refused("with scales by blocks")
    if not dtypes.is_float(out.dtype) or out.dtype.itemsize == 1 or result_scale is not None:
        raise Refused("with a float8 result")
    result = matmul(lhs, rhs, dtype=FLOAT32) * lhs_scale * rhs_scale
    return result if bias is None else result + cast(bias, FLOAT32)


@composite("_trilinear")
def _trilinear(first: Any, second: Any, third: Any, *dims: Sequence[int]) -> Any:
    """Each factor lacks the axes that `dims` lists for it. The fourth list has those to sum."""
    every = range(first.dim() + len(dims[0]))
    axes = [
        [axis for axis in every if axis not in {d % len(every) for d in each}] for each in dims[:4]
    ]
    return torch.einsum(first, axes[0], second, axes[1], third, axes[2], axes[3])
