"""The statistics of some elements of a result, by which its probes are judged.

A *probe* is a weighted sum of error / tolerance. The *fit* is the value plus all the error that the
probes account for. docs/golden-format.md defines this arithmetic, on which stored files rely.
"""

from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType

Floats: TypeAlias = NDArray[np.float64]

_MOST_BINS, _LEAST_IN_BIN = 16, 64
_CLIPPED = 0.99  # quantile of a direction, so that no few elements decide its probe
_LEAST_CLUSTERS = 12


class Residue(NamedTuple):
    """The scatter: the error that neither the fit nor the last rounding explains.

    Attributes:
        square: its mean square.
        clustered: for each probe but the bins, the deviation that it would have if whole rows, or
            whole slices along one axis, erred independently.
    """

    square: Floats
    clustered: Floats


class Sample:
    """The elements at flat `positions`. `directions` are in shares of their tolerance."""

    def __init__(
        self,
        value: Floats,
        tolerance: Floats,
        dtype: DType,
        positions: NDArray[np.int64],
        directions: NDArray[np.float32],
    ) -> None:
        self._shape, self._positions, self.dtype = value.shape, positions, dtype
        self.value, self.tolerance = value.flat[positions], tolerance.flat[positions]
        self.rounded_value = self.rounded(self.value)
        size, count = len(positions), bin_count(len(positions))
        edges = np.sort(self.value)[[size * i // count for i in range(1, count)]]
        bins = np.searchsorted(edges, self.value, "right") == np.arange(count)[:, None]
        self._shapes = np.vstack([np.sign(self.value), np.ones(size), directions, bins])
        self.weights, self.first_bin = self._shapes.copy(), 2 + len(directions)
        for row in self.weights[2 : self.first_bin]:
            bound = np.quantile(np.abs(row[row != 0]), _CLIPPED) if row.any() else 0
            np.clip(row, -bound, bound, out=row)

    def rounded(self, values: Floats) -> Floats:
        stored = dtypes.round_to(values, self.dtype).astype(np.float64)
        return (
            stored if np.isfinite(stored).all() else np.where(np.isfinite(stored), stored, values)
        )

    def stored(self, actual: NDArray[Any]) -> Floats:
        """The sample of `actual`. An overflow, which the tolerance has judged, counts as right."""
        given = actual.flat[self._positions].astype(np.float64)
        return np.where(np.isfinite(given), given, self.rounded_value)

    def probed(self, errors: Floats) -> Floats:
        return np.asarray((errors / self.tolerance) @ self.weights.T)

    def scatter(self, stored: Floats) -> Residue:
        """`stored` has a row for each of some kernels, and so has each part of the result."""
        shares = (stored - self.rounded_value) / self.tolerance
        fit = self.value + shares @ self._shapes.T @ self._inverse @ self._shapes * self.tolerance
        nearest = self.rounded(fit)
        left = (stored - nearest) / self.tolerance
        square = np.vecdot(left, (stored + nearest - 2 * fit) / self.tolerance) / fit.shape[-1]
        clustered = np.zeros((len(stored), len(self.weights)))
        left = left.astype(np.float32)
        for order, starts, weights in self._clusters:
            sums = np.add.reduceat(left.take(order, axis=1)[:, None] * weights, starts, axis=2)
            named = clustered[:, : self.first_bin]
            np.maximum(named, np.square(sums, dtype=np.float64).sum(axis=2), out=named)
        return Residue(np.maximum(square, 0), np.sqrt(clustered))

    @cached_property
    def _clusters(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]]:
        """For each way: the elements in its order, where each cluster starts, and the weights."""
        if sum(size > 1 for size in self._shape) < 2:
            return []
        ways = list(np.unravel_index(self._positions, self._shape))
        ways += [self._positions // self._shape[-1]] * (len(ways) > 2)
        weights, found = self.weights[: self.first_bin].astype(np.float32), []
        for labels in ways:
            order = np.argsort(labels, kind="stable")
            starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
            if len(starts) >= _LEAST_CLUSTERS:
                found.append((order, starts, weights.take(order, axis=1)))
        return found

    @cached_property
    def _inverse(self) -> Floats:
        gram = self._shapes @ self._shapes.T
        norms = np.sqrt(np.diag(gram)) + (np.diag(gram) == 0)
        scales = np.outer(norms, norms)
        return np.asarray(np.linalg.pinv(gram / scales, 1e-9, hermitian=True) / scales)

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        """Elements of equal size round alike, and so count as one."""
        return np.unique(dtypes.round_to(np.abs(self.value), np.float32), return_inverse=True)[1]

    @property
    def freedom(self) -> int:
        """How many independent errors are left to show the scatter."""
        return max(int(self._groups.max()) + 1 - len(self.weights), 1)

    def deviation(self, errors: Floats) -> Floats:
        """Of each probe, if the errors had these sizes and each group a random sign."""
        terms = self.weights * (np.sign(self.value) * np.abs(errors) / self.tolerance)
        return np.array([np.linalg.norm(np.bincount(self._groups, row)) for row in terms])


def bin_count(size: int) -> int:
    return max(1, min(_MOST_BINS, size // _LEAST_IN_BIN))


def half_step(values: NDArray[Any], dtype: DType) -> Floats:
    """The most that rounding to `dtype` can move values of this size."""
    info = dtypes.finfo(dtype)
    sizes = np.maximum(np.abs(values), float(info.smallest_normal))
    return np.asarray(np.ldexp(dtypes.unit_roundoff(dtype), np.frexp(sizes)[1] - 1))
