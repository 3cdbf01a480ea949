"""Adds the noise of a function that a backend approximates: its budget, or what was asked for."""

from collections.abc import Callable

import numpy as np

from literal import dtypes
from refutil.numerics.budgets import Budget
from refutil.numerics.ensemble import Array, Runs, aligned, with_noise
from refutil.numerics.error_model import format_unit, unit_roundoff, working_unit
from refutil.numerics.live_node import LiveNode

_SHARED = 0.5  # of an approximation's error goes the same way in all elements


def approximated(function: Callable[..., Array], node: LiveNode, *operands: Runs) -> Runs:
    """The attribute "accuracy" is None, "highest" or a tolerance (atol, rtol, ulps)."""
    runs = aligned(*node.with_rounded_constants(operands))
    result = function(*runs)
    if not node.rounds:
        return result
    size, clean = np.abs(result[0]), [each[0] for each in runs]
    if isinstance(node.get("accuracy"), tuple):
        return node.rounded(with_requested_error(node, result, size))
    budget = node.get("budget") or node.model.budgets.get(node.definition.primitive, Budget())
    is_complex = np.iscomplexobj(result)
    unit = max(working_unit(node.dtype), format_unit(node.model.approximates_in))
    further = np.nan_to_num(budget.extra(size, *clean), posinf=0)
    # A complex function is made of several real ones.
    error = unit * ((1 + is_complex) * budget.units * size + further)
    if node.model.approximates_in:
        error = error + np.minimum(size, node.model.flushes_below)
    if not budget.is_biased:
        return node.rounded(result, error + node.unit * size)
    if budget.formula is None or is_complex or node.get("accuracy") == "highest":
        return with_error(node, result, error, node.unit * size)
    cheap = unit * np.nan_to_num(budget.formula(size, *clean), posinf=0)
    lost = _is_lost(size, cheap)
    error = np.where(lost, error, np.maximum(error, cheap))
    return _with_zeros(with_error(node, result, error, node.unit * size), lost)


def with_error(node: LiveNode, result: Runs, error: Array, unshared: Array | float = 0.0) -> Runs:
    """An approximation errs one way over whole ranges, so all elements share part of its error."""
    result = node.rounded(result, error + unshared)
    return with_noise(result, np.copysign(_SHARED * error, result[0].real), 0.0, -node.salt)


def with_requested_error(node: LiveNode, result: Runs, size: Array) -> Runs:
    """The error that the node's own tolerance allows, if it has one. All of it may go one way."""
    if not isinstance(accuracy := node.get("accuracy"), tuple):
        return result
    atol, rtol, ulps = accuracy
    # The operand keeps its declared type even where the result is worked out in a wider one.
    error = atol + rtol * size + ulps * dtypes.ulp_size(size, node.operand_dtype)
    # float64's noise stands for errors that are several times smaller.
    error *= unit_roundoff(node.dtype) / dtypes.unit_roundoff(node.dtype)
    outward = np.copysign(error, result[0].real)
    result = with_noise(result, _SHARED * outward, 0.0, -node.salt)
    result = with_noise(result, _SHARED * error, 1.0, -node.salt)
    return with_noise(result, (1 + _SHARED) * error, result[0] + 2, -node.salt)


def _is_lost(size: Array, cheap: Array) -> Array:
    """Where a formula cancels altogether, and gives zero."""
    return np.asarray(size < (1 + _SHARED) * cheap)


def _with_zeros(result: Runs, lost: Array) -> Runs:
    """Zero goes in a few runs, and the rest stay accurate.

    Noise of the formula's size would swamp these values, and leave their logarithm or reciprocal no
    bound. A run that takes the logarithm of zero is left out, so the tail is still held tightly.
    """
    if lost.any():
        np.copyto(result[1::4], 0, where=lost)
    return result
