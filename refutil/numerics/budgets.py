"""How far a backend's approximation of each special function may be from the true one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from refutil.numerics.ensemble import Array


class Budget(NamedTuple):
    """An error of `units` roundoffs of the result, plus one of `extra(|result|, *operands)`.

    `formula` takes the same arguments. It is the error of the usual cheap formulas for the
    function, and counts where it is larger, unless the program asks for the highest accuracy.

    These are roundoffs of float32 at the most. A narrower type adds two roundings of its own.
    An error that comes from rounding, and not from an approximation, is not biased.
    """

    units: float = 3
    extra: Callable[..., ArrayLike] = lambda *_: 0.0
    formula: Callable[..., ArrayLike] | None = None
    is_biased: bool = True


def _ulps(count: int) -> float:
    """In roundoffs. A ULP is between one and two of them, depending on the place in the binade."""
    return 1.5 * count


def _beside_one(roundoffs: float) -> Callable[..., float]:
    """For a result worked out as the difference of 1 and another function."""
    return lambda *_: roundoffs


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


# A function that is not listed has the default budget, which is 2 ULPs. Counts of ULPs are from the
# CUDA C++ Programming Guide: the larger of its bounds for single and double precision.
BUDGETS = {
    "acosh": Budget(_ulps(4)),
    "asinh": Budget(_ulps(3)),
    "atan2": Budget(_ulps(3)),
    "atanh": Budget(_ulps(3)),
    "bessel_i0e": Budget(6),
    "bessel_i1e": Budget(10),
    "cosh": Budget(extra=_through_exponent),
    "digamma": Budget(extra=lambda y, x: _near_poles(y * y, x)),
    # As 1 - erfc(x).
    "erf": Budget(formula=_beside_one(2)),
    "erf_inv": Budget(_ulps(5), lambda y, x: np.exp(y * y) * x * x),
    # As 1 - erf(x).
    "erfc": Budget(_ulps(5), lambda y, x: y * np.maximum(x, 0) ** 2, _beside_one(3)),
    # As exp2(x log2(e)).
    "exp": Budget(formula=lambda y, x: 3 * y + _through_exponent(y, x)),
    "exp2m1": Budget(extra=_through_exponent),
    "igamma": Budget(extra=_through_log_gamma),
    "igamma_grad_a": Budget(16, _through_log_gamma),
    "igammac": Budget(extra=_upper_gamma),
    "lgamma": Budget(_ulps(6), _near_poles),
    # As (1 + tanh(x / 2)) / 2.
    "logistic": Budget(formula=_beside_one(1.5)),
    "polygamma": Budget(16, _polygamma),
    "pow": Budget(_ulps(4), lambda z, x, y: np.iscomplexobj(x) * z * np.abs(y * np.log(x))),
    "regularized_incomplete_beta": Budget(16, lambda *args: 4 * _beta(*args)),
    "sinh": Budget(_ulps(3), _through_exponent),
    "sqrt": Budget(1),
    "tan": Budget(_ulps(4)),
    # As 2 logistic(2x) - 1, or (e^2x - 1) / (e^2x + 1).
    "tanh": Budget(formula=_beside_one(2)),
    "zeta": Budget(8, lambda y, s, q: 2 * y * s),
}
