"""Functions that a backend approximates. PyTorch works them out in float32 at the least."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.special

from literal import dtypes
from refutil.numerics.budgets import Budget
from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced, approximate, pointwise
from refutil.numerics.program import Value
from refutil.torch.expressions import Operand, cast, compared, magnitude, where, working_type
from refutil.torch.rules.registry import rule

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh digamma erf erfc exp exp2 expm1
    igamma igammac lgamma log log1p log2 sin sinh sqrt tan tanh"""
_RENAMED = {
    "erfinv erf_inv": "erf_inv",
    "sigmoid": "logistic",
    "special_i0e bessel_i0e": "bessel_i0e",
    "special_i1e bessel_i1e": "bessel_i1e",
    "special_zeta zeta": "zeta",
}


def _working(out: Value, *operands: Operand) -> list[Traced]:
    return [cast(each, working_type(out.dtype)) for each in operands]


def _function(primitive: str, out: Value, *operands: Operand) -> Traced:
    return pointwise(primitive, *_working(out, *operands))


for _names, _primitive in ({name: name for name in _SAME_NAME.split()} | _RENAMED).items():
    rule(_names)(partial(_function, _primitive))
rule("log10")(lambda out, x: _function("log2", out, x) * math.log10(2))


def _modified_bessel(scaled: str, out: Value, x: Traced) -> Traced:
    (x,) = _working(out, x)
    return pointwise(scaled, x) * pointwise("exp", magnitude(x))


rule("i0 bessel_i0 special_modified_bessel_i0")(partial(_modified_bessel, "bessel_i0e"))
rule("special_i1 bessel_i1 special_modified_bessel_i1")(partial(_modified_bessel, "bessel_i1e"))


def _by_scipy(function: Callable[..., Array], budget: Budget, out: Value, *xs: Operand) -> Traced:
    def in_float64(*arrays: Array) -> Array:
        return function(*(each.astype(np.float64) for each in arrays)).astype(arrays[0].dtype)

    return approximate(in_float64, budget, *_working(out, *xs))


# Each is allowed 4 ULPs. erfcx takes the exponential of a rounded square, and ndtri is
# sqrt(2) erfinv(2p - 1), whose sum rounds.
for _names, _scipy, _budget in [
    ("hypot", np.hypot, Budget()),
    ("special_erfcx erfcx", scipy.special.erfcx, Budget(6, lambda y, x: y * np.minimum(x, 0) ** 2)),
    ("special_ndtri ndtri", scipy.special.ndtri, Budget(6, lambda y, p: np.minimum(y, 1) * 2)),
]:
    rule(_names)(partial(_by_scipy, _scipy, _budget))


@rule("polygamma")
def _polygamma(out: Value, order: int, x: Traced) -> Traced:
    """For order 1 and x below a half, PyTorch reflects through sin(pi x), whose product rounds."""
    if order != 1:
        return _function("polygamma", out, order, x)
    budget = Budget(20, lambda y, x: 2 * np.abs(np.minimum(x, 0)) * y**1.5)
    return _by_scipy(partial(scipy.special.polygamma, 1), budget, out, x)


@rule("angle")
def _angle(out: Value, x: Traced) -> Traced:
    if dtypes.is_complex(x.dtype):
        return pointwise(
            "atan2", *(pointwise(part, x, dtype=out.dtype) for part in ("imag", "real"))
        )
    x = cast(x, out.dtype)
    return where(compared("lt", x, 0), math.pi, where(compared("ge", x, 0), 0, x))
