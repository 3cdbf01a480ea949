"""What a tolerance needs to know of a result's runs, gathered a piece at a time."""

from functools import cached_property
from math import log10, prod
from typing import NamedTuple

import numpy as np

from literal import dtypes
from literal.comparison.bounded import distance, error_sums
from literal.dtypes import DType
from refutil.numerics.alternatives import may_have_sides
from refutil.numerics.decisions import anywhere
from refutil.numerics.ensemble import MEMBERS, RUNS, Array, Runs, blocks, root_mean_square, varies
from refutil.numerics.error_model import underflow_error
from refutil.numerics.near_ties import Flips
from refutil.numerics.pieces import Index, corner
from refutil.numerics.program import Value

SIGMAS = 8.0


class _Piece(NamedTuple):
    error_sums: Array
    places: Array
    runs: Runs
    has_looked: bool


class Scatter:
    """A sink for one result. It keeps each element's value and tolerance, and few of its runs.

    Those are the runs of the *suspects*: the elements that a near-tie may have given another side.
    Pieces are searched for them once any near-tie has been seen, or else if `expects_ties`.
    """

    def __init__(self, result: Value, expects_ties: bool = False) -> None:
        self.shape, self.dtype, self._expects_ties = result.shape, result.dtype, expects_ties
        # More elements give more chances of an outlier, and of a low estimate from so few members.
        self.sigmas = max(SIGMAS, 6 + log10(max(prod(self.shape), 1)))
        self.varies = False
        self._pieces: dict[tuple[int, ...], _Piece] = {}
        self.value = np.empty(self.shape, dtypes.wide_type(self.dtype))
        self.tolerance = np.empty(self.shape)

    def put(self, index: Index, runs: Runs, flips: Flips) -> None:
        shape = runs.shape[1:]
        runs = runs.astype(self.value.dtype, copy=False).reshape(len(runs), -1)
        looks = anywhere("ties", lambda: self._expects_ties or flips.any)
        tolerance, sums = np.zeros(runs.shape[1]), np.zeros((2, MEMBERS))
        suspected = np.zeros(runs.shape[1], bool)
        for cut in blocks(runs.shape[1]) if varies(runs) else ():
            some = runs[:, cut]
            tolerance[cut] = tolerance_of(some, self.dtype, self.sigmas)
            if looks:
                suspected[cut] = may_have_sides(some, tolerance[cut], self.dtype, self.sigmas)
            sums += member_sums(some[0], some, np.where(suspected[cut], 0, tolerance[cut]))
        if not varies(runs) and dtypes.is_inexact(self.dtype):
            _add_floor(tolerance, runs[0], self.dtype)
        self.value[index] = runs[0].reshape(shape)
        self.tolerance[index] = tolerance.reshape(shape)
        places = np.argwhere(suspected.reshape(shape)) + np.array(corner(index), np.intp)
        strides = np.array([prod(self.shape[axis + 1 :]) for axis in range(len(shape))], np.intp)
        kept = runs[:, suspected] if varies(runs) else np.empty((RUNS, 0), runs.dtype)
        self._pieces[corner(index)] = _Piece(sums, places @ strides, kept, looks)
        if varies(runs):
            self.varies = True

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


def member_sums(right: Array, runs: Runs, tolerance: Array) -> Array:
    """Over the elements that the aggregate limits judge: the finite ones that are not exact."""
    is_judged = np.isfinite(runs[0]) & (tolerance > 0)
    return np.array(error_sums(right, runs[1:], np.where(is_judged, tolerance, np.inf)))


def tolerance_of(runs: Runs, dtype: DType, sigmas: float) -> Array:
    clean, members = runs[0], runs[1:]
    distances = members - clean if runs.dtype.kind in "fc" else distance(members, clean)
    deviation = root_mean_square(distances)
    if not np.isfinite(deviation).all():
        # A few members that left the function's domain or range are left out. Many leave no bound.
        same = (members == clean) | (np.isnan(members) & np.isnan(clean))
        usable = same | np.isfinite(distances)
        deviation = root_mean_square(np.where(usable & ~same, distances, 0))
        count = usable.sum(axis=0)
        enough = np.where(np.isfinite(clean), 2 * count >= MEMBERS, count == MEMBERS)
        deviation = np.where(enough, deviation * MEMBERS / count, np.inf)
    if runs.dtype.kind not in "fc":
        return np.asarray(sigmas * deviation)
    # Noise as large as its value has often been squared or exponentiated, and has long tails.
    tolerance: Array = sigmas * deviation * (1 + 2 * (4 * deviation > np.abs(clean)))
    _add_floor(tolerance, clean, dtype)
    return tolerance


def _add_floor(tolerance: Array, value: Array, dtype: DType) -> None:
    floor = 2 * underflow_error(dtype)
    tolerance += floor * ((tolerance > 0) | ((value != 0) & (np.abs(value) < floor)))
