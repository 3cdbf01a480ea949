"""Finds, among a result's runs, the other values to which near-ties can lead."""

import math

import numpy as np

from literal import dtypes
from literal.comparison.bounded import distance, repeats, typical_size
from literal.dtypes import DType
from refutil.numerics.ensemble import Array, Runs, root_mean_square
from refutil.numerics.error_model import unit_roundoff
from refutil.numerics.near_ties import Flips


def split_off_infinities(runs: Runs) -> tuple[Runs, Array | None]:
    """Takes out, as an alternative, the members that a near-tie moved to or from an infinity."""
    crossed = (np.isinf(runs) & np.isfinite(runs[0])) | (np.isfinite(runs) & np.isinf(runs[0]))
    if not crossed.any():
        return runs, None
    return np.where(crossed, runs[0], runs), _at_highest(runs, crossed)


def distinct_axis(runs: Runs) -> int | None:
    """An axis along which near-ties only reorder indices, as in a sort: no run repeats one."""
    for axis in reversed(range(1, runs.ndim)):
        if runs.shape[axis] > 1 and not repeats(runs, axis).size:
            return axis - 1
    return None


def split_off_ties(
    runs: Runs, tolerance: Array, dtype: DType, flips: Flips, sigmas: float
) -> Array | None:
    """Lists the other sides of the near-ties, and narrows `tolerance` there to that of one side."""
    (places,) = ((tolerance > 0) & (tolerance < np.inf)).nonzero()
    some = runs[:, places]
    if not places.size:
        return None
    if not dtypes.is_inexact(dtype) or ((np.round(some) == some) & (np.abs(some) < 2**24)).all():
        tied, sides, narrow = _whole_sides(some, flips.of_indices)
    else:
        tied, sides, narrow = _two_sides(some, tolerance[places], dtype, sigmas)
    if not tied.any():
        return None
    tolerance[places[tied]] = narrow[tied]
    alternatives = np.tile(runs[0], (len(sides), 1))
    alternatives[:, places[tied]] = sides[:, tied]
    return np.asarray(alternatives[(alternatives[:, places] != some[0]).any(axis=1)])


def _whole_sides(runs: Runs, are_indices: bool) -> tuple[Array, Array, Array]:
    """The values that each element takes. A count that ranges widely is no near-tie."""
    sides, unlisted = [], runs != runs[0]
    while unlisted.any():
        sides.append(_at_highest(runs, unlisted))
        unlisted &= runs != sides[-1]
    listed = np.array(sides)
    tied = ((listed != runs[0]).sum(axis=0) == 1) | (distance(listed, runs[0]).max(axis=0) == 1)
    return tied | are_indices, listed, np.zeros(runs.shape[1])


def _two_sides(
    runs: Runs, tolerance: Array, dtype: DType, sigmas: float
) -> tuple[Array, Array, Array]:
    """Finds the elements whose members form two tight groups, far apart."""
    distances = distance(runs[1:], runs[0])
    jump = distances.max(axis=0)
    side = _at_highest(runs[1:], distances)
    within = sigmas * root_mean_square(np.minimum(distances, distance(runs[1:], side)))
    tied = jump > within
    # One member may be all there is of the far side, so its noise is judged from other elements.
    usual = 2 * typical_size(tolerance[~tied])
    narrow = np.maximum(2 * within, np.maximum(usual, math.sqrt(unit_roundoff(dtype)) * jump))
    return tied & (narrow < tolerance), side[None], narrow


def _at_highest(runs: Runs, scores: Array) -> Array:
    """Each element's value in the first run that has its highest score."""
    return np.asarray(np.take_along_axis(runs, scores.argmax(axis=0)[None], axis=0)[0])
