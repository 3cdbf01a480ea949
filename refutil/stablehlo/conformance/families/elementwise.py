"""Ops that work element by element, and CHLO's broadcasting forms of them."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from literal import dtypes
from literal.dtypes import DType
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Array, Builder, Shape, Value, enum
from refutil.stablehlo.conformance.catalog import cases, core, define, extra, large, rare
from refutil.stablehlo.conformance.families._operands import (
    ORDERS,
    USUAL,
    VECTOR,
    Function,
    candidates,
    kept,
    operands,
)
from refutil.stablehlo.conformance.type_sets import (
    ALL,
    BOOL,
    COMMON,
    COMPLEX,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    REAL,
    SIGNED,
    WIDE_FLOAT,
    Types,
    with_zero,
)

_BOOL = np.dtype(bool)
_POSITIVE, _UNIT, _TWO = [(0.05, 8.0)], [(-0.95, 0.95)], [USUAL, USUAL]
_LARGE = (131, 523)


def _to_bool(dtype: DType) -> DType:
    return _BOOL


def _to_complex(dtype: DType) -> DType:
    return np.result_type(dtype, np.complex64)


def _can_divide(x: Array, y: Array) -> Any:
    if not dtypes.is_integer(x.dtype):
        return True
    x, y, least = dtypes.widen(x), dtypes.widen(y), dtypes.integer_range(x.dtype)[0]
    return (y != 0) & ((x != least) | (y != -1))


def _can_negate(x: Array) -> Any:
    """An unsigned integer is negated as the signed one with the same bits."""
    return dtypes.is_inexact(x.dtype) or np.abs(x.astype(object)) != 2 ** (
        dtypes.bit_width(x.dtype) - 1
    )


def _of_floats(model: Callable[..., Any]) -> Callable[..., Any]:
    """For an op whose integer results always fit."""
    return lambda x, y: x if x.dtype == object else model(x, y)


def _is_within_width(x: Array, amount: Array) -> Any:
    return (dtypes.widen(amount) >= 0) & (dtypes.widen(amount) < dtypes.bit_width(x.dtype))


def _can_raise(x: Array, y: Array) -> Any:
    if dtypes.is_complex(x.dtype):
        return x != 0
    return dtypes.is_float(x.dtype) or _is_within_width(x, y)


def _atan2(y: Array, x: Array) -> Array:
    if y.dtype.kind != "c":
        return np.asarray(np.arctan2(y, x))
    return np.asarray(-1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)))


def _is_off_the_axes(*operands: Array) -> Any:
    """On an axis, the sign of a zero on the way picks the side of a branch cut."""
    if not dtypes.is_complex(operands[0].dtype):
        return True
    return np.all([(each.real != 0) & (each.imag != 0) for each in operands], axis=0)


def _can_count(x: Array, all_bits: int) -> Any:
    """int2 cannot hold a count of 2."""
    return values.has(x.dtype, dtypes.bit_width(x.dtype)) | (dtypes.widen(x) != all_bits)


def _is_order(n: Array, x: Array) -> Any:
    return np.isin(dtypes.widen(n), ORDERS) & (dtypes.widen(x) > 0)


def _converges(s: Array, q: Array) -> Any:
    return (dtypes.widen(s) > 1) & (dtypes.widen(q) > 0)


_beyond_ieee = partial(Function, FLOAT, is_ieee=False)
_bitwise = partial(Function, BOOL + INTEGER)
_shift = Function(INTEGER, _TWO, requires=_is_within_width)
_test = Function(FLOAT, gives=_to_bool)

_FUNCTIONS = {
    "abs": Function(SIGNED + INEXACT, model=abs, gives=dtypes.part_type),
    "add": Function(ALL, _TWO, operator.add),
    "and": _bitwise(_TWO),
    "atan2": Function(INEXACT, _TWO, _atan2, _is_off_the_axes),
    "cbrt": Function(INEXACT),
    "ceil": Function(FLOAT, model=np.ceil),
    "clamp": Function(ALL, [(-4.0, 1.0), USUAL, (-1.0, 4.0)]),
    "complex": Function(("float32", "float64"), _TWO, gives=_to_complex),
    "cosine": Function(INEXACT, model=np.cos),
    "count_leading_zeros": Function(INTEGER, requires=lambda x: _can_count(x, 0)),
    "divide": Function(NUMBER, _TWO, _of_floats(np.divide), _can_divide),
    "exponential": Function(INEXACT, model=np.exp),
    "exponential_minus_one": Function(INEXACT, model=np.expm1),
    "floor": Function(FLOAT, model=np.floor),
    "imag": Function(with_zero(INEXACT), gives=dtypes.part_type),
    "is_finite": _test,
    "log": Function(INEXACT, _POSITIVE, np.log),
    "log_plus_one": Function(INEXACT, [(-0.95, 4.0)], np.log1p),
    "logistic": Function(INEXACT, model=lambda x: 1 / (1 + np.exp(-x))),
    "maximum": Function(ALL, _TWO),
    "minimum": Function(ALL, _TWO),
    "multiply": Function(ALL, _TWO, operator.mul),
    "negate": Function(with_zero(NUMBER), requires=_can_negate),
    "not": _bitwise(),
    "or": _bitwise(_TWO),
    "popcnt": Function(INTEGER, requires=lambda x: _can_count(x, -1)),
    "power": Function(NUMBER, [*_POSITIVE, USUAL], operator.pow, _can_raise),
    "real": Function(INEXACT, gives=dtypes.part_type),
    "remainder": Function(INTEGER + FLOAT, _TWO, _of_floats(np.fmod), _can_divide),
    "round_nearest_afz": Function(FLOAT, model=lambda x: np.floor(np.abs(x) + 0.5)),
    "round_nearest_even": Function(FLOAT, model=np.rint),
    "rsqrt": Function(INEXACT, _POSITIVE, lambda x: 1 / np.sqrt(x)),
    "shift_left": _shift,
    "shift_right_arithmetic": _shift,
    "shift_right_logical": _shift,
    "sign": Function(SIGNED + INEXACT),
    "sine": Function(INEXACT, model=np.sin),
    "sqrt": Function(INEXACT, _POSITIVE, np.sqrt),
    "subtract": Function(NUMBER, _TWO, operator.sub),
    "tan": Function(INEXACT, model=np.tan),
    "tanh": Function(INEXACT, model=np.tanh),
    "xor": _bitwise(_TWO),
    "chlo.acos": Function(INEXACT, _UNIT, np.arccos),
    "chlo.acosh": Function(INEXACT, [(1.05, 8.0)], np.arccosh),
    "chlo.asin": Function(INEXACT, _UNIT, np.arcsin),
    "chlo.asinh": Function(INEXACT, model=np.arcsinh),
    "chlo.atan": Function(INEXACT, model=np.arctan),
    "chlo.atanh": Function(INEXACT, _UNIT, np.arctanh),
    "chlo.bessel_i1e": _beyond_ieee([(-12.0, 12.0)], special.i1e),
    "chlo.conj": Function(INEXACT),
    "chlo.cosh": Function(INEXACT, model=np.cosh),
    "chlo.digamma": _beyond_ieee([(-4.0, 8.0)], special.digamma),
    "chlo.erf": Function(FLOAT, model=special.erf),
    "chlo.erf_inv": _beyond_ieee(_UNIT, special.erfinv),
    "chlo.erfc": Function(FLOAT, model=special.erfc),
    "chlo.is_inf": _test,
    "chlo.is_neg_inf": _test,
    "chlo.is_pos_inf": _test,
    "chlo.lgamma": _beyond_ieee([(-4.0, 8.0)], special.gammaln),
    "chlo.mulhi": Function(INTEGER, _TWO),
    "chlo.next_after": Function(FLOAT, _TWO),
    "chlo.polygamma": _beyond_ieee([ORDERS, (0.5, 8.0)], special.polygamma, _is_order),
    "chlo.sinh": Function(INEXACT, model=np.sinh),
    "chlo.square": Function(INEXACT, model=np.square),
    "chlo.tan": Function(INEXACT, model=np.tan),
    "chlo.zeta": _beyond_ieee([(1.5, 6.0), (0.5, 4.0)], special.zeta, _converges),
}
# Compilers have rewrites for these: x * 0, x / 7, pow(x, 0.5), pow(2, x) and their kin.
_CONSTANTS = {
    "add": (0,),
    "and": (0, -1),
    "divide": (1, -1, 2, 3, 7, -8),
    "maximum": (0, math.inf, -math.inf),
    "minimum": (0, math.inf, -math.inf),
    "multiply": (0, 1, -1, 2),
    "or": (0, -1),
    "power": (0, 1, -1, 2, 3, 0.5, -0.5),
    "remainder": (1, 2, 3, -8),
    "shift_left": (0, 3),
    "shift_right_arithmetic": (0, 3),
    "shift_right_logical": (0, 3),
    "subtract": (0,),
    "xor": (-1,),
}
_LEFT_CONSTANTS = {"divide": (0, 1), "power": (1, 2), "subtract": (0,)}
_OUTSIDE_THE_DOMAIN = {
    "chlo.acos": "tens",
    "chlo.acosh": "near_zero",
    "chlo.asin": "tens",
    "chlo.atanh": "tens",
}
_WRAPPING = ("add", "multiply", "subtract")
# The error model loses the sign of a zero in other ops.
_SIGNED_ZEROS = (
    "abs add ceil floor maximum minimum multiply negate remainder round_nearest_afz "
    "round_nearest_even sign subtract"
)
_BROADCASTING = (
    "add and atan2 complex divide maximum minimum multiply or power remainder shift_left "
    "shift_right_arithmetic shift_right_logical subtract xor chlo.next_after chlo.polygamma "
    "chlo.zeta"
)


def _applied(
    p: Builder,
    op: str,
    function: Function,
    kind: str = "ordinary",
    shape: Shape = VECTOR,
    is_folded: bool = False,
    **attributes: Any,
) -> Value:
    arrays = p.elementwise(operands(p, function, kind, p.shape(*shape)))
    given = map(p.constant if is_folded else p.argument, arrays)
    return p.op(op, *given, element=function.gives(p.dtype), **attributes)


def _with_constant(p: Builder, op: str, place: int, number: float) -> Value:
    function = _FUNCTIONS[op]
    drawn = candidates(p, function, "mixed")
    drawn[place] = np.resize(values.held(p.dtype, [number]), len(drawn[place]))
    arrays = p.elementwise(kept(p, function, drawn, p.shape(*VECTOR)))
    return p.op(op, *((p.constant if i == place else p.argument)(x) for i, x in enumerate(arrays)))


def _reciprocal(p: Builder, op: str) -> Value:
    """A comparison takes the two zeros as equal, but not their reciprocals."""
    result = _applied(p, op, _FUNCTIONS[op], "zeros")
    return p.op("divide", p.argument(np.ones(result.shape), p.dtype), result)


def _broadcast(
    p: Builder, op: str, function: Function, rank: int = 1, axis: int = 1, **attributes: Any
) -> Value:
    """The right operand has `rank` 0, or lies along `axis`."""
    shape = p.shape(5, 7)
    partner, right = operands(p, function, "ordinary", (shape[axis],) * rank)
    spread = [np.broadcast_to(x if axis else x[:, None], shape) for x in (partner, right)]
    left = operands(p, function, "ordinary", shape)[0]
    left = np.where(function.is_defined([left, spread[1]]), left, spread[0])
    attributes |= {} if axis else {"broadcast_dimensions": (0,)}
    given = p.argument(left, p.dtype), p.argument(right)
    return p.op(op, *given, element=function.gives(p.dtype), **attributes)


# These share one program, which a backend may compile once.
_VALUE_FORMS = {
    "ordinary": core(kind="ordinary"),
    "special": core(kind="special"),
    "extreme": extra(kind="extreme").only(FLOAT),
    "subnormal": extra(kind="subnormal").only(with_zero(FLOAT)),
    **{
        kind: extra(kind=kind).only(INEXACT)
        for kind in ("near_zero", "near_one", "tens", "any_size")
    },
}


_SHAPE_FORMS = {
    "scalar": rare(shape=()).only((*COMMON, "int4", "float4_e2m1fn", "float8_e4m3fn")),
    "empty": rare(shape=(3, 0)).only(("float32", "int32")),
    "rank_5": rare(shape=(2, 1, 3, 1, 5)).only(("float32", "int32", "int4", "bool")),
    "folded": rare(kind="mixed", is_folded=True).only(COMMON),
    "large": large(shape=_LARGE),
}
_BROADCAST_FORMS = {
    "rows": replace(core(), quick_types=COMMON),
    "scalar": extra(rank=0),
    "columns": rare(axis=0).only(COMMON),
}


def _taking(op: str, place: int, number: float) -> Types:
    """The types in which the op is defined for that constant."""
    requires = _FUNCTIONS[op].requires

    def takes(dtype: DType) -> bool:
        if not (constant := values.held(dtype, [number])).size:
            return False
        return not place or not requires or bool(np.all(requires(np.ones_like(constant), constant)))

    types = ALL if math.isfinite(number) else WIDE_FLOAT
    return tuple(name for name in types if takes(dtypes.element_type(name)))


def _define(op: str, function: Function) -> None:
    forms = _VALUE_FORMS | _SHAPE_FORMS
    if function is _test:  # which ordinary values alone would always answer alike
        forms = {"special": core(kind="mixed"), "extreme": forms["extreme"], **_SHAPE_FORMS}
        forms["large"] = large(kind="mixed", shape=_LARGE)
    if kind := _OUTSIDE_THE_DOMAIN.get(op):
        forms[kind] = forms[kind].only(COMPLEX)
    if op == "abs":  # whose squares would underflow
        forms["tiny"] = extra(kind="tiny").only(COMPLEX)
    if op in _WRAPPING:
        forms["wrapping"] = extra(kind="wrapping").only(INTEGER)
        forms["huge"] = rare(shape=(1031, 1033)).only(("float32", "int8"))
    define(op, function.types, partial(_applied, op=op, function=function), **forms)
    for place, side, table in (0, "lhs", _LEFT_CONSTANTS), (1, "rhs", _CONSTANTS):
        for number in table.get(op, ()):
            form = extra(op=op, place=place, number=number).only(_taking(op, place, number))
            name = f"{side}_{number}".replace("-", "minus_").replace("0.5", "half")
            define(op, function.types, _with_constant, **{name: form})
    if op in _SIGNED_ZEROS.split():
        define(op, WIDE_FLOAT, _reciprocal, zero_signs=extra(op=op))
    if op in _BROADCASTING.split():
        name = f"chlo.broadcast_{op.removeprefix('chlo.')}"
        build = partial(_broadcast, op=name, function=function)
        define(name, function.types, build, **_BROADCAST_FORMS)


for _op, _function in _FUNCTIONS.items():
    _define(_op, _function)


_COMPARISON = Function(ALL, _TWO, gives=_to_bool)


def _compare(p: Builder, direction: str, is_total: bool = False, **options: Any) -> Value:
    options = {"kind": "mixed"} | options
    if is_total:
        options["compare_type"] = enum("comparison_type", "TOTALORDER")
    options["comparison_direction"] = enum("comparison_direction", direction)
    return _applied(p, "compare", _COMPARISON, **options)


_DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
define("compare", REAL, partial(_compare, direction="GE"), **_VALUE_FORMS, **_SHAPE_FORMS)
define("compare", COMPLEX, _compare, ordinary=core(direction="EQ"))
define(
    "compare",
    ALL,
    _compare,
    **{each.lower(): extra(direction=each) for each in _DIRECTIONS},
    **{f"total_{d.lower()}": extra(direction=d, is_total=True).only(FLOAT) for d in _DIRECTIONS},
)


@cases("chlo.broadcast_compare", ALL, **_BROADCAST_FORMS)
def _broadcast_compare(p: Builder, **options: Any) -> Value:
    direction = enum("comparison_direction", "NE" if dtypes.is_complex(p.dtype) else "LT", "chlo")
    return _broadcast(
        p, "chlo.broadcast_compare", _COMPARISON, comparison_direction=direction, **options
    )


@cases("clamp", ALL, scalar_bounds=extra(), constant_bounds=extra(is_constant=True))
def _clamp_between_scalars(p: Builder, is_constant: bool = False) -> Value:
    low, high = (1, 2) if values.has(p.dtype, 2) else (0, 1)
    first, last = ((p.constant if is_constant else p.argument)(x, p.dtype) for x in (low, high))
    (x,) = p.elementwise(operands(p, Function(ALL), "mixed", p.shape(*VECTOR)))
    return p.op("clamp", first, p.argument(x), last, shape=x.shape)


def _reduce_precision(p: Builder, exponent: int, mantissa: int, kind: str = "any_size") -> Value:
    def fits(x: Array) -> Any:
        """Without an infinity, nothing may overflow. Nor is it clear what then underflows."""
        size, most = np.abs(dtypes.widen(x)), float(dtypes.finfo(x.dtype).max) / 2
        limit = 2.0 ** (2 ** (exponent - 1) - 1)
        return values.has(x.dtype, math.inf) | ((size <= min(limit, most)) & (size >= 2 / limit))

    bits: dict[str, Any] = {
        "exponent_bits": f"{exponent} : i32",
        "mantissa_bits": f"{mantissa} : i32",
    }
    return _applied(p, "reduce_precision", Function(FLOAT, requires=fits), kind, **bits)


define(
    "reduce_precision",
    FLOAT,
    _reduce_precision,
    e4m1=core(exponent=4, mantissa=1, kind="ordinary"),
    e4m1_special=extra(exponent=4, mantissa=1, kind="special"),
    e5m10=extra(exponent=5, mantissa=10),
    e5m10_extreme=extra(exponent=5, mantissa=10, kind="extreme"),
    e8m7=extra(exponent=8, mantissa=7),
    e2m0=extra(exponent=2, mantissa=0, kind="ordinary"),
    e11m52=extra(exponent=11, mantissa=52),
)
