"""SOFTMAX and LOG_SOFTMAX, along the last axis."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    SINGLE_ROUNDING,
    Quantization,
    Quantized,
    Requantization,
    Rule,
    tables,
    transcendental,
)
from refutil.quant.fixed_point import Integers
from refutil.quant.tables import Function
from refutil.quant.transcendental import Fixed, bit_length
from refutil.tflite.kernel import EIGHT_BIT, Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import float32_option, per_tensor, require, require_rows
from refutil.tflite.kernels._multiply_add import fused, unfused
from refutil.tflite.kernels._output import fixed
from refutil.tflite.kernels._simd import UP_BY_16_CHANNELS
from refutil.tflite.kernels._unary import FIXED_POINT, Derived, like_libm, quantized_plan
from refutil.tflite.kernels._unary_samples import MATRIX, unary_cases
from refutil.tflite.samples import Draw, Sample, Samples

FLOAT32_EXP = Rule("float32-exp", "exponentials from a float32 table, summed and scaled in float32")
ADD_HALF = Rule(
    "float32-exp/add-half", "float32-exp, rounded by adding a half in float32 and truncating"
)
FUSED_EXP = Rule("float32-exp-fused", "float32-exp, with fused multiply-adds")
UINT16_EXP = Rule(
    "uint16-exp",
    "exponentials from a 16-bit table, summed exactly, and scaled by "
    f"{UP_BY_16_CHANNELS} with a float32 reciprocal",
)

_FLOAT32_TABLES = [
    replace(rule, name=f"{rule}/float32-tables", description=f"{rule}, and tables built in float32")
    for rule in (DOUBLE_ROUNDING_AWAY, SINGLE_ROUNDING)
]
_SIXTEEN_BIT = Rules(
    DOUBLE_ROUNDING_AWAY,
    tflm=_FLOAT32_TABLES[0],
    single_rounding=_FLOAT32_TABLES[1],
    others=[DOUBLE_ROUNDING_AWAY.with_precision("float32-product")],  # earlier releases of LiteRT
)
_INPUT_BITS = 5  # integer bits of beta * (x - max)
_SUM_BITS = 12  # integer bits of the sum of the exponentials
_USUAL_RULES = {
    "int8": Rules(FIXED_POINT, litert=FLOAT32_EXP, litert_arm64=UINT16_EXP),
    # On aarch64, compilers other than clang give float32-exp.
    "uint8": Rules(FIXED_POINT, litert=ADD_HALF, litert_arm64=UINT16_EXP, others=[FLOAT32_EXP]),
    "8-bit to int16": Rules(FIXED_POINT, litert=FLOAT32_EXP),
    "int16": _SIXTEEN_BIT,
}
# The reference kernels ignore the output's quantization, which makes them wrong on any other.
_UNUSUAL_RULES = {
    "uint8, unusual output": Rules(ADD_HALF, litert_arm64=UINT16_EXP, others=[FLOAT32_EXP]),
    "8-bit to int16, unusual output": Rules(FLOAT32_EXP),
}

_PEAKS, _LONG_ROW = 35, 259
_ROWS = {"one_class": (3, 1), "whole_vectors": (3, 32), "long_rows": (2, _LONG_ROW)}


def _samples(draw: Draw) -> Samples:
    yield from unary_cases(draw, without=[ADD_HALF])
    if draw.output_dtype == np.uint8:
        yield draw.case("scale_1_over_255", draw.operand(MATRIX), output=Quantization(1 / 255))
        yield _just_under_a_half(draw)
    for name, shape in _ROWS.items():
        yield draw.case(name, draw.operand(shape))
    yield from _saturated_rows(draw) if draw.quantized else _rows_that_need_their_maximum(draw)


def _log_samples(draw: Draw) -> Samples:
    yield from unary_cases(draw)
    if not draw.quantized:
        yield from _rows_that_need_their_maximum(draw)


def _rows_that_need_their_maximum(draw: Draw) -> Samples:
    """With any other value taken for it, exp overflows, or is 0 for the whole row."""
    peaks = draw.values((_PEAKS, _PEAKS))
    np.fill_diagonal(peaks, 120)
    yield draw.case("peak_at_each_place", peaks)
    yield draw.case("far_below_zero", draw.values(MATRIX, around=-120))


def _saturated_rows(draw: Draw) -> Samples:
    """Rows whose greatest value is at each place in turn, and long rows at the range's ends."""
    low, high = draw.ends
    peaks = draw.values((_PEAKS, _PEAKS), low, draw.steps // 2)
    np.fill_diagonal(peaks, high)
    yield draw.case("peak_at_each_place", Quantized(peaks, draw.quantization()))
    flat = np.repeat(np.array([[low], [high]], draw.dtype), _LONG_ROW, axis=1)
    yield draw.case("flat_rows", Quantized(flat, draw.quantization()))


def _just_under_a_half(draw: Draw) -> Sample:
    """A result at the float32 below 0.5, which is the only one that adding a half rounds up."""
    for count in range(3, 64):
        # The last value gets 1/512 of the sum, to within a few float32 values.
        values = np.array([[200] * count + [0]], np.uint8)
        row = Quantized(values, Quantization(math.log(511 / count) / 200))
        for nudge in range(-8, 8):
            output = Quantization(2**-8 * (1 + nudge * 2**-23))
            sample = draw.case("just_under_a_half", row, output=output)
            if np.any(sample.result(ADD_HALF) != sample.result(FLOAT32_EXP)):
                return sample
    raise AssertionError("no case parts the two roundings")


@kernel(
    "SOFTMAX",
    types=["float32", "uint8", "int8", "int16", "uint8->int16", "int8->int16"],
    options_table="SoftmaxOptions",
    rules=_USUAL_RULES | _UNUSUAL_RULES,
    floats=maths.softmax,
    samples=_samples,
    traits=Trait.APPROXIMATES_ROWS,
)
def softmax(context: Context, input: Tensor, *, beta: float = 1.0) -> Plan:
    """exp(beta * x) / sum(exp(beta * x))."""
    require_rows("input", input)
    beta = float32_option("beta", beta)
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype, settings={"beta": beta})
    require(beta >= 0, f"beta must not be negative for {input.dtype}, got {beta}")
    scale = per_tensor("input", input).scale
    if input.dtype == np.int16:
        output, choice = fixed(context, 2**-15, 0), context.choose("int16")
        derived = _by_tables(choice.requantization, scale, beta)
        return quantized_plan(context, input, output, *derived, choice)
    bits = 8 if context.dtype in EIGHT_BIT else 16
    output, variant = _output_and_variant(context, bits)
    if (choice := context.choose(variant)).rule == FIXED_POINT:
        return quantized_plan(context, input, output, *_in_fixed_point(scale * beta, bits), choice)
    steps = partial(_BY_RECIPROCAL[choice.rule], scale * beta, output.scale)
    return quantized_plan(context, input, output, steps, {}, choice)


def _output_and_variant(context: Context, bits: int) -> tuple[Quantization, str]:
    """From an 8-bit input, LiteRT takes any quantization of the output but for int8."""
    variant = context.dtype.name if bits == 8 else "8-bit to int16"
    lowest = dtypes.integer_range(context.dtype)[0]
    if context.dtype == np.int8 or context.quantization is None:
        return fixed(context, 2.0**-bits, lowest), variant
    output = per_tensor("output", context, symmetric=False)
    # Old converters spread the range over 255 steps, which the reference kernels miss by one.
    is_usual = output.zero_point == lowest and any(
        math.isclose(output.scale, 1 / steps, rel_tol=1e-3) for steps in (2**bits, 2**bits - 1)
    )
    return output, variant if is_usual else f"{variant}, unusual output"


@kernel(
    "LOG_SOFTMAX",
    types=["float32", "uint8", "int8"],
    options_table="LogSoftmaxOptions",
    rules={"8-bit": Rules(FIXED_POINT, litert=FLOAT32_EXP, litert_arm64=FUSED_EXP)},
    floats=maths.log_softmax,
    samples=_log_samples,
    traits=Trait.APPROXIMATES_ROWS,
)
def log_softmax(context: Context, input: Tensor) -> Plan:
    """x - log(sum(exp(x)))."""
    require_rows("input", input)
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype)
    scale = per_tensor("input", input).scale
    output = fixed(context, 1 / 16, dtypes.integer_range(context.dtype)[1])
    if (choice := context.choose("8-bit")).rule == FIXED_POINT:
        return quantized_plan(context, input, output, *_log_in_fixed_point(scale), choice)
    return quantized_plan(context, input, output, _log_in_float32(choice.rule, scale), {}, choice)


def _below_maximum(values: NDArray[Any]) -> Integers:
    return np.asarray(np.subtract(values.max(-1, keepdims=True), values, dtype=np.int64))


def _exponentials(scale: float) -> tuple[Fixed, Fixed, dict[str, Any]]:
    """The exponent and its exponential, for each distance of an 8-bit input below the maximum.

    Past the distance that is sure to fit the format, they are the least exponent and 0.
    """
    fraction_bits = 31 - _INPUT_BITS
    factor = min(scale * 2**fraction_bits, 2**31 - 1)
    multiplier, shift = map(int, quant.quantize_multiplier(factor))
    radius = math.floor((2**_INPUT_BITS - 1) * 2.0 ** (fraction_bits - shift))
    distance = np.arange(256)
    scaled = quant.multiply_by_quantized_multiplier(-distance, multiplier, shift)
    exponent = Fixed(np.where(distance <= radius, scaled, -(2**31)), _INPUT_BITS)
    parameters = {"input_multiplier": multiplier, "input_left_shift": shift, "diff_min": -radius}
    return exponent, transcendental.exp(exponent), parameters


def _in_fixed_point(scale: float, output_bits: int) -> Derived:
    _, exponential, parameters = _exponentials(scale)
    term = exponential.rescaled(_SUM_BITS)

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        distance = _below_maximum(values)
        total = term.raw[distance].sum(-1, keepdims=True)
        # total = (1 + fraction) * 2**exponent
        top_bit = bit_length(total) - 1
        fraction = Fixed(np.ldexp(total, 31 - top_bit).astype(np.int64) - 2**31)
        exponent = top_bit - term.fraction_bits
        share = transcendental.one_over_one_plus(fraction) * Fixed(exponential.raw[distance])
        return quant.rounding_divide_by_pot(share.raw, exponent + 31 - output_bits)

    return compute, parameters


def _log_in_fixed_point(scale: float) -> Derived:
    exponent, exponential, parameters = _exponentials(scale)
    term = exponential.rescaled(_SUM_BITS)

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        distance = _below_maximum(values)
        total = Fixed(term.raw[distance].sum(-1, keepdims=True), _SUM_BITS)
        result = exponent.with_raw(exponent.raw[distance]) - transcendental.log(total)
        return quant.rounding_divide_by_pot(result.raw, result.fraction_bits - 4)

    return compute, parameters


def _float32_table(scale: float) -> NDArray[Any]:
    return like_libm(np.exp, np.float32(-scale) * np.arange(256, dtype=np.float32))


def _float32_exponentials(scale: float, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each exponential, and their sum taken from left to right."""
    exponentials = _float32_table(scale)[_below_maximum(values)]
    return exponentials, np.cumsum(exponentials, -1)[..., -1:]


def _in_float32(
    rounding: Function, scale: float, output_scale: float, values: NDArray[Any]
) -> NDArray[Any]:
    exponentials, total = _float32_exponentials(scale, values)
    return rounding(exponentials * (1 / (total * output_scale)))


def _in_uint16(scale: float, output_scale: float, values: NDArray[Any]) -> NDArray[Any]:
    table = quant.round_half_away(_float32_table(scale) * 65535).astype(np.int32)
    exponentials = table[_below_maximum(values)]
    total = exponentials.sum(-1, np.int64, keepdims=True).astype(np.float32)
    return UP_BY_16_CHANNELS.prepare(1 / (total * output_scale))(exponentials)


_BY_RECIPROCAL: dict[Rule, Callable[[float, float, NDArray[Any]], NDArray[Any]]] = {
    FLOAT32_EXP: partial(_in_float32, quant.round_half_away),
    ADD_HALF: partial(_in_float32, lambda steps: np.trunc(steps + 0.5)),
    UINT16_EXP: _in_uint16,
}


def _log_in_float32(rule: Rule, scale: float) -> Function:
    multiply_add = fused if rule == FUSED_EXP else unfused

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        _, total = _float32_exponentials(scale, values)
        largest = values.max(-1, keepdims=True)
        log_total = multiply_add(largest, scale, like_libm(np.log, total))
        return np.asarray(np.rint(16 * multiply_add(values, scale, -log_total)))

    return compute


@cache
def _int16_tables(precision: str) -> tuple[Integers, Integers]:
    return (
        tables.int16_table(partial(like_libm, np.exp), -10, 0, precision),
        tables.int16_table(lambda x: 1 / (1 + x), 0, 1, precision),
    )


def _by_tables(rule: Requantization, scale: float, beta: float) -> Derived:
    table_scale = 10 / 65535
    rescale = rule.prepare(scale, beta, table_scale)
    exp_table, reciprocal_table = _int16_tables("float32" if rule in _FLOAT32_TABLES else "float64")

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        exponential = tables.look_up_int16(exp_table, rescale(-_below_maximum(values)) + 32767)
        total = exponential.sum(-1, keepdims=True)
        # total = (1 + fraction) * 2**top_bit
        top_bit = bit_length(total) - 1
        fraction = quant.rounding_shift_right(total << 16, top_bit) - 2**16
        reciprocal = tables.look_up_int16(reciprocal_table, fraction - 2**15)
        return quant.rounding_shift_right(exponential * reciprocal, top_bit)

    multiplier, shift = map(int, quant.quantize_multiplier(rule.scale(scale, beta, table_scale)))
    return compute, {"input_multiplier": multiplier, "input_left_shift": shift}
