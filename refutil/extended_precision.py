"""`np.longdouble` as a judge of float64, and the functions that SciPy lacks in that type.

Each function gives float64 arrays to SciPy, and works long doubles out to a few of their ULPs.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal.extras import import_extra

Array: TypeAlias = NDArray[Any]

# On Windows and on Apple's processors a long double is a float64.
IS_AVAILABLE = bool(np.finfo(np.longdouble).nmant >= 63)

_PI = 4 * np.arctan(np.longdouble(1))
_SERIES_BELOW, _SERIES_TERMS = 0.5, 16
_SPACING, _NODES = 7 / 16, 16  # the error of the trapezoid rule is exp(-(pi / spacing)^2)
_UNDERFLOWS = 110.0  # erfc is zero from here on, even as a long double


def is_extended(values: Array) -> bool:
    return IS_AVAILABLE and values.dtype.type in (np.longdouble, np.clongdouble)


def pi_for(values: Array) -> Any:
    """Pi, as precise as `values`."""
    return _PI if is_extended(values) else np.pi


def _scipy() -> Any:
    return import_extra("scipy.special", "sweep")


def _or_scipy(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    @wraps(function)
    def either(x: Array) -> Array:
        if is_extended(x) and not np.iscomplexobj(x):
            with np.errstate(all="ignore"):
                return function(x.reshape(-1)).reshape(x.shape)
        return np.asarray(getattr(_scipy(), function.__name__)(x))

    return either


@_or_scipy
def log1p(x: Array) -> Array:
    return np.asarray(np.log1p(x))


@_or_scipy
def erf(x: Array) -> Array:
    near = np.abs(x) < _SERIES_BELOW
    result = np.empty_like(x)
    result[near] = _erf_series(x[near])
    result[~near] = np.copysign(1 - _erfc_tail(np.abs(x[~near])), x[~near])
    return result


@_or_scipy
def erfc(x: Array) -> Array:
    near = np.abs(x) < _SERIES_BELOW
    result, tail = np.empty_like(x), _erfc_tail(np.abs(x[~near]))
    result[near] = 1 - _erf_series(x[near])
    result[~near] = np.where(x[~near] < 0, 2 - tail, tail)
    return result


@_or_scipy
def erfinv(x: Array) -> Array:
    """One step of Newton's method from float64's result. Near 1 it solves for the tail."""
    size = np.abs(x)
    is_tail, special = size > 0.5, _scipy()
    rough = np.where(
        is_tail, special.erfcinv(np.float64(1 - size)), special.erfinv(np.float64(size))
    )
    y = rough.astype(np.longdouble)
    excess = np.where(is_tail, (1 - size) - erfc(y), erf(y) - size)
    step = excess * np.sqrt(_PI) / 2 * np.exp(y * y)
    return np.asarray(np.copysign(np.where(np.isfinite(y), y - step, y), x))


def _erf_series(x: Array) -> Array:
    total, square = np.zeros_like(x), x * x
    for n in reversed(range(_SERIES_TERMS)):
        total = 1 / np.longdouble(math.factorial(n) * (2 * n + 1)) - square * total
    return np.asarray(2 / np.sqrt(_PI) * x * total)


def _erfc_tail(x: Array) -> Array:
    """The trapezoid rule on erfc x = (2x / pi) * integral of exp(-x^2 - t^2) / (x^2 + t^2) dt.

    The last term is for the integrand's pole, which matters while it is near the real line.
    """
    x = np.minimum(x, _UNDERFLOWS)
    square, total = x * x, np.zeros_like(x)
    for t in np.arange(_NODES, 0, -1, dtype=np.longdouble) * _SPACING:
        total += np.exp(-t * t) / (square + t * t)
    total += 1 / (2 * square)
    head = x.astype(np.float32).astype(np.longdouble)  # its square is exact
    gaussian = np.exp(-head * head) * np.exp((head - x) * (head + x))
    pole = np.where(x < _PI / _SPACING, 2 / np.expm1(2 * _PI * x / _SPACING), 0)
    return np.asarray(2 * _SPACING / _PI * x * gaussian * total - pole)
