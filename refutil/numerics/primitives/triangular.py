"""Triangular solves, and the factorizations into triangles: Cholesky's and LU."""

import numpy as np

from refutil.numerics.ensemble import Array, Runs, collapsed, varies, with_noise
from refutil.numerics.factoring import (
    Choices,
    as_stack,
    deviation,
    diagonal,
    perturbed,
    product_error,
    unbounded,
    unstacked,
)
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.near_ties import REACH


def _triangular_solve(node: LiveNode, matrix: Runs, rhs: Runs) -> list[Runs]:
    """Every variant is a solve from the left with a lower triangle, transposed or reversed."""
    matrix, rhs = as_stack(matrix.conj() if node["conjugate_a"] else matrix), as_stack(rhs)
    transposes = node["transpose_a"] == node["left_side"]
    way = -1 if node["lower"] == transposes else 1
    lower = np.tril((matrix.mT if transposes else matrix)[..., ::way, ::way])
    if node["unit_diagonal"]:
        lower = np.where(np.eye(lower.shape[-1], dtype=bool), 1, lower)
    columns = (rhs if node["left_side"] else rhs.mT)[..., ::way, :]
    solution = _solved(node, lower, columns)[..., ::way, :]
    return unstacked(node, solution if node["left_side"] else solution.mT)


def _solved(node: LiveNode, lower: Runs, rhs: Runs) -> Runs:
    clean = _substituted(lower[:1], rhs[:1])
    if not (node.rounds and clean.size):
        return clean
    error = product_error(node, np.tril(lower[0], -1), clean[0], rhs[0])
    divided = diagonal(lower[0])[..., None] * clean[0]
    # The quotient rounds, and so does a reciprocal that a kernel may take first.
    error = np.hypot(error, np.nan_to_num(2 * node.unit * np.abs(divided)))
    solution = node.rounded(_substituted(lower, perturbed(node, rhs, error, clean[0])))
    return unbounded(solution, _may_be_singular(node, lower))


def _substituted(lower: Runs, rhs: Runs) -> Runs:
    """Forward substitution, by halves so that most of the work is in matrix products."""
    half = lower.shape[-1] // 2
    if not half:
        return np.asarray(rhs / diagonal(lower)[..., None])
    first = _substituted(lower[..., :half, :half], rhs[..., :half, :])
    rest = rhs[..., half:, :] - lower[..., half:, :half] @ first
    return np.concatenate([first, _substituted(lower[..., half:, half:], rest)], axis=-2)


def _may_be_singular(node: LiveNode, lower: Runs) -> Array:
    """Whether a divisor may be zero. A run whose pivots were other ones says nothing about it."""
    divisors = diagonal(lower)
    moved = np.abs(lower - lower[0]).max(axis=(-2, -1))
    alike = moved <= np.sqrt(node.unit) * np.abs(lower[0]).max(axis=(-2, -1))
    near_zero = np.abs(divisors[0]) <= REACH * deviation(divisors, alike[..., None])
    return np.asarray(near_zero.any(axis=-1))


def _cholesky(node: LiveNode, matrix: Runs) -> list[Runs]:
    """Reads the lower triangle. A matrix that is not positive definite gives NaN throughout."""
    matrix = np.tril(as_stack(matrix))
    factor, pivots = _cholesky_factor(matrix[:1])
    doubtful = np.zeros(matrix.shape[1], bool)
    if node.rounds and matrix.size:
        clean = np.nan_to_num(factor[0])
        error = product_error(node, clean, np.tril(clean, -1).conj().mT, matrix[0])
        error = np.hypot(error, 2 * node.unit * np.abs(clean * diagonal(clean)[..., None, :]))
        factor, pivots = _cholesky_factor(perturbed(node, matrix, error, clean))
        near_zero = np.abs(pivots[0]) < REACH * deviation(pivots, np.isfinite(pivots))
        factor, doubtful = node.rounded(factor), near_zero.any(axis=-1)
    factor[~(pivots > 0).all(axis=-1)] = np.nan
    return unstacked(node, unbounded(factor, doubtful))


def _cholesky_factor(matrix: Runs) -> tuple[Runs, Runs]:
    """The factor, and the numbers whose square roots are its diagonal."""
    factor, pivots = np.zeros_like(matrix), np.zeros_like(diagonal(matrix).real)
    for step in range(matrix.shape[-1]):
        taken = factor[..., step:, :step] @ factor[..., step, :step, None].conj()
        column = matrix[..., step:, step] - taken[..., 0]
        pivots[..., step] = column[..., 0].real
        factor[..., step, step] = root = np.sqrt(pivots[..., step])
        factor[..., step + 1 :, step] = column[..., 1:] / root[..., None]
    return factor, pivots


def _lu(node: LiveNode, matrix: Runs) -> list[Runs]:
    """Both triangles in one matrix, the row swapped in at each step, and the rows' final order."""
    matrix = as_stack(matrix)
    packed, swaps, _ = _eliminated(node, matrix[:1].copy())
    rows, steps = matrix.shape[-2], swaps.shape[-1]
    if node.rounds and matrix.size:
        order, clean = _permutation(swaps, rows)[0, ..., None], packed[0]
        lower, upper = np.tril(clean, -1)[..., :steps], np.triu(clean, 1)[..., :steps, :]
        error = product_error(node, lower, upper, np.take_along_axis(matrix[0], order, -2))
        error, key = (np.take_along_axis(x, order.argsort(axis=-2), -2) for x in (error, clean))
        packed, swaps, choices = _eliminated(node, perturbed(node, matrix, error, key))
        packed, swaps = node.rounded(packed), node.flips.note(swaps, of_indices=True)
        # Beyond one near-tie, there are more orders of the rows than the runs can show.
        node.flips.of_noise |= choices.most_paths() > 2
    return unstacked(node, packed, swaps, collapsed(_permutation(swaps, rows)))


def _eliminated(node: LiveNode, packed: Runs) -> tuple[Runs, Runs, Choices]:
    """Crout's order, in place, with partial pivoting. Among noisy runs, the multipliers round."""
    choices = Choices(node, packed)
    swaps = np.zeros((*packed.shape[:2], min(packed.shape[2:])), np.int64)
    run, item = np.arange(len(packed))[:, None], np.arange(packed.shape[1])
    for step in range(swaps.shape[-1]):
        column, row = packed[..., step:, step], packed[..., step, step + 1 :]
        column -= (packed[..., step:, :step] @ packed[..., :step, step, None])[..., 0]
        swaps[..., step] = other = step + _pivot(column, choices)
        packed[run, item, step], packed[run, item, other] = (
            packed[run, item, other],
            packed[:, :, step].copy(),
        )
        row -= (packed[..., step, None, :step] @ packed[..., :step, step + 1 :])[..., 0, :]
        multipliers = column[..., 1:] / np.where(column[..., :1] == 0, 1, column[..., :1])
        if varies(packed):
            key = multipliers[0]
            multipliers += multipliers * with_noise(0 * key[None], 2 * node.unit, key, node.salt)
        column[..., 1:] = multipliers
    return packed, swaps, choices


def _pivot(column: Runs, choices: Choices) -> Runs:
    """The first of the largest elements. As in LAPACK, a complex one's size is |re| + |im|."""
    sizes = np.abs(column.real) + np.abs(column.imag)
    largest = sizes.argmax(axis=-1)
    if sizes.shape[-1] < 2:
        return np.asarray(largest)
    first, second = np.argsort(-sizes[0], kind="stable")[:, :2].T
    items = np.arange(len(first))
    return choices.made(largest, second, sizes[:, items, first] - sizes[:, items, second])


def _permutation(swaps: Runs, size: int) -> Runs:
    order = np.tile(np.arange(size), (*swaps.shape[:-1], 1))
    for step in range(swaps.shape[-1]):
        other = np.clip(swaps[..., step, None], 0, size - 1)
        taken = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, order[..., step, None].copy(), -1)
        order[..., step, None] = taken
    return order


PRIMITIVES: dict[str, Primitive] = {
    "cholesky": _cholesky,
    "lu": _lu,
    "lu_pivots_to_permutation": lambda node, swaps: _permutation(swaps, node["permutation_size"]),
    "triangular_solve": _triangular_solve,
}
