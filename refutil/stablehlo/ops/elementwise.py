"""Ops on each element alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.numerics.ensemble import Array
from refutil.numerics.primitives import special
from refutil.numerics.program import Value
from refutil.stablehlo.step import Rule, Step, number

_SAME_NAME = """abs and cbrt ceil clamp complex floor imag is_finite log logistic not or real rsqrt
    shift_left shift_right_arithmetic shift_right_logical sign sqrt tan tanh xor"""
_RENAMED = {
    "add": "add",
    "cosine": "cos",
    "count_leading_zeros": "clz",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "negate": "neg",
    "popcnt": "population_count",
    "sine": "sin",
    "subtract": "sub",
}
_IN_CHLO = """acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc lgamma
    mulhi polygamma sinh square tan zeta"""
_ON_BOOLS = {"add": "or", "max": "or", "min": "and", "mul": "and"}
# The smallest floats are worked out in a wider type, and then rounded.
_NEVER_WIDENED = {"abs", "clamp", "max", "min", "nextafter"}
_FAITHFUL = 12  # near-ties reach 8 times this share of a roundoff, so a function may be a step off
_BROADCASTING = """add and atan2 compare complex divide maximum minimum multiply next_after or
    polygamma power remainder select shift_left shift_right_arithmetic shift_right_logical subtract
    xor zeta"""


def applied(primitive: str, step: Step, *operands: Value, **attributes: Any) -> Value:
    if dtypes.is_bool(step.dtype):
        primitive = _ON_BOOLS.get(primitive, primitive)
    if "result_accuracy" in step.op.attributes:
        attributes["accuracy"] = _accuracy(step["result_accuracy"])
    working = step.dtype
    if dtypes.is_float(working) and working.itemsize == 1 and primitive not in _NEVER_WIDENED:
        working = np.dtype(np.float16 if dtypes.finfo(working).maxexp <= 16 else np.float32)
        if primitive in special.PRIMITIVES and primitive != "sqrt":
            attributes["accuracy"] = 0, dtypes.unit_roundoff(step.dtype) / _FAITHFUL, 0
            value = step.each(primitive, *operands, dtype=working, **attributes)
            return step.each("convert_element_type", value, dtype=step.dtype, approximates=True)
    return step.converted(step.each(primitive, *operands, dtype=working, **attributes), step.dtype)


def _accuracy(fields: dict[str, Any]) -> Any:
    if fields["mode"] == "TOLERANCE":
        return tuple(fields.get(name, 0) for name in ("atol", "rtol", "ulps"))
    return "highest" if fields["mode"] == "HIGHEST" else None


def _division(primitive: str, step: Step, lhs: Value, rhs: Value) -> Value:
    if primitive == "rem" and dtypes.is_complex(step.dtype):
        raise NotApplicableError("of complex numbers, which StableHLO does not define")
    result = applied(primitive, step, lhs, rhs)
    if not dtypes.is_integer(step.dtype):
        return result

    def is_equal(operand: Value, constant: int) -> Value:
        return step.test("eq", operand, number(constant, step.dtype))

    result = step.unspecified(result, "divides an integer by zero", lambda: is_equal(rhs, 0))
    if not (least := dtypes.integer_range(step.dtype)[0]):
        return result
    why = "divides the least integer by -1"
    return step.unspecified(
        result, why, lambda: step.test("and", is_equal(lhs, least), is_equal(rhs, -1))
    )


def _power(step: Step, base: Value, exponent: Value) -> Value:
    primitive = "pow" if dtypes.is_inexact(step.dtype) else "power_of_integers"
    return applied(primitive, step, base, exponent)


def _atan2(step: Step, y: Value, x: Value) -> Value:
    if dtypes.is_float(step.dtype):
        return applied("atan2", step, y, x)
    each, i = step.each, number(1j, step.dtype)
    radius = each("sqrt", each("add", each("mul", x, x), each("mul", y, y)))
    direction = each("div", each("add", x, each("mul", i, y)), radius)
    return each("mul", number(-1j, step.dtype), each("log", direction))


def _compare(step: Step, lhs: Value, rhs: Value) -> Value:
    direction = step["comparison_direction"].lower()
    if step.get("compare_type") != "TOTALORDER" or not dtypes.is_float(lhs.dtype):
        return step.test(direction, lhs, rhs)
    if direction == "ne":
        return step.test("not", step.test("eq_to", lhs, rhs))
    if direction in ("gt", "ge"):
        direction, lhs, rhs = direction.replace("g", "l"), rhs, lhs
    return step.test(f"{direction}_to", lhs, rhs)


def _select(step: Step, predicate: Value, on_true: Value, on_false: Value) -> Value:
    return step.each("select_n", predicate, on_false, on_true)


def _convert(step: Step, operand: Value) -> Value:
    source, target = operand.dtype, step.dtype
    if dtypes.is_complex(source) and not dtypes.is_complex(target):
        real = step.each("real", operand, dtype=dtypes.part_type(source))
        if dtypes.is_bool(target):
            why = "makes a bool of an imaginary number"  # XLA says true, and the spec false
            result = step.converted(real, target)
            return step.unspecified(
                result, why, lambda: step.test("ne", result, step.converted(operand, target))
            )
        operand = real
    result = step.converted(operand, target)
    has_limits = dtypes.is_integer(target) and dtypes.is_inexact(source)
    if not (has_limits or _lacks_infinity(target)) or source == target:
        return result

    def is_out_of_range() -> Value:
        return step.test("step_function", operand, function=partial(_is_outside, target))

    return step.unspecified(result, f"meets a value that {target} cannot hold", is_out_of_range)


def _lacks_infinity(dtype: dtypes.DType) -> bool:
    return dtypes.is_float(dtype) and not np.isinf(dtypes.round_to(np.inf, dtype))


def _is_outside(dtype: dtypes.DType, values: Array) -> Array:
    if dtypes.is_float(dtype):
        info, lacks_nan = dtypes.finfo(dtype), not np.isnan(dtypes.round_to(np.nan, dtype))
        is_beyond = (values < float(info.min)) | (values > float(info.max))
        return np.asarray(is_beyond | (np.isnan(values) & lacks_nan))
    # float64 cannot hold the greatest 64-bit integers, but it holds the next one.
    low, high = dtypes.integer_range(dtype)
    return np.asarray(~((np.trunc(values) >= float(low)) & (values < float(high + 1))))


def _reduce_precision(step: Step, operand: Value) -> Value:
    widths = {name: step[name] for name in ("exponent_bits", "mantissa_bits")}
    result = applied("reduce_precision", step, operand, **widths)
    if widths["mantissa_bits"]:
        return result
    why = "leaves a NaN no mantissa"  # XLA keeps it, and StableHLO's interpreter gives infinity
    return step.unspecified(result, why, lambda: step.test("ne", operand, operand))


def _is_infinite(sign: int, step: Step, operand: Value) -> Value:
    if not sign:
        operand = step.each("abs", operand)
    return step.test("eq", operand, number((sign or 1) * np.inf, np.dtype(np.float32)))


def _broadcasting(rule: Rule, step: Step, *operands: Value) -> Value:
    """As NumPy does, unless the op names the axes of its smaller operand."""
    rank, named = len(step.shape), step.get("broadcast_dimensions")

    def full(value: Value) -> Value:
        axes = range(rank - len(value.shape), rank)
        return step.broadcast(value, step.shape, named if named and axes.start else axes)

    result = rule(step, *map(full, operands))
    assert isinstance(result, Value)
    return result


def _constant_like(step: Step, operand: Value) -> Value:
    scalar = replace(step.op, attributes={"value": _as_dense(step.op.attributes["value"])})
    return step.expanded(Value.constant(scalar["value"], step.dtype, True), step.shape)


def _as_dense(scalar: str) -> str:
    if scalar in ("true", "false"):
        return f"dense<{scalar}> : tensor<i1>"
    numbers, _, element = scalar.partition(" : ")
    if numbers.startswith("#complex.number<"):
        numbers = f"({numbers.partition(' ')[2].removesuffix('>')})"
    return f"dense<{numbers}> : tensor<{element}>"


_STABLEHLO: dict[str, Rule] = {
    **{name: partial(applied, name) for name in _SAME_NAME.split()},
    **{name: partial(applied, primitive) for name, primitive in _RENAMED.items()},
    "atan2": _atan2,
    "compare": _compare,
    "convert": _convert,
    "divide": partial(_division, "div"),
    "power": _power,
    "reduce_precision": _reduce_precision,
    "remainder": partial(_division, "rem"),
    "round_nearest_afz": partial(applied, "round", ties_away=True),
    "round_nearest_even": partial(applied, "round", ties_away=False),
    "select": _select,
}
_CHLO: dict[str, Rule] = {
    **{name: partial(applied, name) for name in _IN_CHLO.split()},
    "constant_like": _constant_like,
    "is_inf": partial(_is_infinite, 0),
    "is_neg_inf": partial(_is_infinite, -1),
    "is_pos_inf": partial(_is_infinite, 1),
    "next_after": partial(applied, "nextafter"),
}
RULES: dict[str, Rule] = {
    **{f"stablehlo.{name}": rule for name, rule in _STABLEHLO.items()},
    **{f"chlo.{name}": rule for name, rule in _CHLO.items()},
    **{
        f"chlo.broadcast_{name}": partial(_broadcasting, (_STABLEHLO | _CHLO)[name])
        for name in _BROADCASTING.split()
    },
}
