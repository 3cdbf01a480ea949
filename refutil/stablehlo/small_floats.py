"""The tolerance of a function such as sine, where it gives a result of 8 bits or fewer."""

from collections.abc import Iterator, Sequence

import numpy as np

from literal import Bounded, dtypes
from refutil.numerics.program import Region


def with_one_step(
    body: Region, results: Sequence[Bounded], floors: Sequence[float]
) -> Iterator[Bounded]:
    """A function of exact operands may be one step from its correctly rounded value.

    Noise cannot say that: so much of it would make each element a near-tie, and no value wrong.
    """
    makers = {value: node for node in body.nodes for value in node.results}
    for value, truth, floor in zip(body.results, results, floors, strict=True):
        last = makers.get(value)
        function = makers[last.operands[0]] if last and "approximates" in last.attributes else None
        is_direct = function and makers.keys().isdisjoint(function.operands)
        yield _one_step_around(truth, floor) if is_direct else truth


def _one_step_around(truth: Bounded, floor: float) -> Bounded:
    """Only the alternatives of an overflow remain."""
    value, others = truth.value, truth.alternatives
    is_finite = np.isfinite(value)
    if others is not None:
        others = np.where(is_finite & np.isfinite(others), value, others)
    step = dtypes.ulp_size(np.where(is_finite, value, 1), truth.dtype) * is_finite
    return Bounded(value, step + floor, truth.dtype, alternatives=others)
