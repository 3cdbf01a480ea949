"""Functions that a backend approximates. `budgets` has the error that each is allowed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from literal import dtypes
from literal.extras import import_extra
from refutil.extended_precision import erf, erfc, erfinv, log1p, pi_for
from refutil.numerics.approximation import approximated, with_error, with_requested_error
from refutil.numerics.ensemble import Array, Runs
from refutil.numerics.live_node import LiveNode, Primitive


def _scipy(name: str) -> Callable[..., Array]:
    """Imported on use, as TFLite's kernels need NumPy alone."""
    return lambda *operands: getattr(import_extra("scipy.special", "jax"), name)(*operands)


def _in_float64(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a run in long doubles, where the function's budget covers SciPy's own error too."""

    def evaluate(x: Array) -> Array:
        return function(x.astype(np.float64)).astype(x.dtype)

    return evaluate


_digamma, _expit, _gammaln = map(_scipy, ("digamma", "expit", "gammaln"))


def _exp2(node: LiveNode, operand: Runs) -> Runs:
    """JAX computes exp(x ln 2), and rounds both ln 2 and the product to the declared type."""
    result = np.exp2(operand)
    if not node.rounds:
        return result
    size = np.abs(result[0])
    error = node.unit * (3 + np.nan_to_num(np.abs(operand[0]))) * size
    return with_error(node, with_requested_error(node, result, size), error)


def _cube_root(x: Array) -> Array:
    return x ** (1 / x.real.dtype.type(3)) if np.iscomplexobj(x) else np.cbrt(x)


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)) if np.iscomplexobj(x) else _expit(x))


def _logistic_by_exp(node: LiveNode, operand: Runs) -> Runs:
    """XLA divides by 1 + exp(-x) in the declared type, so it gives 0 where that overflows."""
    result = np.asarray(approximated(_logistic, node, operand))
    overflows = -operand[0].real > np.log(float(dtypes.finfo(node.dtype).max)) * (1 - node.unit)
    np.copyto(result[1::4], 0, where=overflows)
    return result


def _log_gamma(x: Array) -> Array:
    return np.where(np.isinf(x), np.inf, _gammaln(x))  # as in C; SciPy keeps -inf


def _sin_pi(x: Array) -> Array:
    """x is brought within a half of zero exactly, before pi is rounded into it."""
    whole = np.rint(x)
    return np.asarray(np.sin(pi_for(x) * (x - whole)) * (1 - 2 * (whole % 2)))


def _cos_pi(x: Array) -> Array:
    return _sin_pi(0.5 - np.abs(x - 2 * np.rint(x / 2)))


def _in_half_turns(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *operands: function(*operands) / pi_for(operands[0])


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
    total, term = np.zeros_like(x), np.exp(a * np.log(x) - x - _gammaln(a + 1))
    for n in range(1, 40 + int(10 * np.sqrt(x.max(initial=0)))):
        total += term * (np.log(x) - _digamma(a + n))
        term *= x / (a + n)
    return total


def _upper_tail_slope(a: Array, x: Array) -> Array:
    """By the trapezoid rule, after a change of variable that makes it converge fast."""
    total, spacing, scale = np.zeros_like(x), 1 / 16, np.sqrt(np.maximum(a, 1))
    for s in np.arange(-4, 5, spacing):
        offset = scale * np.exp(s - np.exp(-s))
        log_t = np.log(x + offset)
        density = np.exp((a - 1) * log_t - x - offset - _gammaln(a))
        total -= density * (log_t - _digamma(a)) * offset * (1 + np.exp(-s)) * spacing
    return total


_IN_NUMPY = (
    "acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 log log2 sin sinh sqrt tan tanh"
)
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _IN_NUMPY.split()},
    **{
        f"{name}pi": _in_half_turns(getattr(np, name)) for name in ("acos", "asin", "atan", "atan2")
    },
    "bessel_i0e": _in_float64(_scipy("i0e")),
    "bessel_i1e": _in_float64(_scipy("i1e")),
    "cbrt": _cube_root,
    "cospi": _cos_pi,
    "digamma": _in_float64(_digamma),
    "erf": erf,
    "erf_inv": erfinv,
    "erfc": erfc,
    "exp2m1": lambda x: np.expm1(x * np.log(x.dtype.type(2))),
    "igamma": _scipy("gammainc"),
    "igamma_grad_a": _igamma_grad_a,
    "igammac": _scipy("gammaincc"),
    "lgamma": _in_float64(_log_gamma),
    "log1p": log1p,
    "log2p1": lambda x: log1p(x) / np.log(x.dtype.type(2)),
    "polygamma": _scipy("polygamma"),
    "pow": np.float_power,  # np.power takes a root for one exponent of 0.5, and so fails on -inf
    "regularized_incomplete_beta": _scipy("betainc"),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sinpi": _sin_pi,
    "tanpi": lambda x: _sin_pi(x) / _cos_pi(x),
    "zeta": _scipy("zeta"),
}

PRIMITIVES: dict[str, Primitive] = {
    **{name: partial(approximated, function) for name, function in _FUNCTIONS.items()},
    "approximate": lambda node, *operands: approximated(node["function"], node, *operands),
    "exp2": _exp2,
    "logistic": _logistic_by_exp,
}
