"""Finds a systematic error that is smaller than the tolerance of any one element.

Rounding errors mostly cancel in a probe, and a bias adds up. How far they cancel depends on how
much the kernel rounds, which its own scatter shows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.comparison.sample import Floats, Sample, bin_count, half_step
from literal.dtypes import DType

SIGMAS = 5.0
_MARGIN = 3  # on what a scatter shows: a kernel may make only the roundings that move a probe most
_BLIND = 30  # in fewer independent errors than this, full rounding may show no scatter


@dataclass(frozen=True, eq=False)
class Probes:
    """What rounding can do to the probes of one result.

    Attributes:
        positions: the flat indices of the elements that are probed.
        directions: a row for each way in which the result moves if one number is slightly wrong.
        names: what each of those numbers is, the likeliest cause first.
        limits: four rows, with a column for each probe: the least and the greatest sum that needs
            no explanation; the deviation of the sum in a kernel that rounds as much as it may; and
            that kernel's clustered scatter.
        scatters: the mean square scatter of a kernel that rounds as little as any, that of one
            which rounds as much as it may, and the greatest that passes.
    """

    positions: NDArray[np.int64]
    directions: NDArray[np.float32]
    names: Sequence[str]
    limits: Floats
    scatters: Sequence[float]

    def __post_init__(self) -> None:
        size, named = len(self.positions), len(self.names)
        shapes = self.directions.shape, self.limits.shape, len(self.scatters)
        if not size or shapes != ((named, size), (4, 2 + named + bin_count(size)), 3):
            raise ValueError(f"the probes' parts do not fit {size} positions and {named} names")

    def sample(self, value: Floats, tolerance: Floats, dtype: DType) -> Sample:
        return Sample(value, tolerance, dtype, self.positions, self.directions)

    def shown(self, square: float) -> float:
        """How much of the rounding that it may do a kernel shows: from 0 to about 1."""
        least, usual, _ = self.scatters
        return math.sqrt(max(square - least, 0) / (usual - least)) if usual > least else 1

    def fault(self, sample: Sample, actual: NDArray[Any]) -> str | None:
        stored = sample.stored(actual)
        (square,), (clustered,) = sample.scatter(stored[None])
        if square > self.scatters[2]:
            ratio = math.sqrt(square / self.scatters[2])
            return f"the errors scatter {ratio:.3g} times as far as rounding explains"
        if self.sharing(sample, clustered) > 1:
            return "whole rows or columns are too large or too small, more than rounding explains"
        excess = self.excess(sample, stored, square, clustered)
        if (fails := np.abs(excess) > 1).any():
            # The first failing direction that follows the errors well says most, and a bin least.
            sums = np.abs(sample.probed(stored - sample.rounded_value))
            lengths = np.linalg.norm(sample.weights, axis=1)
            fits = np.divide(sums, lengths, out=np.full(len(sums), -1.0), where=fails)
            order = np.r_[2 : sample.first_bin, 0, 1, fits.argmax()]
            worst = int(order[np.argmax(fits[order] >= 0.9 * fits.max())])
            return self._describe(sample, worst, stored, excess[worst] > 0)
        return None

    def excess(self, sample: Sample, stored: Floats, square: float, clustered: Floats) -> Floats:
        """Each probe, as a signed share of its limit."""
        low, high, coarse, usual = self.limits
        by_clusters = np.divide(clustered, usual, out=np.ones_like(usual), where=usual > 0)
        shown = np.minimum(self.shown(square), by_clusters)
        share = np.minimum(1, _MARGIN * shown + _BLIND / sample.freedom)
        last_rounding = np.minimum(
            sample.deviation(stored - sample.rounded_value),
            sample.deviation(half_step(stored, sample.dtype) / math.sqrt(3)),
        )
        deviation = np.hypot(share * coarse, last_rounding)
        sums = sample.probed(stored - sample.value)
        with np.errstate(all="ignore"):
            shares: Floats = (sums - np.clip(sums, low, high)) / (SIGMAS * deviation)
        return np.nan_to_num(shares)

    def sharing(self, sample: Sample, clustered: Floats) -> float:
        """How far clusters err outward together, as a share of its limit."""
        (last_rounding, *_) = sample.deviation(half_step(sample.value, sample.dtype))
        low, high, _, usual = self.limits[:, 0]
        innocent = (high - low) / (2 * SIGMAS)
        return float(clustered[0] / math.hypot(_MARGIN * usual, _MARGIN * last_rounding, innocent))

    def _describe(self, sample: Sample, probe: int, stored: Floats, is_up: bool) -> str:
        if 2 <= probe < sample.first_bin:
            way = "larger" if is_up else "smaller"
            return f"the errors are systematic, as if {self.names[probe - 2]} were {way}"
        weights, steps = sample.weights[probe], 2 * half_step(sample.value, sample.dtype)
        size = sample.probed(stored - sample.value)[probe] / (
            abs(weights) @ (steps / sample.tolerance)
        )
        way = ("large" if is_up else "small") if probe == 0 else ("high" if is_up else "low")
        inside = sample.value[weights != 0]
        which = f"those from {inside.min():.3g} to {inside.max():.3g}" if probe > 1 else "they"
        return (
            f"on average {which} are too {way} by {abs(size):.2g} ULP, more than rounding explains"
        )
