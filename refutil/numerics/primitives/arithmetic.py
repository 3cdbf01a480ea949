"""Elementwise arithmetic."""

from collections.abc import Callable

import numpy as np

from literal import dtypes
from refutil.numerics import near_ties
from refutil.numerics.ensemble import Array, Runs, aligned, varies, with_noise
from refutil.numerics.live_node import DRIFT_SALT, LiveNode, Primitive
from refutil.numerics.pieces.decisions import anywhere


def exact(function: Callable[..., Array]) -> Primitive:
    return lambda node, *operands: function(*aligned(*operands))


def _correctly_rounded(function: Callable[..., Array]) -> Primitive:
    def evaluate(node: LiveNode, *operands: Runs) -> Runs:
        return node.rounded_unless_exact(function(*aligned(*node.with_rounded_constants(operands))))

    return evaluate


def _add(node: LiveNode, *operands: Runs, function: np.ufunc = np.add) -> Runs:
    lhs, rhs = aligned(*node.with_rounded_constants(operands))
    result: Runs = function(lhs, rhs)
    if not node.rounds:
        return result
    if node.fits(result):
        return node.model.with_flushes(result, node.dtype)
    return _with_drift(node, node.rounded(result), lhs[0], rhs[0])


def _with_drift(node: LiveNode, result: Runs, lhs: Array, rhs: Array) -> Runs:
    """A running sum rounds one way whenever it takes the same small term, or loses a tiny one.

    So this noise is keyed by the term, and adds up over a loop.
    """
    left, right, total = np.abs(lhs), np.abs(rhs), np.abs(result[0])
    size = np.minimum(left, right)
    small = (size > 0) & (size < total / 16)
    if not small.any():
        return result
    term, rounding = np.where(left < right, lhs, rhs), node.unit * total
    signed = np.copysign(size, term.real) if np.iscomplexobj(term) else term
    error = np.maximum(np.minimum(signed, rounding), -rounding) * small
    return with_noise(result, error, np.where(size < rounding, 0, term), DRIFT_SALT)


def _divide(node: LiveNode, *operands: Runs) -> Runs:
    lhs, rhs = aligned(*node.with_rounded_constants(operands))
    if not dtypes.is_inexact(node.dtype):
        quotient = (lhs - np.fmod(lhs, rhs)) // rhs
        return np.asarray(np.where(rhs == 0, ~np.zeros_like(quotient), quotient))
    result: Runs = lhs / rhs
    if not node.rounds:
        return result
    if not np.iscomplexobj(rhs) and not anywhere(
        "not a power of two", lambda: (np.abs(np.frexp(rhs[-1])[0]) != 0.5).any()
    ):
        return node.rounded_unless_exact(result)
    # Compilers multiply by a rounded reciprocal, whose error all its quotients share.
    return with_noise(node.rounded(result), node.unit * result[0].real, rhs[0], node.salt)


def _remainder(node: LiveNode, *operands: Runs) -> Runs:
    lhs, rhs = aligned(*operands)
    result: Runs = np.fmod(lhs, rhs)
    if not dtypes.is_inexact(node.dtype):
        return np.where(rhs == 0, lhs, result)
    if not anywhere("noise", lambda: varies(result)):
        return result
    ratio = lhs / rhs
    fraction, whole = np.modf(near_ties.stretched(ratio))
    node.flips.note(whole, lhs)
    return np.where(np.abs(whole - np.trunc(ratio)) > 0, fraction * rhs, result)


def _integer_power(node: LiveNode, base: Runs) -> Runs:
    exponent = node["y"]
    result: Runs = base**exponent
    if not node.rounds or exponent in (0, 1, 2):
        return node.rounded_unless_exact(result)
    # Each squaring doubles the error so far.
    return node.rounded(result, node.unit * abs(exponent) / 2 * np.abs(result[0]))


def _power_of_integers(base: Runs, exponent: Runs) -> Runs:
    """It wraps. A negative exponent gives 0, unless the base is 1 or -1."""
    result = base.astype(np.uint64) ** exponent.astype(np.uint64)
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, result)


def _multiply_add(node: LiveNode, *operands: Runs) -> Runs:
    """Fused or not."""
    lhs, rhs, term = aligned(*node.with_rounded_constants(operands))
    return node.rounded_unless_exact(node.rounded_unless_exact(lhs * rhs) + term)


def _polynomial(node: LiveNode, *operands: Runs) -> Runs:
    """By Horner's rule. The coefficients run from the constant term up."""
    x, *coefficients = aligned(*node.with_rounded_constants(operands))
    result = coefficients.pop()
    for coefficient in reversed(coefficients):
        result = node.rounded_unless_exact(node.rounded_unless_exact(result * x) + coefficient)
    return result


def _one_minus_square(node: LiveNode, x: Runs) -> Runs:
    return node.rounded_unless_exact(
        node.rounded_unless_exact(1 + x) * node.rounded_unless_exact(1 - x)
    )


def _absolute(node: LiveNode, operand: Runs) -> Runs:
    result = np.abs(operand)
    if np.iscomplexobj(operand):
        return node.rounded(result, 2 * node.unit * result[0])
    return result


def _smaller(lhs: Runs, rhs: Runs) -> Runs:
    return -near_ties.larger(-lhs, -rhs) if lhs.dtype == np.float64 else np.minimum(lhs, rhs)


def _complex(real: Runs, imaginary: Runs) -> Runs:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.complex128)
    result.real, result.imag = real, imaginary
    return result


def _select(which: Runs, *cases: Runs) -> Runs:
    result = cases[0]
    for index, case in enumerate(cases[1:], 1):
        result = np.where(which >= index, case, result)
    return result


PRIMITIVES: dict[str, Primitive] = {
    "abs": _absolute,
    "add": _add,
    "clamp": exact(lambda low, x, high: _smaller(near_ties.larger(x, low), high)),
    "complex": exact(_complex),
    "conj": exact(np.conj),
    "div": _divide,
    "fma": _correctly_rounded(lambda lhs, rhs, term: lhs * rhs + term),
    "fmuladd": _multiply_add,
    "imag": exact(np.imag),
    "integer_pow": _integer_power,
    "is_finite": exact(np.isfinite),
    "max": exact(near_ties.larger),
    "min": exact(_smaller),
    "mul": _correctly_rounded(np.multiply),
    "neg": exact(np.negative),
    "one_minus_square": _one_minus_square,
    "polynomial": _polynomial,
    "power_of_integers": exact(_power_of_integers),
    "real": exact(np.real),
    "rem": _remainder,
    "select_n": exact(_select),
    "square": _correctly_rounded(np.square),
    "sub": lambda node, lhs, rhs: _add(node, lhs, rhs, function=np.subtract),
}
