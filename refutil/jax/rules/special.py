"""Functions that a backend approximates, each with the error that it is allowed."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from literal import dtypes
from refutil.jax.ensemble import Array, Runs, aligned, with_noise
from refutil.jax.error_model import working_unit
from refutil.jax.step import Rule, Step


def _approximated(
    function: Callable[..., Array],
    units: float = 3,
    extra: Callable[..., ArrayLike] = lambda *_: 0.0,
) -> Rule:
    """The error is `units` roundoffs of the result, and one of `extra(|result|, *operands)`.

    These are roundoffs of float32 at the most. A narrower type adds two roundings of its own.
    """

    def rule(step: Step, *operands: Runs) -> Runs:
        runs = aligned(*step.with_rounded_constants(operands))
        result = function(*runs)
        size = np.abs(result[0])
        further = np.nan_to_num(extra(size, *(each[0] for each in runs)), posinf=0)
        if np.iscomplexobj(result):  # made of several real functions
            further = further + units * size
        error = working_unit(step.dtype) * (units * size + further)
        return _with_bias(step, step.rounded(result, error + step.unit * size), error)

    return rule


def _with_bias(step: Step, result: Runs, error: Array) -> Runs:
    """An approximation errs one way over whole ranges, so all elements share part of its error."""
    return with_noise(result, np.copysign(error / 2, result[0].real), 0.0, -step.salt)


def _exp2(step: Step, operand: Runs) -> Runs:
    """JAX computes exp(x ln 2), and rounds both ln 2 and the product to the declared type."""
    result = np.exp2(operand)
    error = step.unit * (3 + np.nan_to_num(np.abs(operand[0]))) * np.abs(result[0])
    return _with_bias(step, step.rounded(result, error), error)


def _cube_root(x: Array) -> Array:
    return x ** (1 / 3) if np.iscomplexobj(x) else np.cbrt(x)


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)) if np.iscomplexobj(x) else special.expit(x))


def _logistic_by_exp(step: Step, operand: Runs) -> Runs:
    """XLA divides by 1 + exp(-x) in the declared type, so it gives 0 where that overflows."""
    result = np.asarray(_approximated(_logistic)(step, operand))
    overflows = -operand[0].real > np.log(float(dtypes.finfo(step.dtype).max)) * (1 - step.unit)
    np.copyto(result[1::4], 0, where=overflows)
    return result


def _log_gamma(x: Array) -> Array:
    return np.where(np.isinf(x), np.inf, special.gammaln(x))  # as in C; SciPy keeps -inf


def _sin_pi(x: Array) -> Array:
    """x is brought within a half of zero exactly, before pi is rounded into it."""
    whole = np.rint(x)
    return np.asarray(np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2)))


def _cos_pi(x: Array) -> Array:
    return _sin_pi(0.5 - np.abs(x - 2 * np.rint(x / 2)))


def _in_half_turns(function: Callable[..., Array]) -> Rule:
    return _approximated(lambda *operands: function(*operands) / np.pi)


def _igamma_grad_a(a: Array, x: Array) -> Array:
    """The derivative in `a` of the series P = sum over n of x^(a+n) e^-x / Gamma(a+n+1).

    Past the mean its terms cancel, so there it is the integral of the upper tail instead.
    """
    a, x = np.broadcast_arrays(a, x)
    lower = (x <= np.maximum(a, 1)) & (x > 0) & (a > 0) & (a < np.inf)
    result = np.where(x == 0, 0.0, np.nan)
    result[lower] = _lower_tail_slope(a[lower], x[lower])
    upper = (x > np.maximum(a, 1)) & (a > 0)
    result[upper] = _upper_tail_slope(a[upper], x[upper])
    return result


def _lower_tail_slope(a: Array, x: Array) -> Array:
    total, term = np.zeros_like(x), np.exp(a * np.log(x) - x - special.gammaln(a + 1))
    for n in range(1, 40 + int(10 * np.sqrt(x.max(initial=0)))):
        total += term * (np.log(x) - special.digamma(a + n))
        term *= x / (a + n)
    return total


def _upper_tail_slope(a: Array, x: Array) -> Array:
    """By the trapezoid rule, after a change of variable that makes it converge fast."""
    total, spacing, scale = np.zeros_like(x), 1 / 16, np.sqrt(np.maximum(a, 1))
    for s in np.arange(-4, 5, spacing):
        offset = scale * np.exp(s - np.exp(-s))
        log_t = np.log(x + offset)
        density = np.exp((a - 1) * log_t - x - offset - special.gammaln(a))
        total -= density * (log_t - special.digamma(a)) * offset * (1 + np.exp(-s)) * spacing
    return total


def _through_exponent(size: Array, x: Array) -> Array:
    """For a result worked out as exp(x + c), where the sum is rounded."""
    return np.asarray(size * np.abs(x))


def _near_poles(size: Array, x: Array) -> Array:
    """The gamma functions subtract terms of about this size, and reflect with sin(pi x)."""
    return np.asarray(24 + np.where(x < 0, (1 + np.abs(x)) * (size + np.abs(np.log(-x))), 0))


def _through_log_gamma(size: Array, *operands: Array) -> Array:
    """For a result worked out as the exponential of a sum of logarithms and log-gammas."""
    total = sum(np.abs(each) for each in operands)
    logs = sum(np.abs(np.log(each)) for each in operands)
    return np.asarray(size * (1 + total) * (2 + logs))


def _upper_gamma(size: Array, a: Array, x: Array) -> Array:
    """Up to the mean, this tail is worked out as 1 minus the other."""
    return _through_log_gamma(np.where(x < np.maximum(a, 1), 1, size), a, x)


def _beta(size: Array, a: Array, b: Array, x: Array) -> Array:
    """Past the mean, likewise."""
    return _through_log_gamma(np.where(x * (a + b + 2) < a + 1, size, 1), a, b, x)


def _polygamma(size: Array, order: Array, x: Array) -> Array:
    return np.where(order == 0, _near_poles(size * size, x), size * order * np.log1p(order) * 4)


RULES: dict[str, Rule] = {
    "acos": _approximated(np.arccos),
    "acosh": _approximated(np.arccosh),
    "acospi": _in_half_turns(np.arccos),
    "asin": _approximated(np.arcsin),
    "asinh": _approximated(np.arcsinh),
    "asinpi": _in_half_turns(np.arcsin),
    "atan": _approximated(np.arctan),
    "atan2": _approximated(np.arctan2),
    "atan2pi": _in_half_turns(np.arctan2),
    "atanh": _approximated(np.arctanh),
    "atanpi": _in_half_turns(np.arctan),
    "bessel_i0e": _approximated(special.i0e, 6),
    "bessel_i1e": _approximated(special.i1e, 10),
    "cbrt": _approximated(_cube_root),
    "cos": _approximated(np.cos),
    "cosh": _approximated(np.cosh, extra=_through_exponent),
    "cospi": _approximated(_cos_pi),
    "digamma": _approximated(special.digamma, extra=lambda y, x: _near_poles(y * y, x)),
    "erf": _approximated(special.erf),
    "erf_inv": _approximated(special.erfinv, extra=lambda y, x: np.exp(y * y) * x * x),
    "erfc": _approximated(special.erfc, 6, lambda y, x: y * np.maximum(x, 0) ** 2),
    "exp": _approximated(np.exp),
    "exp2": _exp2,
    "exp2m1": _approximated(lambda x: np.expm1(x * np.log(2)), extra=_through_exponent),
    "expm1": _approximated(np.expm1),
    "igamma": _approximated(special.gammainc, extra=_through_log_gamma),
    "igamma_grad_a": _approximated(_igamma_grad_a, 16, _through_log_gamma),
    "igammac": _approximated(special.gammaincc, extra=_upper_gamma),
    "lgamma": _approximated(_log_gamma, extra=_near_poles),
    "log": _approximated(np.log),
    "log1p": _approximated(special.log1p),
    "log2": _approximated(np.log2),
    "log2p1": _approximated(lambda x: special.log1p(x) / np.log(2)),
    "logistic": _logistic_by_exp,
    "polygamma": _approximated(special.polygamma, 16, _polygamma),
    "pow": _approximated(
        np.power, extra=lambda z, x, y: np.iscomplexobj(x) * z * np.abs(y * np.log(x))
    ),
    "regularized_incomplete_beta": _approximated(
        special.betainc, 16, lambda *args: 4 * _beta(*args)
    ),
    "rsqrt": _approximated(lambda x: 1 / np.sqrt(x), 2),
    "sin": _approximated(np.sin),
    "sinh": _approximated(np.sinh, extra=_through_exponent),
    "sinpi": _approximated(_sin_pi),
    "sqrt": _approximated(np.sqrt, 1),
    "tan": _approximated(np.tan),
    "tanh": _approximated(np.tanh),
    "tanpi": _approximated(lambda x: _sin_pi(x) / _cos_pi(x)),
    "zeta": _approximated(special.zeta, 8, lambda y, s, q: 2 * y * s),
}
