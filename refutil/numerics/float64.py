"""Makes the tolerance of a float64 result as tight, in ULPs, as that of a float32 one.

The runs are themselves in float64, so its noise is exaggerated until their own errors vanish beside
it. Here one more clean run, in long doubles, gives a better true value, and the deviations are
scaled back. Wherever that may not be valid, the wider tolerance stays.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from literal import Bounded, compare, dtypes
from literal.comparison.bounded import near_ties
from literal.dtypes import DType
from refutil import extended_precision
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel, underflow_error, unit_roundoff
from refutil.numerics.long_doubles import extended_values
from refutil.numerics.primitives import narrowing
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.rewriting import inlined, with_results

_FLOAT64 = np.dtype(np.float64)
_EXAGGERATION = unit_roundoff(_FLOAT64) / dtypes.unit_roundoff(_FLOAT64)
_PROPORTIONAL = 2.0**-20  # of a value: a wider tolerance may hold a jump, which does not scale
_NARROWING = {"reduce_precision", *narrowing.PRIMITIVES}


def sharpened(program: Program, model: ErrorModel, truths: Sequence[Bounded]) -> list[Bounded]:
    """`truths` are the program's `bounded_results` under `model`."""
    truths = list(truths)
    if not (extended_precision.IS_AVAILABLE and any(_is_wide(each.dtype) for each in truths)):
        return truths
    if model.precision or model.accumulate or model.intermediates:
        return truths
    body = inlined(program.body)
    coarse = _coarsely_rounded(body)
    chosen = [
        at
        for at, value in enumerate(body.results)
        if _is_wide(value.dtype) and value not in coarse and truths[at].tolerance.any()
    ]
    if not chosen:
        return truths
    part = with_results(Program(body, program.arguments), chosen)
    if (values := extended_values(part)) is None:
        return truths
    with np.errstate(all="ignore"):
        for at, value in zip(chosen, values, strict=True):
            truths[at] = _scaled_back(truths[at], value.astype(truths[at].dtype))
    return truths


def _is_wide(dtype: DType) -> bool:
    return dtypes.part_type(dtype) == _FLOAT64


def _coarsely_rounded(region: Region) -> set[Value]:
    """The values that depend on a rounding to anything coarser than float64."""
    found: set[Value] = set()
    for node in region.nodes:
        inner = (each for body in node.regions for each in body.walk())
        if not found.isdisjoint(node.operands) or any(map(_rounds_coarsely, (node, *inner))):
            found.update(node.results)
    return found


def _rounds_coarsely(node: Node) -> bool:
    return (
        node.primitive in _NARROWING
        or node.attributes.get("algorithm") is not None
        or any(dtypes.is_inexact(each.dtype) and not _is_wide(each.dtype) for each in node.results)
    )


def _scaled_back(truth: Bounded, value: Array) -> Bounded:
    """The first clean run was one right way to work in float64, so it must still match."""
    floor = np.minimum(truth.tolerance, 2 * underflow_error(truth.dtype))
    tolerance = floor + (truth.tolerance - floor) / _EXAGGERATION
    agrees = (np.abs(value - truth.value) < tolerance) & ~near_ties(truth)
    value = np.where(agrees, value, truth.value)
    others = None if truth.alternatives is None else np.where(agrees, value, truth.alternatives)
    scales = agrees & (truth.tolerance < _PROPORTIONAL * np.abs(value))
    tolerance = np.where(scales, tolerance, truth.tolerance)
    sharp = replace(truth, value=value, tolerance=tolerance, alternatives=others)
    return truth if compare(sharp, truth.value).verdict == "mismatch" else sharp
