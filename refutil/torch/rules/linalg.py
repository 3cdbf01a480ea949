"""Factorizations, and what is solved with them. Pivots count from 1, as in LAPACK."""

import math
from typing import Any

import numpy as np
import torch

from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced, apply, several
from refutil.numerics.program import Value
from refutil.torch.expressions import (
    INDEX,
    block,
    broadcast,
    cast,
    compared,
    conjugate,
    iota,
    moved,
    reduced,
    where,
)
from refutil.torch.preconditions import requiring
from refutil.torch.rules.registry import Refused, composite, rule


def _adjoint(x: Traced) -> Traced:
    return conjugate(moved(x, -1, -2))


@rule("linalg_solve_triangular")
def _solve_triangular(
    out: Value,
    matrix: Traced,
    rhs: Traced,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
) -> Traced:
    matrix, rhs = (
        broadcast(matrix, (*out.shape[:-2], *matrix.shape[-2:])),
        broadcast(rhs, out.shape),
    )
    plain: dict[str, Any] = {
        "transpose_a": False,
        "conjugate_a": False,
        "unit_diagonal": unitriangular,
    }
    return apply(
        "triangular_solve", out.shape, matrix, rhs, left_side=left, lower=not upper, **plain
    )


@composite("triangular_solve")
def _triangular_solve(
    rhs: Any, matrix: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Any, Any]:
    used = matrix.mT if transpose else matrix
    solution = torch.linalg.solve_triangular(
        used, rhs, upper=upper != transpose, unitriangular=unitriangular
    )
    return solution, matrix.expand(*solution.shape[:-2], *matrix.shape[-2:])


@rule("linalg_cholesky_ex")
def _cholesky(outs: Any, x: Traced, upper: bool = False, **_: bool) -> list[Traced]:
    def fault(factor: Array) -> Exception | None:
        return ValueError("a matrix is not positive definite") if np.isnan(factor).any() else None

    lower = requiring(apply("cholesky", x.shape, _adjoint(x) if upper else x), fault)
    return [_adjoint(lower) if upper else lower, cast(0, INDEX)]


composite("cholesky")(lambda x, upper=False: torch.linalg.cholesky_ex(x, upper=upper).L)


@composite("cholesky_inverse")
def _cholesky_inverse(factor: Any, upper: bool = False) -> Any:
    return _cholesky_solve(_identity(factor), factor, upper)


@composite("cholesky_solve")
def _cholesky_solve(rhs: Any, factor: Any, upper: bool = False) -> Any:
    lower, solve = factor.mH if upper else factor, torch.linalg.solve_triangular
    return solve(lower.mH, solve(lower, rhs, upper=False), upper=True)


def _identity(like: Any) -> Any:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device).expand(like.shape)


@rule("linalg_lu_factor_ex")
def _lu(outs: Any, x: Traced, pivot: bool = True, **_: bool) -> list[Traced]:
    """The third result is the place of the first zero on the diagonal, or 0."""
    if not pivot:
        raise Refused("without pivoting")
    if not math.prod(x.shape):
        return [x, cast(0, INDEX), cast(0, INDEX)]
    likes = [x, Value(outs[1].shape, INDEX), Value(x.shape[:-1], INDEX)]
    packed, swaps, _order = several("lu", likes, x)
    rows, columns = (iota(x.shape, len(x.shape) - back) for back in (2, 1))
    zeros = cast(compared("eq", packed, 0), INDEX) * cast(compared("eq", rows, columns), INDEX)
    zeros = reduced("reduce_max", zeros, -1)
    info = (reduced("argmax", zeros, -2, dtype=INDEX) + 1) * reduced("reduce_max", zeros, -2)
    return [packed, swaps + 1, info]


@rule("lu_unpack")
def _lu_unpack(outs: Any, packed: Traced, pivots: Traced, *_: bool) -> list[Traced]:
    rows, columns = (iota(packed.shape, len(packed.shape) - back) for back in (2, 1))
    lower = where(
        compared("gt", rows, columns), packed, cast(compared("eq", rows, columns), packed.dtype)
    )
    upper = where(compared("le", rows, columns), packed, 0)
    *batch, size, _width = packed.shape
    order = apply(
        "lu_pivots_to_permutation", [*batch, size], cast(pivots, INDEX) - 1, permutation_size=size
    )
    permutation = compared("eq", rows, order.reshape(*batch, 1, size))
    corner = [0] * len(packed.shape)
    triangles = [
        block(x, corner, out.shape) if math.prod(out.shape) else x
        for x, out in zip((lower, upper), outs[1:], strict=True)
    ]
    return [permutation, *triangles]


@composite("linalg_lu")
def _lu_unpacked(x: Any, pivot: bool = True) -> Any:
    return torch.lu_unpack(*torch.linalg.lu_factor_ex(x, pivot=pivot)[:2])


@composite("linalg_lu_solve")
def _lu_solve(packed: Any, pivots: Any, rhs: Any, left: bool = True, adjoint: bool = False) -> Any:
    if not packed.numel():
        return packed @ rhs if left else rhs @ packed
    if not left:
        return _lu_solve(packed, pivots, rhs.mH, adjoint=not adjoint).mH
    solve, permutation = torch.linalg.solve_triangular, torch.lu_unpack(packed, pivots, False)[0]
    permutation = permutation.real
    if adjoint:
        solution = solve(
            packed.mH, solve(packed.mH, rhs, upper=False), upper=True, unitriangular=True
        )
        return _rows(solution, permutation.argmax(-1))
    return solve(
        packed,
        solve(packed, _rows(rhs, permutation.argmax(-2)), upper=False, unitriangular=True),
        upper=True,
    )


def _rows(x: Any, order: Any) -> Any:
    x, order = torch.broadcast_tensors(x, order.unsqueeze(-1))
    return x.gather(-2, order)


@composite("_linalg_solve_ex")
def _solve(matrix: Any, rhs: Any, left: bool = True, **_: bool) -> tuple[Any, ...]:
    packed, pivots, info = torch.linalg.lu_factor_ex(matrix)
    is_vector = rhs.dim() == 1 or rhs.shape == matrix.shape[:-1]
    solution = _lu_solve(packed, pivots, rhs.unsqueeze(-1) if is_vector else rhs, left)
    return solution, packed, pivots, info


@composite("linalg_inv_ex")
def _inverse(matrix: Any, **_: bool) -> tuple[Any, Any]:
    packed, pivots, info = torch.linalg.lu_factor_ex(matrix)
    return _lu_solve(packed, pivots, _identity(matrix)), info


def _pivot_factors(matrix: Any) -> tuple[Any, Any, Any]:
    """U's diagonal, in which each swap of rows flips a sign, and the factorization.

    PyTorch factors the transpose where that saves a copy, and its backward pass counts on that.
    """
    transposes = matrix.is_contiguous() and not matrix.is_complex()
    packed, pivots, _ = torch.linalg.lu_factor_ex(matrix.mT if transposes else matrix)
    diagonal, unmoved = (
        packed.diagonal(0, -2, -1),
        torch.arange(pivots.shape[-1], device=matrix.device) + 1,
    )
    return torch.where(pivots == unmoved, diagonal, -diagonal), packed, pivots


@composite("_linalg_det")
def _determinant(matrix: Any) -> tuple[Any, ...]:
    factors, *rest = _pivot_factors(matrix)
    return factors.prod(-1), *rest


@composite("_linalg_slogdet")
def _log_determinant(matrix: Any) -> tuple[Any, ...]:
    factors, *rest = _pivot_factors(matrix)
    return factors.sgn().prod(-1), factors.abs().log().sum(-1), *rest


rule("geqrf")(lambda outs, x: several("geqrf", outs, x))
rule("linalg_householder_product")(
    lambda out, x, taus: apply("householder_product", x.shape, x, taus)
)


@rule("linalg_qr")
def _qr(outs: list[Value], x: Traced, mode: str = "reduced") -> list[Traced]:
    *batch, rows, columns = x.shape
    if not math.prod(x.shape):
        return [compared("eq", *(iota(outs[0].shape, len(batch) + at) for at in (0, 1))), x]
    inner = rows if mode == "complete" else min(rows, columns)
    return several("qr", [Value((*batch, rows, inner), x.dtype), outs[1]], x)


@composite("ormqr")
def _times_reflectors(
    packed: Any, taus: Any, other: Any, left: bool = True, transpose: bool = False
) -> Any:
    size = packed.shape[-2]
    square = torch.nn.functional.pad(packed[..., :size], [0, max(size - packed.shape[-1], 0)])
    orthogonal = torch.linalg.householder_product(square, taus)
    orthogonal = orthogonal.mH if transpose else orthogonal
    return orthogonal @ other if left else other @ orthogonal
