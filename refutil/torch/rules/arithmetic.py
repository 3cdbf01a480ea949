"""Elementwise arithmetic, comparisons and logic. Operands are promoted to the result's type."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.maths import Traced, pointwise
from refutil.numerics.program import Value
from refutil.torch.expressions import (
    BOOL,
    FLOAT32,
    Operand,
    both,
    cast,
    compared,
    conjugate,
    is_nan,
    magnitude,
    term,
    where,
    working_type,
)
from refutil.torch.preconditions import requiring
from refutil.torch.rules.registry import rule

_OF_BOOLS = {"add": "or", "mul": "and", "max": "or", "min": "and"}


def binary(primitive: str, dtype: DType, lhs: Operand, rhs: Operand) -> Traced:
    """In float32, if a number is out of a 16-bit type's range."""
    operands = [term(lhs, dtype), term(rhs, dtype)]
    if any(each.dtype != dtype for each in operands):
        operands = [cast(each, FLOAT32) for each in operands]
    return pointwise(_OF_BOOLS.get(primitive, primitive) if dtype == BOOL else primitive, *operands)


def _plainly(primitive: str, out: Value, lhs: Operand, rhs: Operand) -> Traced:
    return binary(primitive, out.dtype, lhs, rhs)


def _in_own_type(primitive: str, out: Value, *operands: Operand) -> Traced:
    return pointwise(primitive, *(cast(each, out.dtype) for each in operands))


def _scaled(primitive: str, out: Value, lhs: Operand, rhs: Operand, alpha: Any = 1) -> Traced:
    scaled = rhs if alpha == 1 else binary("mul", out.dtype, rhs, alpha)
    return binary(primitive, out.dtype, lhs, scaled)


rule("add")(partial(_scaled, "add"))
rule("sub")(partial(_scaled, "sub"))
rule("rsub")(lambda out, lhs, rhs, alpha=1: _scaled("sub", out, rhs, lhs, alpha))
rule("reciprocal")(lambda out, x: binary("div", out.dtype, 1, x))
rule("rsqrt")(lambda out, x: pointwise("rsqrt", cast(x, out.dtype)))  # its root may be rounded
rule("relu")(lambda out, x: binary("max", out.dtype, x, 0))
rule("abs")(lambda out, x: magnitude(x))
rule("conj_physical _conj_physical")(lambda out, x: conjugate(x))
rule("complex")(lambda out, real, imag: pointwise("complex", real, imag, dtype=out.dtype))
for _names, _primitive in {"mul": "mul", "maximum": "max", "minimum": "min"}.items():
    rule(_names)(partial(_plainly, _primitive))
for _names, _primitive in {
    "bitwise_and": "and",
    "bitwise_left_shift __lshift__ shift_left": "shift_left",
    "bitwise_not": "not",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "neg": "neg",
    "nextafter": "nextafter",
}.items():
    rule(_names)(partial(_in_own_type, _primitive))


@rule("bitwise_right_shift __rshift__ shift_right_arithmetic")
def _shift_right(out: Value, x: Operand, count: Operand) -> Traced:
    is_signed = dtypes.integer_range(out.dtype)[0] < 0
    return _in_own_type(f"shift_right_{'arithmetic' if is_signed else 'logical'}", out, x, count)


@rule("clamp")
def _clamp(out: Value, x: Traced, low: Operand = None, high: Operand = None) -> Traced:
    x = x if low is None else _bounded("max", out.dtype, x, low)
    return x if high is None else _bounded("min", out.dtype, x, high)


def _bounded(primitive: str, dtype: DType, x: Traced, bound: Operand) -> Traced:
    return binary(primitive, dtype, x, cast(bound, dtype))


rule("clamp_min")(_clamp)
rule("clamp_max")(lambda out, x, high: _clamp(out, x, None, high))
rule("fmax")(lambda out, lhs, rhs: _ignoring_nan("max", out.dtype, lhs, rhs))
rule("fmin")(lambda out, lhs, rhs: _ignoring_nan("min", out.dtype, lhs, rhs))


def _ignoring_nan(primitive: str, dtype: DType, lhs: Operand, rhs: Operand) -> Traced:
    lhs, rhs = cast(lhs, dtype), cast(rhs, dtype)
    return binary(primitive, dtype, where(is_nan(lhs), rhs, lhs), where(is_nan(rhs), lhs, rhs))


@rule("where")
def _where(out: Value, condition: Traced, if_true: Operand, if_false: Operand) -> Traced:
    return where(cast(condition, BOOL), cast(if_true, out.dtype), if_false)


rule("masked_fill")(lambda out, x, mask, value: _where(out, mask, value, x))


def _division_operands(out: Value, lhs: Operand, rhs: Operand) -> tuple[Traced, Traced]:
    lhs, rhs = (cast(cast(each, out.dtype), working_type(out.dtype)) for each in (lhs, rhs))
    if dtypes.is_inexact(out.dtype):
        return lhs, rhs
    fault = ZeroDivisionError("an integer is divided by zero")
    return lhs, requiring(rhs, lambda divisor: None if divisor.all() else fault)


@rule("fmod")
def _fmod(out: Value, lhs: Operand, rhs: Operand) -> Traced:
    return pointwise("rem", *_division_operands(out, lhs, rhs))


@rule("remainder")
def _remainder(out: Value, lhs: Operand, rhs: Operand) -> Traced:
    """It has the sign of the divisor."""
    lhs, rhs = _division_operands(out, lhs, rhs)
    rest = pointwise("rem", lhs, rhs)
    return where(_wraps(rest, rhs), rest + rhs, rest)


def _wraps(rest: Traced, divisor: Traced) -> Traced:
    signs_differ = compared("ne", compared("lt", rest, 0), compared("lt", divisor, 0))
    return both(compared("ne", rest, 0), signs_differ)


@rule("floor_divide")
def _floor_divide(out: Value, lhs: Operand, rhs: Operand) -> Traced:
    """As in Python, it is the floor of the exact quotient."""
    lhs, rhs = _division_operands(out, lhs, rhs)
    rest = pointwise("rem", lhs, rhs)
    whole = (lhs - rest) / rhs
    if dtypes.is_inexact(out.dtype):
        whole = where(compared("eq", rhs, 0), lhs / rhs, pointwise("round", whole, ties_away=False))
    return where(both(_wraps(rest, rhs), compared("ne", rhs, 0)), whole - 1, whole)


@rule("div")
def _divide(out: Value, lhs: Operand, rhs: Operand, rounding_mode: str | None = None) -> Traced:
    if rounding_mode == "floor":
        return _floor_divide(out, lhs, rhs)
    if not dtypes.is_inexact(out.dtype):
        return pointwise("div", *_division_operands(out, lhs, rhs))
    quotient = binary("div", out.dtype, lhs, rhs)
    return _truncate(out, quotient) if rounding_mode else quotient


def _stepping(primitive: str, out: Value, x: Traced, **attributes: Any) -> Traced:
    return pointwise(primitive, x, **attributes) if dtypes.is_inexact(x.dtype) else x


rule("floor")(partial(_stepping, "floor"))
rule("ceil")(partial(_stepping, "ceil"))


@rule("trunc")
def _truncate(out: Value, x: Traced) -> Traced:
    return where(compared("lt", x, 0), _stepping("ceil", out, x), _stepping("floor", out, x))


@rule("round")
def _round(out: Value, x: Traced, decimals: int = 0) -> Traced:
    nearest = partial(_stepping, "round", out, ties_away=False)
    if not decimals:
        return nearest(x)
    x, scale = cast(x, working_type(x.dtype)), 10.0 ** abs(decimals)
    return nearest(x * scale) / scale if decimals > 0 else nearest(x / scale) * scale


@rule("sign sgn")
def _sign(out: Value, x: Traced) -> Traced:
    """That of NaN is 0."""
    if not dtypes.is_float(x.dtype):
        return x if x.dtype == BOOL else pointwise("sign", x)
    return where(is_nan(x), 0, pointwise("sign", x))


@rule("signbit")
def _signbit(out: Value, x: Traced) -> Traced:
    return compared("lt_to", x, 0)


rule("isnan")(lambda out, x: is_nan(x))
rule("isfinite")(lambda out, x: pointwise("is_finite", x, dtype=BOOL))


@rule("pow")
def _power(out: Value, base: Operand, exponent: Operand) -> Traced:
    base = cast(base, dtype := working_type(out.dtype))
    if not dtypes.is_inexact(dtype):
        return pointwise("power_of_integers", base, cast(exponent, dtype))
    if not isinstance(exponent, Traced):
        if exponent in (-2, -1, 0, 1, 2, 3):
            return pointwise("integer_pow", base, y=int(exponent.real))
        if exponent in (0.5, -0.5):
            return pointwise("sqrt" if exponent.real > 0 else "rsqrt", base)
    return pointwise("pow", base, cast(exponent, dtype))


def _of_integers(function: Callable[..., Any], out: Value, lhs: Traced, rhs: Traced) -> Traced:
    operands = (cast(each, out.dtype) for each in (lhs, rhs))
    return pointwise("step_function", *operands, function=function)


rule("gcd")(partial(_of_integers, np.gcd))


@rule("frexp")
def _frexp(outs: list[Value], x: Traced) -> list[Traced]:
    exponent = pointwise("step_function", x, function=lambda x: np.frexp(x)[1], dtype=outs[1].dtype)
    scale = pointwise("step_function", x, function=lambda x: np.ldexp(0.5, np.frexp(x)[1]))
    return [x / scale / 2, exponent]


def common_type(*operands: Operand) -> DType:
    """To which PyTorch promotes them. A number counts least, and then a tensor of no axes."""
    with torch.utils._python_dispatch._disable_current_modes():
        stand_ins = [
            torch.empty([0] * bool(x.shape), dtype=getattr(torch, x.dtype.name), device="meta")
            if isinstance(x, Traced)
            else x
            for x in operands
        ]
        return dtypes.element_type(torch.result_type(*stand_ins))


def _comparison(primitive: str, out: Value, lhs: Operand, rhs: Operand) -> Traced:
    """Eager PyTorch rounds a number to 16 bits before it compares, and a fused kernel does not."""
    dtype = common_type(lhs, rhs)
    result = compared(primitive, cast(lhs, dtype), cast(rhs, dtype))
    numbers = [x for x in (lhs, rhs) if not isinstance(x, Traced) and math.isfinite(abs(x))]
    if is_narrow(dtype) and any(float(dtypes.round_to(x, dtype)) != x for x in numbers):
        return pointwise(
            "either", result, compared(primitive, cast(lhs, FLOAT32), cast(rhs, FLOAT32))
        )
    return result


for _primitive in "eq", "ne", "lt", "le", "gt", "ge":
    rule(_primitive)(partial(_comparison, _primitive))
for _primitive in "and", "or", "xor", "not":
    rule(f"logical_{_primitive}")(partial(_in_own_type, _primitive))
