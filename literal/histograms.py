"""How values and errors are distributed over a whole array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes, rule
from literal.mismatches import Mismatches

EDGES = (1e-4, 1e-3, 0.01, 0.1, 1.0)


@dataclass(frozen=True)
class Histograms:
    """Each row has a total, and then how many of those reach each of EDGES.

    They are counted in floating point, so an error that equals a bound may fall on either side.
    """

    sizes: NDArray[np.int64]  # all elements, by |actual|
    mismatch_sizes: NDArray[np.int64]  # mismatches, by |actual|
    over_abs: NDArray[np.int64]  # elements over the abs bound, by rel error
    over_rel: NDArray[np.int64]  # elements over the rel bound, by abs error


def histograms(found: Mismatches) -> Histograms:
    assert found.spec is not None
    bounds = rule.abs_bounds(found.spec, found.actual.shape)
    operands = [found.expected, found.actual] + ([] if bounds is None else [bounds])
    sizes, over_abs, over_rel = np.zeros((3, len(EDGES) + 1), np.int64)
    with np.errstate(all="ignore"):
        for expected, actual, *bound in rule.blocks(*operands):
            expected, actual = _native(expected), _native(actual)
            error = np.abs(actual - expected)
            relative = error / np.abs(expected)
            sizes += _reaching(np.abs(actual))
            over_abs += _reaching(relative, error > (bound[0] if bound else float(found.spec.abs)))
            over_rel += _reaching(error, relative > found.spec.rel)
        return Histograms(sizes, _reaching(np.abs(_native(found.wrong_actual))), over_abs, over_rel)


def _native(block: NDArray[Any]) -> NDArray[Any]:
    if dtypes.is_float(block.dtype):
        return block.astype(rule.work_type(block.dtype), copy=False)
    return block if dtypes.is_complex(block.dtype) else block.astype(np.float64)


def _reaching(values: NDArray[Any], among: NDArray[np.bool_] | None = None) -> NDArray[np.int64]:
    counts = np.zeros(len(EDGES) + 1, np.int64)
    counts[0] = values.size if among is None else np.count_nonzero(among)
    for place, edge in enumerate(EDGES, start=1):
        reached = values >= edge
        if among is not None:
            reached &= among
        counts[place] = np.count_nonzero(reached)
        if not counts[place]:
            break
    return counts
