"""What a tolerance needs to know of a result's runs, gathered a piece at a time."""

from functools import cached_property
from math import log10, prod
from typing import NamedTuple

import numpy as np

from literal import dtypes
from literal.comparison.bounded import distance, error_sums, nearest_of
from literal.dtypes import DType
from refutil.numerics import compiled
from refutil.numerics.alternatives import may_have_sides
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.ensemble import (
    MEMBERS,
    RUNS,
    Array,
    Runs,
    blocks,
    root_mean_square,
    spread,
    varies,
)
from refutil.numerics.error_model import underflow_error
from refutil.numerics.near_ties import Flips
from refutil.numerics.pieces.decisions import anywhere
from refutil.numerics.pieces.running import Index, corner
from refutil.numerics.program import Value

SIGMAS = 8.0


class _Piece(NamedTuple):
    error_sums: Array
    places: Array
    runs: Runs
    has_looked: bool


class Summary:
    """A sink for one result. It keeps each element's value and tolerance, and few of its runs.

    Those are the runs of the *suspects*: the elements that a near-tie may have given another side.
    Pieces are searched for them once any near-tie has been seen, or else if `expects_ties`.
    """

    def __init__(self, result: Value, expects_ties: bool = False) -> None:
        self.shape, self.dtype, self._expects_ties = result.shape, result.dtype, expects_ties
        # More elements give more chances of an outlier, and of a low estimate from so few members.
        digits = log10(max(prod(self.shape), 1))
        self.sigmas = max(SIGMAS, 6 + digits)
        if is_narrow(self.dtype) and digits < 3:  # a few bounded roundings, and no probes to help
            self.sigmas = 5 + digits
        self.varies = False
        self._pieces: dict[tuple[int, ...], _Piece] = {}
        self.value = np.empty(self.shape, dtypes.wide_type(self.dtype))
        self.tolerance = np.empty(self.shape)

    def put(self, index: Index, runs: Runs, flips: Flips) -> None:
        shape = runs.shape[1:]
        runs = np.ascontiguousarray(runs, self.value.dtype).reshape(len(runs), -1)
        looks = anywhere("ties", lambda: self._expects_ties or flips.any)
        tolerance, sums = np.zeros(runs.shape[1]), np.zeros((2, MEMBERS))
        suspected = np.zeros(runs.shape[1], bool)
        if varies(runs):
            self.varies = True
            tolerance = tolerance_of(runs, self.dtype, self.sigmas)
            for cut in blocks(runs.shape[1]) if looks else ():
                suspected[cut] = may_have_sides(
                    runs[:, cut], tolerance[cut], self.dtype, self.sigmas
                )
            sums = member_sums(runs, np.where(suspected, 0, tolerance) if looks else tolerance)
        elif dtypes.is_inexact(self.dtype):
            _add_floor(tolerance, np.abs(runs[0]), self.dtype)
        self.value[index] = runs[0].reshape(shape)
        self.tolerance[index] = tolerance.reshape(shape)
        (chosen,) = suspected.nonzero()
        places = np.argwhere(suspected.reshape(shape)) + np.array(corner(index), np.intp)
        strides = np.array([prod(self.shape[axis + 1 :]) for axis in range(len(shape))], np.intp)
        kept = runs[:, chosen] if varies(runs) else np.empty((RUNS, 0), runs.dtype)
        self._pieces[corner(index)] = _Piece(sums, places @ strides, kept, looks)

    @property
    def has_looked(self) -> bool:
        return all(piece.has_looked for piece in self._pieces.values())

    @property
    def error_sums(self) -> Array:
        """Each member's sums of (error / tolerance)^2 and of its bias, but for the suspects."""
        return np.asarray(sum(self._pieces[each].error_sums for each in sorted(self._pieces)))

    @cached_property
    def suspects(self) -> tuple[Array, Runs]:
        """Their flat places, in order, and their runs."""
        places = np.concatenate([piece.places for piece in self._pieces.values()])
        order = np.argsort(places)
        return places[order], np.hstack([piece.runs for piece in self._pieces.values()])[:, order]


def member_sums(runs: Runs, tolerance: Array, sides: Array | None = None) -> Array:
    """Over the elements that the aggregate limits judge: the finite ones that are not exact."""
    clean, sums = runs[0], np.zeros((2, MEMBERS))
    tolerance = np.where(np.isfinite(clean) & (tolerance > 0), tolerance, np.inf)
    if sides is None and (loops := compiled.loops_for(runs)):
        loops.add_error_sums(runs, np.copysign(1 / tolerance, clean + 0.0), sums)
        return sums
    for cut in blocks(clean.size):
        right = nearest_of(clean[cut], None if sides is None else sides[:, cut], runs[1:, cut])
        sums += error_sums(right, runs[1:, cut], tolerance[cut])
    return sums


def tolerance_of(runs: Runs, dtype: DType, sigmas: float) -> Array:
    if not dtypes.is_inexact(dtype):
        return np.asarray(sigmas * root_mean_square(distance(runs[1:], runs[0])))
    deviation, size = spread(runs), np.abs(runs[0])
    if (odd := ~np.isfinite(deviation)).any():
        deviation[odd] = _deviation_of_the_rest(runs[0, odd], runs[1:, odd])
    # Noise as large as its value has often been squared or exponentiated, and has long tails.
    tolerance: Array = deviation * np.where(4 * deviation > size, 3 * sigmas, sigmas)
    _add_floor(tolerance, size, dtype)
    return tolerance


def _deviation_of_the_rest(clean: Array, members: Array) -> Array:
    """A few members that left the function's domain or range are left out. Many leave no bound."""
    distances = members - clean
    same = (members == clean) | (np.isnan(members) & np.isnan(clean))
    usable = same | np.isfinite(distances)
    deviation = root_mean_square(np.where(usable & ~same, distances, 0))
    count = usable.sum(axis=0)
    enough = np.where(np.isfinite(clean), 2 * count >= MEMBERS, count == MEMBERS)
    return np.where(enough, deviation * MEMBERS / count, np.inf)


def _add_floor(tolerance: Array, size: Array, dtype: DType) -> None:
    floor = 2 * underflow_error(dtype)
    tolerance += floor * ((tolerance > 0) | ((size > 0) & (size < floor)))
