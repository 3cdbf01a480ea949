"""Derives the limits on a result's systematic errors, from an excerpt of its program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from literal import Bounded
from literal.comparison.bounded import near_ties
from literal.comparison.probes import SIGMAS, Probes
from literal.comparison.sample import Residue, Sample, half_step
from refutil.numerics.ensemble import Array, Runs, in_full, root_mean_square
from refutil.numerics.error_model import FP22, ErrorModel
from refutil.numerics.interpreter import evaluate
from refutil.numerics.narrow.constants import with_slack
from refutil.numerics.narrow.directions import Direction, directions_of, with_marked_arguments
from refutil.numerics.narrow.widening import widened
from refutil.numerics.pieces.excerpt import excerpt
from refutil.numerics.program import Program, Region

SAMPLE = 2**15  # elements: enough to show a bias of about _FLOOR in bfloat16
_FLOOR = 2.0**-15  # the relative bias of a fast approximation, or of a constant of five digits
_LEAST_ELEMENTS = 8


class Prober:
    """For a program whose casts are marked."""

    def __init__(self, program: Program, model: ErrorModel) -> None:
        self.program, self.positions = excerpt(with_marked_arguments(with_slack(program)), SAMPLE)
        self.model = model

    def runs(self, body: Region, model: ErrorModel) -> list[Runs]:
        results, _ = evaluate(replace(self.program, body=body), model)
        return [in_full(each.reshape(len(each), each[0].size)) for each in results]

    @cached_property
    def coarse(self) -> list[Runs]:
        return self.runs(self.program.body, self.model)

    @cached_property
    def fine(self) -> list[Runs]:
        # The formats that truncate have a bias that no scatter shows.
        biased = {"tf32": self.model.precision, FP22: self.model.accumulate}
        precision, accumulate = (
            name if name == chosen else None for name, chosen in biased.items()
        )
        model = replace(self.model, precision=precision, accumulate=accumulate, intermediates=None)
        return self.runs(widened(self.program.body), model)

    @cached_property
    def _directions(self) -> list[Direction]:
        return directions_of(self.program, [runs[0] for runs in self.coarse])

    def probes(self, index: int, truth: Bounded, floor: float) -> Probes | None:
        """Of one result, in which the user accepts any error up to `floor`."""
        at = self.positions[index]
        value, tolerance = truth.value.flat[at], truth.tolerance.flat[at]
        usable = np.isfinite(value) & (tolerance > 0) & (tolerance < np.inf)
        usable &= ~near_ties(truth).flat[at]
        if np.count_nonzero(usable) < _LEAST_ELEMENTS:
            return None
        value, tolerance = value[usable], tolerance[usable]
        slopes = [each.slopes[index][usable] for each in self._directions]
        shares = _finite(np.reshape(slopes, (len(slopes), value.size)) / tolerance)
        slight = (_FLOOR * np.abs(value) + floor) / tolerance
        names, directions = _distinct(self._directions, shares, float(np.linalg.norm(slight)))
        sample = Sample(truth.value, truth.tolerance, truth.dtype, at[usable], directions)
        fine, coarse = (
            errors_of(runs[index][:, usable], sample) for runs in (self.fine, self.coarse)
        )
        # What even the finest kernel may do is known only in size, so all of it may be systematic.
        envelope = root_mean_square(fine) / tolerance
        moves = [(each.slack, share) for each, share in zip(self._directions, shares, strict=True)]
        low, high = _innocent_range(sample, (slight + SIGMAS * envelope) * tolerance, moves)
        least, (usual, clustered) = scatter_of(fine[:4], sample).square, scatter_of(coarse, sample)
        limits = [low, high, *map(root_mean_square, (sample.probed(coarse), clustered))]
        # Noise has about twice the variance of real rounding, which leaves room enough.
        variation = float(usual.std() / usual.mean()) if usual.any() else 0.0
        most = usual.mean() * (1.2 + 6 * variation + 12 * variation**2)
        spare = np.square((half_step(value, truth.dtype) + 4 * floor) / tolerance).mean()
        most += spare * (1 / 32 + 32 / sample.freedom) + 4 * np.square(envelope).mean()
        scatters = float(least.mean()), float(usual.mean()), float(most)
        return Probes(at[usable].astype(np.int64), directions, names, np.array(limits), scatters)


def _innocent_range(
    sample: Sample, reach: Array, moves: Sequence[tuple[tuple[float, float], Array]]
) -> tuple[Array, Array]:
    """The range of each probe if every element may move by `reach`, and each constant by its slack.

    The result is rounded after that or not, as a small move can flip many nearly equal elements.
    """
    value, positive = sample.value, sample.weights > 0
    down, up = (sample.rounded(value + way * reach) - value for way in (-1, 1))
    ends = [
        np.vecdot(sample.weights, np.where(positive, *pair) / sample.tolerance)
        for pair in ((down, up), (up, down), (-reach, reach), (reach, -reach))
    ]
    # The rounded value itself may lie at an end, and must not fall out by float64's own error.
    margin = np.abs(sample.weights).sum(axis=1) * 2.0**-30
    low, high = np.min(ends, axis=0) - margin, np.max(ends, axis=0) + margin
    flips = [np.zeros((1, len(low)))]
    for slack, share in moves:
        if any(slack):
            shifts = np.outer(slack, share * sample.tolerance)
            sums = sample.probed(shifts)
            low, high = low + sums.min(axis=0), high + sums.max(axis=0)
            rounded = sample.probed(sample.rounded(value + shifts) - sample.rounded_value)
            flips.append(rounded - np.clip(rounded, sums.min(axis=0), sums.max(axis=0)))
    return low + np.vstack(flips).min(axis=0), high + np.vstack(flips).max(axis=0)


def errors_of(runs: Runs, sample: Sample) -> Array:
    return np.asarray(np.clip(_finite(runs[1:] - runs[0]), -sample.tolerance, sample.tolerance))


def scatter_of(errors: Array, sample: Sample) -> Residue:
    return sample.scatter(sample.rounded(sample.value + errors))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _distinct(
    found: Sequence[Direction], shares: Array, slight: float
) -> tuple[tuple[str, ...], Array]:
    """Drops repeats. What a constant's slack would hide of a direction is taken out of it."""
    names: list[str] = []
    rows: list[Array] = []
    lengths = []
    loose = shares[:0]
    for each, share in zip(found, shares, strict=True):
        if not (length := np.linalg.norm(share)):
            continue
        row = share / length
        rest = row - row @ loose.T @ loose
        if max(map(abs, each.slack)) * length > slight:
            if np.linalg.norm(rest) > 0.01:
                loose = np.vstack([loose, rest / np.linalg.norm(rest)])
        elif (length := np.linalg.norm(rest)) > 0.01:
            row = rest / length
        if all(abs(row @ other) < 0.9999 for other in rows):
            names.append(each.name)
            rows.append(row)
            lengths.append(np.median(np.abs(share)))
    # Of two that fit alike, the one that needs the smaller change is the likelier cause.
    order = np.argsort(lengths)[::-1]
    stacked = np.reshape(rows, (len(rows), shares.shape[1]))
    return tuple(names[each] for each in order), stacked[order].astype(np.float32)
