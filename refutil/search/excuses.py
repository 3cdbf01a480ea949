"""Failures that are the reference's, and so are not held against the kernel."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from literal import Comparison, dtypes
from literal.comparison.bounded import distance
from literal.comparison.mismatches import Mismatches
from literal.comparison.pairing import Problem
from refutil.numerics.ensemble import Runs
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Node
from refutil.numerics.tolerance import bounded_results
from refutil.numerics.truth import Truth

# Two right ways to round can differ by a few times in their worst error.
_COMPARABLE = 8


def errs_only_where_undefined(comparison: Comparison, means_infinity: bool) -> bool:
    """Whether each wrong element is truly NaN or too large for its type, as is an infinity."""

    def is_undefined(failure: Problem | Mismatches) -> bool:
        if not (isinstance(failure, Mismatches) and dtypes.is_inexact(failure.actual.dtype)):
            return False
        size = np.abs(dtypes.widen(failure.wrong_expected))
        largest = float(dtypes.finfo(failure.actual.dtype).max)
        return not ((size <= largest) | (np.isinf(size) & means_infinity)).any()

    return all(map(is_undefined, _mismatches(comparison)))


def overflows(truth: Truth) -> bool:
    """Whether a result that its type can hold is lost, as a value on the way to it overflows."""
    declared = bounded_results(truth.reference, replace(truth.model, range="declared"))
    for true, lost in zip(truth.results, declared, strict=True):
        fits = np.isfinite(dtypes.widen(dtypes.round_to(true.value, true.dtype)))
        if (fits & ~(distance(true.value, lost.value) <= true.tolerance)).any():
            return True
    return False


def overflows_in_a_cast(truth: Truth) -> bool:
    """The true values overflow there too, so that `overflows` sees no difference."""
    lost = []

    def observe(node: Node, operands: Sequence[Runs], results: Sequence[Runs]) -> None:
        if node.primitive == "convert_element_type":
            lost.append((np.isfinite(operands[0]) & ~np.isfinite(results[0])).any())

    true_values(truth.reference, observe)
    return any(lost)


def errs_no_more(kernel: Comparison, reference: Comparison) -> bool:
    """Whether the reference, as its framework runs it, is about as far from its truth."""
    return reference.verdict == "mismatch" and _worst(kernel) <= _COMPARABLE * _worst(reference)


def _mismatches(comparison: Comparison) -> list[Problem | Mismatches]:
    return [each for each in comparison.failures if each.verdict == "mismatch"]


def _worst(comparison: Comparison) -> float:
    """The largest error in multiples of its tolerance, or 1 if no single element is wrong."""
    worst = [each.worst[0] for each in comparison.failures if isinstance(each, Mismatches)]
    return max((x.abs_error / x.tolerance if x.tolerance else math.inf for x in worst), default=1)
