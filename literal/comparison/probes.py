"""Finds a systematic error that is smaller than the tolerance of any one element.

A *probe* is a weighted sum of the errors. Rounding errors mostly cancel in it, and a bias adds up.
How far they cancel depends on how much the kernel rounds, which its own *scatter* shows.
docs/golden-format.md defines the arithmetic, which stored files rely on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType

Floats: TypeAlias = NDArray[np.float64]

SIGMAS = 5.0
_MOST_BINS, _LEAST_IN_BIN = 16, 64
_CLIPPED = 0.99  # quantile of a direction, so that no few elements decide its probe


class Sample:
    """Some elements of a result. Errors and `directions` are in shares of their tolerance."""

    def __init__(self, value: Floats, tolerance: Floats, dtype: DType, directions: Floats) -> None:
        self.value, self.tolerance, self.dtype = value, tolerance, dtype
        count = _bin_count(value.size)
        edges = np.sort(value)[[value.size * i // count for i in range(1, count)]]
        bins = np.searchsorted(edges, value, "right") == np.arange(count)[:, None]
        self._shapes = np.vstack([np.sign(value), np.ones_like(value), bins, directions])
        self.weights = self._shapes.copy()
        for row in self.weights[len(self.weights) - len(directions) :]:
            bound = np.quantile(np.abs(row[row != 0]), _CLIPPED) if row.any() else 0
            np.clip(row, -bound, bound, out=row)
        self.rounded_value = self.rounded(value)

    def rounded(self, values: Floats) -> Floats:
        stored = dtypes.round_to(values, self.dtype).astype(np.float64)
        return np.where(np.isfinite(stored), stored, values)

    def probed(self, errors: Floats) -> Floats:
        return np.asarray((errors / self.tolerance) @ self.weights.T)

    def scatter(self, stored: Floats) -> Floats:
        """The mean square of the error that neither the probes nor the last rounding explain."""
        shares = (stored - self.rounded_value) / self.tolerance
        fit = self.value + shares @ self._shapes.T @ self._inverse @ self._shapes * self.tolerance
        excess = np.square(stored - fit) - np.square(self.rounded(fit) - fit)
        return np.asarray(np.mean(excess / np.square(self.tolerance), axis=-1))

    @cached_property
    def _inverse(self) -> Floats:
        gram = self._shapes @ self._shapes.T
        norms = np.sqrt(np.diag(gram)) + (np.diag(gram) == 0)
        scales = np.outer(norms, norms)
        return np.asarray(np.linalg.pinv(gram / scales, 1e-9, hermitian=True) / scales)

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        """Elements of equal size round alike, and so count as one."""
        return np.unique(np.abs(self.value).astype(np.float32), return_inverse=True)[1]

    @property
    def freedom(self) -> int:
        """How many independent errors are left to show the scatter."""
        return max(int(self._groups.max()) + 1 - len(self.weights), 1)

    def deviation(self, errors: Floats) -> Floats:
        """Of each probe, if the errors had these sizes and each group a random sign."""
        terms = self.weights * (np.sign(self.value) * np.abs(errors) / self.tolerance)
        return np.array([np.linalg.norm(np.bincount(self._groups, row)) for row in terms])


@dataclass(frozen=True, eq=False)
class Probes:
    """What rounding can do to the probes of one result.

    Attributes:
        positions: the flat indices of the elements that are probed.
        directions: a row for each way in which the result moves if one number is slightly wrong.
        names: what each of those numbers is, the likeliest cause first.
        limits: four rows, with a column for each probe: the least and the greatest sum that needs
            no explanation; the deviation of the sum in a kernel that rounds as little as any;
            and the same in one that rounds as much as it may.
        scatters: the scatter of those two kernels, and the greatest that passes.
    """

    positions: NDArray[np.int64]
    directions: NDArray[np.float32]
    names: Sequence[str]
    limits: Floats
    scatters: Sequence[float]

    def __post_init__(self) -> None:
        size, named = len(self.positions), len(self.names)
        shapes = self.directions.shape, self.limits.shape, len(self.scatters)
        if not size or shapes != ((named, size), (4, 2 + _bin_count(size) + named), 3):
            raise ValueError(f"the probes' parts do not fit {size} positions and {named} names")

    def sample(self, value: NDArray[Any], tolerance: Floats, dtype: DType) -> Sample:
        at = self.positions
        return Sample(value.flat[at], tolerance.flat[at], dtype, self.directions.astype(np.float64))

    def stored(self, sample: Sample, actual: NDArray[Any]) -> Floats:
        """The probed elements. One that overflowed, as its tolerance allows, counts as right."""
        given = actual.flat[self.positions].astype(np.float64)
        return np.where(np.isfinite(given), given, sample.rounded_value)

    def shown(self, scatter: float) -> float:
        """How much of the rounding that it may do a kernel shows: from 0 to about 1."""
        least, usual, _ = self.scatters
        return math.sqrt(max(scatter - least, 0) / (usual - least)) if usual > least else 1

    def fault(self, sample: Sample, actual: NDArray[Any]) -> str | None:
        stored = self.stored(sample, actual)
        scatter, most = float(sample.scatter(stored)), self.scatters[2]
        if scatter > most:
            ratio = math.sqrt(scatter / most)
            return f"the errors scatter {ratio:.3g} times as far as rounding explains"
        # A kernel may make only the roundings that move a probe most, and few elements show little.
        share = min(1, 3 * self.shown(scatter) + 30 / sample.freedom)
        low, high, fine, coarse = self.limits
        last_rounding = np.minimum(
            sample.deviation(stored - sample.rounded_value),
            sample.deviation(half_step(stored, sample.dtype) / math.sqrt(3)),
        )
        deviation = np.hypot(np.maximum(fine, share * coarse), last_rounding)
        sums = sample.probed(stored - sample.value)
        beyond = sums - np.clip(sums, low, high)
        with np.errstate(all="ignore"):
            excess = np.nan_to_num(np.abs(beyond) / (SIGMAS * deviation))
        if excess.max() <= 1:
            return None
        # The first named probe that comes near the worst says most, and a bin says least.
        named = len(excess) - len(self.names)
        order = np.r_[named : len(excess), 0, 1, excess.argmax()]
        worst = int(order[np.argmax(excess[order] >= max(1, excess.max() / 2))])
        return self._describe(sample, worst, stored - sample.value, beyond[worst] > 0)

    def _describe(self, sample: Sample, probe: int, errors: Floats, is_up: bool) -> str:
        weights, first_named = sample.weights[probe], len(sample.weights) - len(self.names)
        if probe >= first_named:
            way = "larger" if is_up else "smaller"
            return f"the errors are systematic, as if {self.names[probe - first_named]} were {way}"
        steps = 2 * half_step(sample.value, sample.dtype)
        size = abs(sample.probed(errors)[probe]) / (np.abs(weights) @ (steps / sample.tolerance))
        way = ("large" if is_up else "small") if probe == 0 else ("high" if is_up else "low")
        inside = sample.value[weights != 0]
        which = f"those from {inside.min():.3g} to {inside.max():.3g}" if probe > 1 else "they"
        return f"on average {which} are too {way} by {size:.2g} ULP, more than rounding explains"


def _bin_count(size: int) -> int:
    return max(1, min(_MOST_BINS, size // _LEAST_IN_BIN))


def half_step(values: NDArray[Any], dtype: DType) -> Floats:
    """The most that rounding to `dtype` can move values of this size."""
    info = dtypes.finfo(dtype)
    sizes = np.maximum(np.abs(values), float(info.smallest_normal))
    return np.asarray(np.ldexp(dtypes.unit_roundoff(dtype), np.frexp(sizes)[1] - 1))
