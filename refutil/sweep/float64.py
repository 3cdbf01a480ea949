"""Scores float64 results, which takes a reference more precise than float64.

The reference runs in long doubles. mpmath takes over wherever their error could change a verdict,
and everywhere if the reference cannot run in them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from refutil.extended_precision import is_extended
from refutil.sweep.inputs import Array
from refutil.sweep.multiprecision import mpmath_values, nearest_float64
from refutil.sweep.references import NAMED
from refutil.sweep.scoring import Kind, Scores, UlpSpec

_DOUBT = 2.0**-6  # of a float64 ULP: 32 ULPs of a long double


class Precise(NamedTuple):
    """Values rounded to float64, and what the rounding lost, in ULPs."""

    rounded: Array
    remainder: Array

    @classmethod
    def of(cls, values: Array, spec: UlpSpec) -> Self:
        rounded = values.astype(np.float64)
        lost = np.where(np.isfinite(rounded), values - rounded, 0)
        return cls(rounded, (lost / spec.ulps(rounded, values)).astype(np.float64))

    def take_from_mpmath(self, rows: Array, values: list[Any]) -> None:
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                rounded, self.remainder[row] = nearest_float64(value)
                # mpmath's zero has no sign.
                self.rounded[row] = rounded if value else np.copysign(0, self.rounded[row])

    def scores(self, spec: UlpSpec, actual: Array) -> Scores:
        return spec.score(self.rounded, actual, self.remainder)


def scores_in_float64(
    reference: Callable[..., Any] | str,
    spec: UlpSpec,
    operands: list[Array],
    expected: Array,
    actual: Array,
) -> Scores:
    """`expected` is what the reference gave: long doubles if it can."""
    precise = Precise.of(expected, spec)
    scores = precise.scores(spec, actual)
    if (rows := np.flatnonzero(_doubtful(reference, spec, operands, expected, scores))).size:
        precise.take_from_mpmath(rows, mpmath_values(reference, [x[rows] for x in operands]))
        scores = precise.scores(spec, actual)
    if spec.max_ulp != 0.5:
        return scores
    ties = (scores.errors == 0.5) & scores.of_kind(Kind.MEASURED)
    return scores.marked(ties & (actual != precise.rounded), Kind.TIE)


def _doubtful(
    reference: Callable[..., Any] | str,
    spec: UlpSpec,
    operands: list[Array],
    expected: Array,
    scores: Scores,
) -> Array:
    if not is_extended(expected):
        return np.asarray(~np.isnan(expected))
    # Under a bound of about 0, every exact result would be near it.
    near = (np.abs(scores.errors - spec.max_ulp) < _DOUBT) & (spec.max_ulp > _DOUBT)
    if isinstance(reference, str):
        near |= NAMED[reference].ill_conditioned(expected, *operands)
    return np.asarray(near)
