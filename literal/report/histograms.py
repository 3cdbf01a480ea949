"""How values and errors are distributed over a whole array."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison import elementwise
from literal.comparison.mismatches import Mismatches, take

EDGES = (1e-4, 1e-3, 0.01, 0.1, 1.0)

_MOST_COUNTED = 2**20  # counting more would take longer than the comparison
_SAMPLE = 2**16


class Histograms(NamedTuple):
    """Each row has a total, and then how many of those reach each of EDGES.

    They are counted in floating point, so an error that equals a bound may fall on either side.
    """

    sizes: NDArray[np.int64]  # all elements, by |actual|
    over_abs: NDArray[np.int64]  # elements over the abs bound, by rel error
    over_rel: NDArray[np.int64]  # elements over the rel bound, by abs error
    mismatch_sizes: NDArray[np.int64]  # mismatches, by |actual|
    estimated: bool  # whether the elements that pass were sampled


def histograms(found: Mismatches) -> Histograms:
    size, wrong = found.actual.size, found.flat_indices
    estimated = size > _MOST_COUNTED
    places = np.random.default_rng(0).integers(size, size=_SAMPLE) if estimated else np.arange(size)
    places.sort()
    passing = places[wrong[np.searchsorted(wrong[:-1], places)] != places]
    weight = (size - wrong.size) / max(passing.size, 1)
    mismatched = _count(found, wrong, found.wrong_expected, found.wrong_actual)
    passed = _count(found, passing, take(found.expected, passing), take(found.actual, passing))
    sizes, over_abs, over_rel = mismatched + np.rint(weight * passed).astype(np.int64)
    return Histograms(sizes, over_abs, over_rel, mismatched[0], estimated)


def _count(found: Mismatches, *elements: NDArray[Any]) -> NDArray[np.int64]:
    assert found.spec is not None
    bounds = elementwise.abs_bounds(found.spec, found.actual.shape)
    counts = np.zeros((3, len(EDGES) + 1), np.int64)
    with np.errstate(all="ignore"):
        for places, expected, actual in elementwise.blocks(*elements):
            expected, actual = _native(expected), _native(actual)
            error = np.abs(actual - expected)
            relative = error / np.abs(expected)
            bound = float(found.spec.abs) if bounds is None else take(bounds, places)
            rows = np.abs(actual), relative[error > bound], error[relative > found.spec.rel]
            counts += [[row.size, *(np.count_nonzero(row >= e) for e in EDGES)] for row in rows]
    return counts


def _native(block: NDArray[Any]) -> NDArray[Any]:
    if dtypes.is_float(block.dtype):
        return block.astype(elementwise.work_type(block.dtype), copy=False)
    return block if dtypes.is_complex(block.dtype) else block.astype(np.float64)
