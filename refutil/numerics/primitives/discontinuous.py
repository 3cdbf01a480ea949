"""Elementwise ops whose result jumps: comparisons, rounding and conversions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics import near_ties
from refutil.numerics.ensemble import Array, Runs, aligned, held, per_run, with_noise
from refutil.numerics.error_model import flushes, underflow_error, unit_roundoff
from refutil.numerics.live_node import LiveNode, Primitive


def total_order(values: Array) -> Array:
    """Integers that sort as -NaN < -inf < -0 < +0 < inf < NaN do."""
    if values.dtype != np.float64:
        return values
    bits = np.asarray(values).view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def _comparison(function: Callable[[Array, Array], Array]) -> Primitive:
    return lambda node, lhs, rhs: node.flips.note(
        near_ties.compared(function, *aligned(lhs, rhs)), lhs, rhs
    )


def _total_comparison(function: np.ufunc) -> Primitive:
    return _comparison(lambda lhs, rhs: function(total_order(lhs), total_order(rhs)))


def _stepped(node: LiveNode, function: Callable[[Array], Array], operand: Runs) -> Runs:
    return node.flips.note(near_ties.stepped(function, operand), operand)


def _round(node: LiveNode, operand: Runs) -> Runs:
    return _stepped(node, _round_half_away if node["ties_away"] else np.rint, operand)


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _sign(node: LiveNode, operand: Runs) -> Runs:
    if np.iscomplexobj(operand):
        return node.rounded(np.sign(operand), 2 * node.unit * (operand[0] != 0))
    return _stepped(node, lambda x: np.where(x == 0, x, np.sign(x)), operand)


def _convert(node: LiveNode, operand: Runs) -> Runs:
    source, target = node.operand_dtype, node.dtype
    if dtypes.is_bool(target):
        zero = np.zeros(1, operand.dtype)
        return node.flips.note(near_ties.compared(np.not_equal, *aligned(operand, zero)), operand)
    if not dtypes.is_complex(target):
        operand = operand.real
    if dtypes.is_integer(target):
        if not dtypes.is_inexact(source):
            return operand
        return _stepped(node, partial(dtypes.truncate_to, dtype=target), operand)
    result = operand.astype(dtypes.wide_type(target))
    if target.itemsize == 1:  # quantization is meant, where a backend may skip other roundings
        return _stepped(node, lambda x: held(dtypes.round_to(x, target), target), result)
    if dtypes.is_inexact(source) and _holds(target, source):
        return result
    stored = held(dtypes.round_to(result, target), target)
    return node.rounded_unless_exact(np.where(np.isinf(stored), stored, result))


def _holds(target: DType, source: DType) -> bool:
    return unit_roundoff(target) <= unit_roundoff(source) and bool(
        dtypes.finfo(target).maxexp >= dtypes.finfo(source).maxexp
    )


def _reduce_precision(node: LiveNode, operand: Runs) -> Runs:
    info = dtypes.finfo(node.dtype)
    digits, limit = node["mantissa_bits"] + 1, 2 ** (node["exponent_bits"] - 1)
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

    return _stepped(node, reduced, operand)


def _next_after(node: LiveNode, *operands: Runs) -> Runs:
    """A backend that flushes subnormals takes any two as equal, and may so give any other."""
    start, goal = aligned(*operands)
    stored = (dtypes.round_to(each, node.dtype) for each in (start, goal))
    result = held(np.nextafter(*stored), node.dtype)
    if not (node.is_noisy and flushes(node.dtype)):
        return result
    least = underflow_error(node.dtype)
    are_tiny = (np.maximum(np.abs(start), np.abs(goal)) < least) & (start != 0)
    return near_ties.either(result, np.where(are_tiny, least, result))


def _step_function(node: LiveNode, *operands: Runs) -> Runs:
    """A NumPy function of whole arrays that is exact, but in which the least error may jump."""
    result = per_run(node["function"], *map(near_ties.stretched, operands))
    return node.flips.note(held(result, node.dtype), *operands)


def _either(node: LiveNode, first: Runs, second: Runs) -> Runs:
    """A backend may give either value of each element, so each noisy run picks at random."""
    places = np.arange(first[0].size).reshape(node.shape)
    coins = with_noise(np.zeros((1, *node.shape)), 1.0, places, node.salt)
    return node.flips.note(np.where(coins > 0, second, first))


PRIMITIVES: dict[str, Primitive] = {
    "ceil": lambda node, x: _stepped(node, np.ceil, x),
    "convert_element_type": _convert,
    "either": _either,
    "eq": _comparison(np.equal),
    "eq_to": _total_comparison(np.equal),
    "floor": lambda node, x: _stepped(node, np.floor, x),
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
    "step_function": _step_function,
    "within_reach": lambda node, x: near_ties.within_reach(node["points"], x),
}
