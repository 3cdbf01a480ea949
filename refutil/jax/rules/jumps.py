"""Elementwise ops whose result jumps: comparisons, rounding and conversions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jax import lax

from literal import dtypes
from literal.dtypes import DType
from refutil.jax import near_ties
from refutil.jax.ensemble import Array, Runs, aligned, held
from refutil.jax.error_model import unit_roundoff
from refutil.jax.step import Rule, Step


def total_order(values: Array) -> Array:
    """Integers that sort as -NaN < -inf < -0 < +0 < inf < NaN do."""
    if values.dtype != np.float64:
        return values
    bits = np.asarray(values).view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def _comparison(function: Callable[[Array, Array], Array]) -> Rule:
    return lambda step, lhs, rhs: step.flips.note(
        near_ties.compared(function, *aligned(lhs, rhs)), lhs, rhs
    )


def _total_comparison(function: np.ufunc) -> Rule:
    return _comparison(lambda lhs, rhs: function(total_order(lhs), total_order(rhs)))


def _stepped(step: Step, function: Callable[[Array], Array], operand: Runs) -> Runs:
    return step.flips.note(near_ties.stepped(function, operand), operand)


def _round(step: Step, operand: Runs) -> Runs:
    away = step["rounding_method"] == lax.RoundingMethod.AWAY_FROM_ZERO
    return _stepped(step, _round_half_away if away else np.rint, operand)


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _sign(step: Step, operand: Runs) -> Runs:
    if np.iscomplexobj(operand):
        return step.rounded(np.sign(operand), 2 * step.unit * (operand[0] != 0))
    return _stepped(step, lambda x: np.where(x == 0, x, np.sign(x)), operand)


def _convert(step: Step, operand: Runs) -> Runs:
    source, target = step.operand_dtype, step.dtype
    if dtypes.is_bool(target):
        zero = np.zeros(1, operand.dtype)
        return step.flips.note(near_ties.compared(np.not_equal, *aligned(operand, zero)), operand)
    if not dtypes.is_complex(target):
        operand = operand.real
    if dtypes.is_integer(target):
        if not dtypes.is_inexact(source):
            return operand
        return _stepped(step, partial(_saturated, dtype=target), operand)
    result = operand.astype(dtypes.wide_type(target))
    if target.itemsize == 1:  # quantization is meant, where a backend may skip other roundings
        return _stepped(step, lambda x: held(dtypes.round_to(x, target), target), result)
    if dtypes.is_inexact(source) and _holds(target, source):
        return result
    stored = held(dtypes.round_to(result, target), target)
    return step.rounded_unless_exact(np.where(np.isinf(stored), stored, result))


def _holds(target: DType, source: DType) -> bool:
    return unit_roundoff(target) <= unit_roundoff(source) and bool(
        dtypes.finfo(target).maxexp >= dtypes.finfo(source).maxexp
    )


def _saturated(x: Array, dtype: DType) -> Array:
    """Truncates towards zero. NaN gives 0, and a value out of range the nearest limit."""
    low, high = dtypes.integer_range(dtype)
    wide = dtypes.wide_type(dtype)
    too_high = x >= float(high + 1)
    inside = np.where(too_high | np.isnan(x), 0, np.maximum(x, low)).astype(wide)
    return np.where(too_high, wide.type(high), inside)


def _reduce_precision(step: Step, operand: Runs) -> Runs:
    info = dtypes.finfo(step.dtype)
    digits, limit = step["mantissa_bits"] + 1, 2 ** (step["exponent_bits"] - 1)
    if digits > info.nmant and limit >= info.maxexp:  # jax.checkpoint's way to stop a fusion
        return operand

    def reduced(x: Array) -> Array:
        exponent = np.maximum(np.frexp(x)[1], int(info.minexp) + 1)  # subnormals have fewer digits
        steps = np.ldexp(x, digits - exponent)
        whole = np.rint(steps)
        if digits == 1:  # a tie goes to the even bit pattern, whose last bit is now the exponent's
            whole = np.where((np.abs(steps) == 1.5) & (exponent % 2 == 0), np.trunc(steps), whole)
        y: Array = np.ldexp(whole, exponent - digits)
        if limit >= info.maxexp:
            return np.where(np.abs(y) > float(info.max), y * np.inf, y)
        y = np.where(np.abs(y) < 2.0 ** (2 - limit), y * 0, y)
        return np.where(np.abs(y) >= 2.0**limit, y * np.inf, y)

    return _stepped(step, reduced, operand)


def _next_after(step: Step, *operands: Runs) -> Runs:
    stored = (dtypes.round_to(each, step.dtype) for each in aligned(*operands))
    return np.asarray(np.nextafter(*stored))


RULES: dict[str, Rule] = {
    "ceil": lambda step, x: _stepped(step, np.ceil, x),
    "convert_element_type": _convert,
    "eq": _comparison(np.equal),
    "eq_to": _total_comparison(np.equal),
    "floor": lambda step, x: _stepped(step, np.floor, x),
    "ge": _comparison(np.greater_equal),
    "gt": _comparison(np.greater),
    "le": _comparison(np.less_equal),
    "le_to": _total_comparison(np.less_equal),
    "lt": _comparison(np.less),
    "lt_to": _total_comparison(np.less),
    "ne": _comparison(np.not_equal),
    "nextafter": _next_after,
    "reduce_precision": _reduce_precision,
    "round": _round,
    "sign": _sign,
}
