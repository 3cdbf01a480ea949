"""What matrix factorizations and solves share: their backward error, and their near-ties.

Computed factors are the exact factors of a slightly different matrix. So each noisy run factors
such a matrix, and the errors of its results follow the conditioning with no estimate of it.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from refutil.numerics.ensemble import Array, Runs, in_full, varies, with_noise
from refutil.numerics.error_model import format_unit
from refutil.numerics.live_node import LiveNode
from refutil.numerics.near_ties import REACH
from refutil.numerics.summation import Sum, squared


def as_stack(runs: Runs, rank: int = 2) -> Runs:
    """With one batch axis before the last `rank` axes."""
    return runs.reshape(len(runs), math.prod(runs.shape[1:-rank]), *runs.shape[-rank:])


def unstacked(node: LiveNode, *results: Runs) -> list[Runs]:
    pairs = zip(results, node.definition.results, strict=True)
    return [runs.reshape(len(runs), *value.shape) for runs, value in pairs]


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, 0, -2, -1)


def product_error(node: LiveNode, lhs: Array, rhs: Array, start: Array | None = None) -> Array:
    """The half-width of the error of `start - lhs @ rhs`, in which zeros cause none."""
    count = (lhs != 0).astype(np.float64) @ (rhs != 0).astype(np.float64)
    sums = Sum(np.matmul, [lhs, rhs], lhs @ rhs, count, start=start)
    error = sums.error(node.model.accumulator_unit(node.dtype), 0.0)
    error = np.zeros(count.shape) if error is None else np.where(count > 0, error, 0)
    if unit := format_unit(node.model.precision):  # a blocked kernel's updates are dots
        error = np.hypot(error, unit * np.sqrt(2 * squared(lhs) @ squared(rhs)))
    return np.asarray(np.nan_to_num(error))


def perturbed(node: LiveNode, runs: Runs, size: ArrayLike, key: Array, step: int = 0) -> Runs:
    """A copy with noise. Equal elements round alike in some kernels, and so in half of the runs."""
    places = np.arange(key.size).reshape(key.shape) + step * math.pi
    return with_noise(runs.copy(), size, places, -node.salt, key)


def deviation(runs: Runs, among: Array) -> Array:
    """The RMS distance from the clean run of the members that `among` marks."""
    counted = among[1:] & np.isfinite(runs[1:])
    squares = np.where(counted, squared(runs[1:] - runs[0]), 0)
    return np.asarray(np.sqrt(squares.sum(axis=0) / np.maximum(counted.sum(axis=0), 1)))


def unbounded(matrices: Runs, doubtful: Array) -> Runs:
    """Makes a `doubtful` matrix's members so unlike the clean run that it has no tolerance."""
    if not doubtful.any():
        return matrices
    matrices = in_full(matrices).copy()
    matrices[1:, doubtful] = np.where(np.isnan(matrices[0, doubtful]), 1.0, np.nan)
    return matrices


class Choices:
    """The path that each run takes through the discrete choices of each matrix's factorization.

    After one different choice, a run's values are no longer the clean run's plus noise. So only the
    runs that are still on the clean run's path tell how near a later choice is to a tie.
    """

    def __init__(self, node: LiveNode, matrices: Runs) -> None:
        self.are_hidden = node.get("hides_choices", False)
        self.paths = np.zeros(matrices.shape[:2], np.uint64)

    def made(self, choices: Runs, rival: Array, margins: Runs) -> Runs:
        """`choices`, with `rival` in some run if the margin by which it loses is within reach."""
        if self.are_hidden or not varies(choices):
            return np.broadcast_to(choices[0], choices.shape)
        following = self.paths == self.paths[0]
        near = np.abs(margins[0]) < REACH * deviation(margins, following)
        (missing,) = (near & ~(following & (choices == rival)).any(axis=0)).nonzero()
        nearest = np.where(following, np.abs(margins), np.inf)[1:].argmin(axis=0) + 1
        choices[nearest[missing], missing] = rival[missing]
        self.paths = self.paths * np.uint64(0x9E3779B97F4A7C15) + choices.astype(np.uint64)
        return choices

    def most_paths(self) -> int:
        """How many different paths the runs take, for the matrix where they take most."""
        changes = np.diff(np.sort(self.paths, axis=0), axis=0) != 0
        return 1 + int(changes.sum(axis=0).max(initial=0))
