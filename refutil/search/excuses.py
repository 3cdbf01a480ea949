"""Failures that are the reference's, and so are not held against the kernel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import Comparison, dtypes
from literal.comparison.bounded import distance
from literal.comparison.mismatches import Mismatches, errors, take
from literal.comparison.pairing import Problem
from refutil.numerics.ensemble import Runs
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Node
from refutil.numerics.tolerance import bounded_results
from refutil.numerics.truth import Truth

Marks: TypeAlias = NDArray[np.bool_]

# Two right ways to round can differ by a few times in their worst error.
_COMPARABLE = 8


def errs_only_where_undefined(
    comparison: Comparison, means_infinity: bool, lost: Sequence[Marks] = ()
) -> bool:
    """Whether each wrong element is truly NaN, too large for its type, or marked as `lost`."""

    def is_excused(failure: Problem | Mismatches) -> bool:
        if not isinstance(failure, Mismatches):
            return False
        excused = _undefined(failure, means_infinity)
        for marks in lost:
            if marks.shape == failure.actual.shape:
                excused = excused | take(marks, failure.flat_indices)
        return bool(excused.all())

    return all(map(is_excused, _mismatches(comparison)))


def errs_only_after_doubt(comparison: Comparison) -> bool:
    """Whether only gradients are wrong, and rounding leaves the output behind them in doubt."""
    doubts = (each for each in comparison.failures if each.verdict == "inconclusive")
    return any(each.path.startswith("['output']") for each in doubts) and all(
        each.path.startswith("['grad']") for each in _mismatches(comparison)
    )


def lost_to_overflow(truth: Truth) -> list[Marks]:
    """For each result, the elements that its type can hold, but that overflow on the way."""
    declared = bounded_results(truth.reference, replace(truth.model, range="declared"))
    return [
        np.isfinite(dtypes.widen(dtypes.round_to(true.value, true.dtype)))
        & ~(distance(true.value, lost.value) <= true.tolerance)
        for true, lost in zip(truth.results, declared, strict=True)
    ]


def overflows_in_a_cast(truth: Truth) -> bool:
    """The true values overflow there too, so that `lost_to_overflow` sees no difference."""
    lost = []

    def observe(node: Node, operands: Sequence[Runs], results: Sequence[Runs]) -> None:
        if node.primitive == "convert_element_type":
            lost.append((np.isfinite(operands[0]) & ~np.isfinite(results[0])).any())

    true_values(truth.reference, observe)
    return any(lost)


def errs_no_more(kernel: Comparison, reference: Comparison, by_element: bool) -> bool:
    """Whether the reference, as its framework runs it, is about as wrong in the same results.

    If `by_element`, an error beyond any measure, such as a NaN, excuses only its own element.
    """
    own = {each.path: _errors(each) for each in _mismatches(reference)}

    def is_excused(failure: Problem | Mismatches) -> bool:
        if failure.path not in own:
            return False
        (places, sizes), (own_places, own_sizes) = _errors(failure), own[failure.path]
        ruined = np.isinf(own_sizes) & by_element
        limit = _COMPARABLE * own_sizes[~ruined].max(initial=1)
        return bool(((sizes <= limit) | np.isin(places, own_places[ruined])).all())

    return all(map(is_excused, _mismatches(kernel)))


def _mismatches(comparison: Comparison) -> list[Problem | Mismatches]:
    return [each for each in comparison.failures if each.verdict == "mismatch"]


def _undefined(failure: Mismatches, means_infinity: bool) -> Marks:
    if not dtypes.is_inexact(failure.actual.dtype):
        return np.zeros(failure.count, bool)
    size = np.abs(dtypes.widen(failure.wrong_expected))
    largest = float(dtypes.finfo(failure.actual.dtype).max)
    return np.asarray(~((size <= largest) | (np.isinf(size) & means_infinity)))


def _errors(failure: Problem | Mismatches) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Where they are, and their sizes in tolerances. One that is in no single element counts 1."""
    if not isinstance(failure, Mismatches):
        return np.array([-1]), np.ones(1)
    allowed = np.broadcast_to(failure.spec.abs if failure.spec else 0, failure.actual.shape)
    error = errors(failure.wrong_expected, failure.wrong_actual).abs
    sizes = error / take(allowed, failure.flat_indices)
    return failure.flat_indices, np.where(np.isnan(sizes), np.inf, sizes)
