"""The named references: each in float64 or long doubles, and again in mpmath."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refutil.extended_precision import erf, erfc, erfinv, pi_for
from refutil.sweep.inputs import Array


@dataclass(frozen=True)
class Reference:
    float64: Callable[..., Array]
    """It works in long doubles if it is given them."""
    mpmath: Callable[..., Any] | str | None
    """A function of an mpmath context and the operands, or its name there; None if exact."""
    arity: int = 1
    integer: Callable[..., Array] | None = None
    """The op from integers to integers, before it wraps, where XLA has one."""
    residual: Callable[..., ArrayLike] = lambda *operands: np.nan
    """Where float64 gives a tie: the sign of what it lost, or NaN to ask mpmath, which is slow."""
    ill_conditioned: Callable[..., Array | bool] = lambda value, *operands: False
    """Where the formula loses too many digits for long doubles to judge float64."""


def _logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1.0) / (1 + small))


def _gated(x: Array, gate: Array) -> Array:
    """x * gate, with its limit at minus infinity."""
    return np.asarray(np.maximum(x, np.finfo(np.float64).min) * gate)


def _gelu_tanh(x: Array) -> Array:
    # (1 + tanh(z)) / 2 is logistic(2z), which does not cancel.
    cubic = x.dtype.type(44715) / 10**6 * x * x * x
    return _gated(x, _logistic(np.sqrt(8 / pi_for(x)) * (x + cubic)))


def _in_the_tail(value: Array, x: Array) -> Array:
    """The rounding of the gate's operand is magnified there."""
    return np.asarray((x < -2) & (x > -40))


def _cancelled(value: Array, x: Array, y: Array) -> Array:
    return np.asarray(np.abs(value) < np.abs(np.maximum(x, y)) / 2)


def _mpmath_gelu_tanh(mp: Any, x: Any) -> Any:
    return x * mp.sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


def _mpmath_logaddexp(mp: Any, x: Any, y: Any) -> Any:
    return max(x, y) + mp.log1p(mp.exp(-abs(x - y)))


def _exact(*operands: Array) -> float:
    return 0.0


def _sum_residual(x: Array, y: Array) -> Array:
    """Knuth's two-sum."""
    share = (x + y) - x
    return np.asarray((x - ((x + y) - share)) + (y - share))


def _gate_residual(x: Array) -> Array:
    """Near 0 a gate rounds to 1/2, and the true result is above x / 2."""
    return np.where(np.abs(x) < 2.0**-50, 1.0, np.nan)


def _maximum(x: Array, y: Array) -> Array:
    """IEEE 754's maximum: NaN wins, and +0 is above -0, which NumPy leaves open."""
    return np.where((x == y) & np.signbit(x), y, np.where(x == y, x, np.maximum(x, y)))


def _integer_divide(x: Array, y: Array) -> Array:
    return np.where(y == 0, -1, (x - np.fmod(x, y)) // y)


def _integer_remainder(x: Array, y: Array) -> Array:
    return np.where(y == 0, x, np.fmod(x, y))


NAMED: dict[str, Reference] = {
    "abs": Reference(np.absolute, lambda mp, x: abs(x), integer=np.absolute, residual=_exact),
    "acos": Reference(np.arccos, "acos"),
    "acosh": Reference(np.arccosh, "acosh"),
    "asin": Reference(np.arcsin, "asin"),
    "asinh": Reference(np.arcsinh, "asinh"),
    "atan": Reference(np.arctan, "atan"),
    "atanh": Reference(np.arctanh, "atanh"),
    "cbrt": Reference(np.cbrt, lambda mp, x: mp.sign(x) * mp.cbrt(abs(x))),
    "ceil": Reference(np.ceil, None),
    "cos": Reference(np.cos, "cos"),
    "cosh": Reference(np.cosh, "cosh"),
    "erf": Reference(erf, "erf"),
    "erfc": Reference(erfc, "erfc"),
    "erfinv": Reference(lambda x: np.copysign(erfinv(x), x), "erfinv"),
    "exp": Reference(np.exp, "exp"),
    "exp2": Reference(np.exp2, lambda mp, x: 2**x),
    "expm1": Reference(np.expm1, "expm1"),
    "floor": Reference(np.floor, None),
    "gelu": Reference(
        lambda x: _gated(x, erfc(-x / np.sqrt(x.dtype.type(2))) / 2),
        lambda mp, x: x * mp.ncdf(x),
        residual=_gate_residual,
        ill_conditioned=_in_the_tail,
    ),
    "gelu_tanh": Reference(
        _gelu_tanh, _mpmath_gelu_tanh, residual=_gate_residual, ill_conditioned=_in_the_tail
    ),
    "identity": Reference(np.positive, lambda mp, x: x, integer=np.positive, residual=_exact),
    "log": Reference(np.log, "ln"),
    "log10": Reference(np.log10, "log10"),
    "log1p": Reference(np.log1p, "log1p"),
    "log2": Reference(np.log2, lambda mp, x: mp.log(x, 2)),
    "logistic": Reference(_logistic, "sigmoid"),
    "negative": Reference(np.negative, lambda mp, x: -x, integer=np.negative, residual=_exact),
    "reciprocal": Reference(np.reciprocal, lambda mp, x: 1 / x),
    "relu": Reference(lambda x: np.where(x <= 0, 0.0, x), None),
    "rint": Reference(np.rint, None),
    "rsqrt": Reference(lambda x: 1 / np.sqrt(x), lambda mp, x: 1 / mp.sqrt(x)),
    "silu": Reference(
        lambda x: _gated(x, _logistic(x)), lambda mp, x: x * mp.sigmoid(x), residual=_gate_residual
    ),
    "sin": Reference(np.sin, "sin"),
    "sinh": Reference(np.sinh, "sinh"),
    "softplus": Reference(lambda x: np.logaddexp(x, 0), lambda mp, x: _mpmath_logaddexp(mp, x, 0)),
    "sqrt": Reference(np.sqrt, "sqrt"),
    "square": Reference(np.square, lambda mp, x: x * x, integer=np.square, residual=_exact),
    "tan": Reference(np.tan, "tan"),
    "tanh": Reference(np.tanh, "tanh"),
    "trunc": Reference(np.trunc, None),
    "add": Reference(np.add, "fadd", 2, np.add, _sum_residual),
    "atan2": Reference(np.arctan2, "atan2", 2),
    "copysign": Reference(np.copysign, None, 2),
    "divide": Reference(np.divide, "fdiv", 2, _integer_divide, _exact),
    "fmod": Reference(np.fmod, None, 2, _integer_remainder),
    "hypot": Reference(np.hypot, "hypot", 2),
    "logaddexp": Reference(np.logaddexp, _mpmath_logaddexp, 2, ill_conditioned=_cancelled),
    "maximum": Reference(_maximum, lambda mp, x, y: max(x, y), 2, residual=_exact),
    "minimum": Reference(
        lambda x, y: -_maximum(-x, -y), lambda mp, x, y: min(x, y), 2, residual=_exact
    ),
    "multiply": Reference(np.multiply, "fmul", 2, np.multiply, _exact),
    "power": Reference(np.power, "power", 2),
    "subtract": Reference(np.subtract, "fsub", 2, np.subtract, lambda x, y: _sum_residual(x, -y)),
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
    name = name.lower().removeprefix("special_")  # for nn.GELU(), and torch.special.expit
    name = _ALIASES.get(name, name)
    return name if name in NAMED else None


def suggest_names(name: str) -> str:
    close = difflib.get_close_matches(name, NAMED)
    return f"did you mean {' or '.join(close)}?" if close else f"the names are {', '.join(NAMED)}"
