"""Works a reference out again in mpmath.

A reference of the user's own is called with stand-ins for arrays, which carry out NumPy's and
SciPy's ufuncs in mpmath. One that needs a real array cannot be confirmed.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from literal import dtypes
from literal.extras import import_extra
from refutil.sweep.inputs import Array
from refutil.sweep.references import NAMED, find_name

_PRECISION = 600  # bits: cancellation across the whole range of float32 leaves enough
_WIDE_PRECISION = 2400  # the same for float64
# mpmath's exponents are unbounded, and its series can need as many bits as the exponent is large.
_LARGEST_EXPONENT = 1100
_ARITHMETIC = {"abs", "add", "divide", "maximum", "minimum", "multiply", "negative", "subtract"}
_ANY_EXPONENT = _ARITHMETIC | {"log", "log1p"}
_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


class _NotApplicableError(TypeError):
    """mpmath cannot stand in for this operation."""


def mpmath_values(reference: Callable[..., Any] | str, operands: list[Array]) -> list[Any]:
    """The reference at each input as an mpmath number, or None where mpmath cannot tell.

    It cannot tell at poles, NaNs, infinities and signed zeros, whose results are conventions.
    """
    unknown = np.zeros(len(operands[0]), bool)
    for operand in operands:
        if dtypes.is_float(operand.dtype):
            unknown |= ~np.isfinite(operand) | (operand == 0)
    # The named references do not cancel.
    may_cancel_more = not isinstance(reference, str) and any(map(_exceeds_float32, operands))
    mp = _context(_WIDE_PRECISION if may_cancel_more else _PRECISION)
    stand_ins = [_MpmathArray(mp, operand.tolist(), unknown) for operand in operands]
    result = None
    if isinstance(reference, str):
        with suppress(_NotApplicableError):
            result = stand_ins[0].apply(reference, stand_ins)
    else:
        with suppress(Exception):  # whatever the user's code raises when it meets a stand-in
            result = reference(*stand_ins)
    if not isinstance(result, _MpmathArray):
        return [None] * len(unknown)
    return [None if skip else value for skip, value in zip(unknown, result.values, strict=True)]


def nearest_float64(value: Any) -> tuple[float, float]:
    """An mpmath number rounded once, subnormal or not, and how many ULPs it lies above that."""
    mp = value.context
    exponent = mp.mag(value)
    if not -_LARGEST_EXPONENT < exponent < _LARGEST_EXPONENT:
        return math.copysign(0 if exponent < 0 else math.inf, mp.sign(value)), 0.0
    last_place = max(exponent - 53, -1074)
    steps = mp.ldexp(value, -last_place)
    whole = mp.nint(steps)
    return float(np.copysign(np.ldexp(float(whole), last_place), float(steps))), float(
        steps - whole
    )


def _exceeds_float32(operand: Array) -> bool:
    return bool((np.abs(np.frexp(operand)[1]) > 150).any())


@cache
def _context(precision: int) -> Any:
    context = import_extra("mpmath", "sweep").mp.clone()
    context.prec = precision
    return context


class _MpmathArray(NDArrayOperatorsMixin):
    """A vector of mpmath numbers. All the vectors of one call share the mask `unknown`."""

    def __init__(self, mp: Any, values: list[Any], unknown: Array) -> None:
        self.mp, self.values = mp, [mp.mpf(value) for value in values]
        self.unknown = unknown

    def astype(self, dtype: Any, **_: Any) -> "_MpmathArray":
        if np.dtype(dtype) not in (np.float64, np.longdouble):
            raise _NotApplicableError("only the widest floats stand for exact values")
        return self

    def apply(self, name: str, operands: Any) -> "_MpmathArray":
        precise = NAMED[name].mpmath
        if precise is None:
            raise _NotApplicableError(
                f"{name} jumps, so more precision may rightly change its result"
            )
        results = [
            None if skip else _evaluate(self.mp, name, precise, values)
            for skip, values in zip(self.unknown, self._rows(operands), strict=True)
        ]
        self.unknown |= np.array([result is None for result in results], bool)
        return _MpmathArray(
            self.mp, [0 if result is None else result for result in results], self.unknown
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if comparison := _COMPARISONS.get(ufunc.__name__):
            return np.array([comparison(*row) for row in self._rows(operands)])
        name = find_name(ufunc.__name__)
        return self.apply(name, operands) if name else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            values = [first if pick else second for pick, first, second in self._rows(args)]
            return _MpmathArray(self.mp, values, self.unknown)
        if function is np.clip and not options:
            value, low, high = args
            return np.minimum(np.maximum(value, low), high)
        return NotImplemented

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise _NotApplicableError("an array would lose the precision")

    def _rows(self, operands: Any) -> list[tuple[Any, ...]]:
        def column(operand: Any) -> list[Any]:
            if not isinstance(operand, _MpmathArray):
                numbers = np.broadcast_to(np.asarray(operand, np.float64), self.unknown.shape)
                operand = _MpmathArray(self.mp, numbers.tolist(), self.unknown)
            return list(operand.values)

        return list(zip(*map(column, operands), strict=True))


def _evaluate(
    mp: Any, name: str, precise: Callable[..., Any] | str, values: tuple[Any, ...]
) -> Any:
    exponents = [abs(mp.mag(value)) for value in values if value]
    limit = math.inf if name in _ANY_EXPONENT else _LARGEST_EXPONENT
    if any(map(mp.isnan, values)) or max(exponents, default=0) > limit:
        return None
    try:
        result = getattr(mp, precise)(*values) if isinstance(precise, str) else precise(mp, *values)
    except (ArithmeticError, ValueError):
        return None
    return result if isinstance(result, mp.mpf) and mp.isfinite(result) else None
