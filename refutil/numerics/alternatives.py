"""Finds, among a result's runs, the other values to which near-ties can lead."""

import math
from collections.abc import Iterable

import numpy as np

from literal import dtypes
from literal.comparison.bounded import distance, repeats, typical_size
from literal.dtypes import DType
from refutil.numerics.ensemble import Array, Runs, root_mean_square
from refutil.numerics.error_model import unit_roundoff
from refutil.numerics.near_ties import Flips


def may_have_sides(runs: Runs, tolerance: Array, dtype: DType, sigmas: float) -> Array:
    """Marks the elements that the functions below need to see."""
    if not dtypes.is_inexact(dtype):
        return tolerance > 0
    _, jump, within = _gap(runs, sigmas)
    marked = (tolerance > 0) & ((jump > within) | _are_whole(runs))
    return np.asarray(marked | _crossed(runs).any(axis=0))


def split_off_infinities(runs: Runs) -> tuple[Runs, Array | None]:
    """Takes out, as an alternative, the members that a near-tie moved to or from an infinity."""
    if not (crossed := _crossed(runs)).any():
        return runs, None
    return np.where(crossed, runs[0], runs), _at_highest(runs, crossed)


def distinct_axis(runs: Iterable[Array], shape: tuple[int, ...]) -> int | None:
    """An axis along which near-ties only reorder indices, as in a sort: no run repeats one."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    for run in runs:
        axes = [axis for axis in axes if not repeats(run, axis).size]
    return max(axes, default=None)


def split_off_ties(
    runs: Runs, places: Array, tolerance: Array, dtype: DType, flips: Flips, sigmas: float
) -> Array | None:
    """Lists the other sides of the near-ties, and narrows `tolerance` there to that of one side.

    `runs` and the sides are those of the elements at `places`. `tolerance` is the whole array's.
    """
    is_bounded = (tolerance > 0) & (tolerance < np.inf)
    (chosen,) = is_bounded[places].nonzero()
    some, places = runs[:, chosen], places[chosen]
    if not chosen.size:
        return None
    are_all = chosen.size == np.count_nonzero(is_bounded)
    if not dtypes.is_inexact(dtype) or (are_all and _are_whole(some).all()):
        tied, sides, narrow = _whole_sides(some, flips.of_indices)
    else:
        side, jump, within = _gap(some, sigmas)
        is_bounded[places[jump > within]] = False
        # One member may be all there is of the far side, so its noise is judged from others.
        usual = 2 * typical_size(tolerance[is_bounded])
        narrow = np.maximum(2 * within, np.maximum(usual, math.sqrt(unit_roundoff(dtype)) * jump))
        tied, sides = (jump > within) & (narrow < tolerance[places]), side[None]
    if not tied.any():
        return None
    tolerance[places[tied]] = narrow[tied]
    alternatives = np.tile(runs[0], (len(sides), 1))
    alternatives[:, chosen[tied]] = sides[:, tied]
    return np.asarray(alternatives[(alternatives[:, chosen] != some[0]).any(axis=1)])


def _crossed(runs: Runs) -> Array:
    return np.asarray(
        (np.isinf(runs) & np.isfinite(runs[0])) | (np.isfinite(runs) & np.isinf(runs[0]))
    )


def _are_whole(runs: Runs) -> Array:
    return np.asarray(((np.round(runs) == runs) & (np.abs(runs) < 2**24)).all(axis=0))


def _whole_sides(runs: Runs, are_indices: bool) -> tuple[Array, Array, Array]:
    """The values that each element takes. A count that ranges widely is no near-tie."""
    sides, unlisted = [], runs != runs[0]
    while unlisted.any():
        sides.append(_at_highest(runs, unlisted))
        unlisted &= runs != sides[-1]
    listed = np.array(sides)
    tied = ((listed != runs[0]).sum(axis=0) == 1) | (distance(listed, runs[0]).max(axis=0) == 1)
    return tied | are_indices, listed, np.zeros(runs.shape[1])


def _gap(runs: Runs, sigmas: float) -> tuple[Array, Array, Array]:
    """The farthest member, its distance, and how loosely the others gather at the two ends."""
    distances = distance(runs[1:], runs[0])
    side = _at_highest(runs[1:], distances)
    within = sigmas * root_mean_square(np.minimum(distances, distance(runs[1:], side)))
    return side, distances.max(axis=0), within


def _at_highest(runs: Runs, scores: Array) -> Array:
    """Each element's value in the first run that has its highest score."""
    return np.asarray(np.take_along_axis(runs, scores.argmax(axis=0)[None], axis=0)[0])
