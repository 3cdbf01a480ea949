"""The named references: each in float64, and again in mpmath."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from literal.extras import import_extra
from refutil.sweep.inputs import Array


@dataclass(frozen=True)
class Named:
    float64: Callable[..., Array]
    precise: Callable[..., Any] | str | None
    """A function of an mpmath context and the operands, or its name there; None if exact."""
    arity: int = 1
    integer: Callable[..., Array] | None = None
    """The op from integers to integers, before it wraps, where XLA has one."""
    lost: Callable[..., ArrayLike] = lambda *operands: np.nan
    """Where float64 gives a tie: the sign of what it lost, or NaN to ask mpmath, which is slow."""


def _scipy(name: str) -> Callable[[Array], Array]:
    return lambda x: getattr(import_extra("scipy.special", "sweep"), name)(x)


def _logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1.0) / (1 + small))


def _gated(x: Array, gate: Array) -> Array:
    """x * gate, with its limit at minus infinity."""
    return np.asarray(np.maximum(x, np.finfo(np.float64).min) * gate)


def _gelu_tanh(x: Array) -> Array:
    # (1 + tanh(z)) / 2 is logistic(2z), which does not cancel.
    return _gated(x, _logistic(np.sqrt(8 / np.pi) * (x + 0.044715 * x * x * x)))


def _precise_gelu_tanh(mp: Any, x: Any) -> Any:
    return x * mp.sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


def _precise_logaddexp(mp: Any, x: Any, y: Any) -> Any:
    return max(x, y) + mp.log1p(mp.exp(-abs(x - y)))


def _nothing(*operands: Array) -> float:
    return 0.0


def _lost_in_sum(x: Array, y: Array) -> Array:
    """Knuth's two-sum."""
    share = (x + y) - x
    return np.asarray((x - ((x + y) - share)) + (y - share))


def _lost_in_gate(x: Array) -> Array:
    """Near 0 a gate rounds to 1/2, and the true result is above x / 2."""
    return np.where(np.abs(x) < 2.0**-50, 1.0, np.nan)


def _maximum(x: Array, y: Array) -> Array:
    """IEEE 754's maximum: NaN wins, and +0 is above -0, which NumPy leaves open."""
    return np.where((x == y) & np.signbit(x), y, np.where(x == y, x, np.maximum(x, y)))


def _integer_divide(x: Array, y: Array) -> Array:
    return np.where(y == 0, -1, (x - np.fmod(x, y)) // y)


def _integer_remainder(x: Array, y: Array) -> Array:
    return np.where(y == 0, x, np.fmod(x, y))


NAMED: dict[str, Named] = {
    "abs": Named(np.absolute, lambda mp, x: abs(x), integer=np.absolute, lost=_nothing),
    "acos": Named(np.arccos, "acos"),
    "acosh": Named(np.arccosh, "acosh"),
    "asin": Named(np.arcsin, "asin"),
    "asinh": Named(np.arcsinh, "asinh"),
    "atan": Named(np.arctan, "atan"),
    "atanh": Named(np.arctanh, "atanh"),
    "cbrt": Named(np.cbrt, lambda mp, x: mp.sign(x) * mp.cbrt(abs(x))),
    "ceil": Named(np.ceil, None),
    "cos": Named(np.cos, "cos"),
    "cosh": Named(np.cosh, "cosh"),
    "erf": Named(_scipy("erf"), "erf"),
    "erfc": Named(_scipy("erfc"), "erfc"),
    "erfinv": Named(lambda x: np.copysign(_scipy("erfinv")(x), x), "erfinv"),
    "exp": Named(np.exp, "exp"),
    "exp2": Named(np.exp2, lambda mp, x: 2**x),
    "expm1": Named(np.expm1, "expm1"),
    "floor": Named(np.floor, None),
    "gelu": Named(
        lambda x: _gated(x, _scipy("erfc")(-x / np.sqrt(2)) / 2),
        lambda mp, x: x * mp.ncdf(x),
        lost=_lost_in_gate,
    ),
    "gelu_tanh": Named(_gelu_tanh, _precise_gelu_tanh, lost=_lost_in_gate),
    "identity": Named(np.positive, lambda mp, x: x, integer=np.positive, lost=_nothing),
    "log": Named(np.log, "ln"),
    "log10": Named(np.log10, "log10"),
    "log1p": Named(np.log1p, "log1p"),
    "log2": Named(np.log2, lambda mp, x: mp.log(x, 2)),
    "logistic": Named(_logistic, "sigmoid"),
    "negative": Named(np.negative, lambda mp, x: -x, integer=np.negative, lost=_nothing),
    "reciprocal": Named(np.reciprocal, lambda mp, x: 1 / x),
    "relu": Named(lambda x: np.where(x <= 0, 0.0, x), None),
    "rint": Named(np.rint, None),
    "rsqrt": Named(lambda x: 1 / np.sqrt(x), lambda mp, x: 1 / mp.sqrt(x)),
    "silu": Named(
        lambda x: _gated(x, _logistic(x)), lambda mp, x: x * mp.sigmoid(x), lost=_lost_in_gate
    ),
    "sin": Named(np.sin, "sin"),
    "sinh": Named(np.sinh, "sinh"),
    "softplus": Named(lambda x: np.logaddexp(x, 0), lambda mp, x: _precise_logaddexp(mp, x, 0)),
    "sqrt": Named(np.sqrt, "sqrt"),
    "square": Named(np.square, lambda mp, x: x * x, integer=np.square, lost=_nothing),
    "tan": Named(np.tan, "tan"),
    "tanh": Named(np.tanh, "tanh"),
    "trunc": Named(np.trunc, None),
    "add": Named(np.add, "fadd", 2, np.add, _lost_in_sum),
    "atan2": Named(np.arctan2, "atan2", 2),
    "copysign": Named(np.copysign, None, 2),
    "divide": Named(np.divide, "fdiv", 2, _integer_divide, _nothing),
    "fmod": Named(np.fmod, None, 2, _integer_remainder),
    "hypot": Named(np.hypot, "hypot", 2),
    "logaddexp": Named(np.logaddexp, _precise_logaddexp, 2),
    "maximum": Named(_maximum, lambda mp, x, y: max(x, y), 2, lost=_nothing),
    "minimum": Named(lambda x, y: -_maximum(-x, -y), lambda mp, x, y: min(x, y), 2, lost=_nothing),
    "multiply": Named(np.multiply, "fmul", 2, np.multiply, _nothing),
    "power": Named(np.power, "power", 2),
    "subtract": Named(np.subtract, "fsub", 2, np.subtract, lambda x, y: _lost_in_sum(x, -y)),
}

REFERENCES = tuple(NAMED)

# What NumPy, SciPy, JAX and PyTorch call the same functions.
_ALIASES = {
    "absolute": "abs",
    "div": "divide",
    "erf_inv": "erfinv",
    "expit": "logistic",
    "fabs": "abs",
    "max": "maximum",
    "min": "minimum",
    "mul": "multiply",
    "neg": "negative",
    "positive": "identity",
    "pow": "power",
    "rem": "fmod",
    "sigmoid": "logistic",
    "sub": "subtract",
    "swish": "silu",
    "true_divide": "divide",
    **{f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
}


def find_name(name: str) -> str | None:
    """The key in NAMED for a name or an alias."""
    name = _ALIASES.get(name, name)
    return name if name in NAMED else None


def suggest_names(name: str) -> str:
    close = difflib.get_close_matches(name, NAMED)
    return f"did you mean {' or '.join(close)}?" if close else f"the names are {', '.join(NAMED)}"
