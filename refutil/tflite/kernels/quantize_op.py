"""QUANTIZE."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import DOUBLE_ROUNDING_AWAY, FLOAT32_EVEN, REQUANTIZATIONS, Requantization, Rule
from refutil.quant.parameters import in_steps
from refutil.quant.rules import Rescale
from refutil.tflite.kernel import EIGHT_BIT, Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import per_tensor, quantization_of
from refutil.tflite.kernels._output import described
from refutil.tflite.kernels._simd import UP_BY_16_ELEMENTS, in_vector_loop
from refutil.tflite.kernels._unary import rescaling_plan
from refutil.tflite.kernels._unary_samples import MATRIX, ROW, directed_cases, unary_cases
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import REACH, Draw, Sample, Samples, past_int16

_Rounding: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]

DIVIDE_AWAY = Rule("divide-away", "a float32 division by the scale, with ties away from zero")
RECIPROCAL_EVEN = Rule(
    "reciprocal-even", "a float32 product with the scale's reciprocal, with ties to even"
)
RECIPROCAL_BY_8 = Rule(
    "reciprocal-even-by-8-elements",
    "reciprocal-even in whole groups of 8 elements; in the rest, a float64 division with ties away",
)
ADD_HALF_BY_8 = Rule(
    "reciprocal-away-by-8-elements",
    "reciprocal-even-by-8-elements, but whole groups add a half in float32 and truncate: ARMv7's",
)


def _with_8_fraction_bits(scale: NDArray[np.float64]) -> Rescale:
    multiplier = np.rint(256 * scale).astype(np.int64)
    return lambda values: quant.rounding_shift_right(values * multiplier, 8)


MULTIPLIER_8 = Requantization(
    "single-rounding-8-bit",
    "a multiplier rounded to 8 fraction bits and one right shift with ties up",
    _with_8_fraction_bits,
    "float32",
)
_AWAY = DOUBLE_ROUNDING_AWAY


def _samples(draw: Draw) -> Samples:
    if dtypes.is_integer(draw.dtype):
        draw = replace(draw, quantized=True)
    yield from unary_cases(draw) if draw.quantized else _cases_of_floats(draw)
    if draw.output_dtype in EIGHT_BIT:
        yield past_int16(draw.case("past_int16", draw.operand(MATRIX)))


def _cases_of_floats(draw: Draw) -> Samples:
    target = replace(draw, dtype=draw.output_dtype, quantized=True)
    yield from directed_cases(draw)
    for end, output in target.extreme_zero_points(REACH / 2):
        yield draw.case(f"zero_point_{end}", draw.operand(MATRIX), output=output)

    def halves(draw: Draw, rows: int) -> Sample:
        output = replace(target, ties=draw.ties).quantization()
        steps = target.values((rows, ROW)).astype(float) - output.zero_point + 0.5
        return draw.case("rounding", (steps * output.scale).astype(np.float32), output=output)

    yield from rules_apart(draw, halves, rows=5, pool=64)
    # Adding a half in float32 rounds these up. There are enough for a vector loop and its tail.
    output = replace(target, ties=True).quantization()
    below = np.nextafter(np.array([0.5, -0.5], np.float32), 0) * np.float32(output.scale)
    yield draw.case("just_under_a_half", np.resize(below, 35), output=output)


@kernel(
    "QUANTIZE",
    types=[
        *("float32->int8", "float32->uint8", "float32->int16"),
        *("uint8", "uint8->int8", "uint8->int16", "int8", "int8->uint8", "int8->int16"),
        *("int8->int32", "int16", "int16->int8", "int16->int32", "int32->int8", "int32->int16"),
    ],
    rules={
        "float32 to 8-bit": Rules(
            DIVIDE_AWAY, litert=RECIPROCAL_BY_8, xnnpack=RECIPROCAL_EVEN, others=[ADD_HALF_BY_8]
        ),
        "float32 to int16": Rules(
            DIVIDE_AWAY, litert=RECIPROCAL_BY_8, others=[RECIPROCAL_EVEN, ADD_HALF_BY_8]
        ),
        "float32, per channel": Rules(DIVIDE_AWAY, others=[RECIPROCAL_EVEN]),
        "8-bit to 8-bit": Rules(
            _AWAY, litert=UP_BY_16_ELEMENTS, xnnpack=MULTIPLIER_8, others=REQUANTIZATIONS
        ),
        "from or to a wider integer": Rules(_AWAY, others=REQUANTIZATIONS),
    },
    samples=_samples,
    traits=Trait.CONVERTS,
)
def quantize(context: Context, input: Tensor) -> Plan:
    """Floats, or quantized integers, in the output's type and quantization."""
    return (_from_float if input.dtype == np.float32 else _requantize)(context, input)


def _from_float(context: Context, input: Tensor) -> Plan:
    output = quantization_of("output", context)
    scale, zero_point = output.along(input.shape)
    target = "int16" if context.dtype == np.int16 else "8-bit"
    choice = context.choose(
        "float32, per channel" if output.per_channel else f"float32 to {target}"
    )
    rounded = _ROUNDINGS[choice.rule]
    return Plan(
        input.shape,
        context.dtype,
        lambda values: rounded(values, scale) + zero_point,
        limits=dtypes.integer_range(context.dtype),
        parameters=described("output", output),
        choice=choice,
        with_rounding=lambda rounding, values: rounding(values / scale) + zero_point,
    )


def _divide_away(values: NDArray[Any], scale: NDArray[Any]) -> NDArray[Any]:
    return quant.round_half_away(in_steps(values / scale))


def _reciprocal_even(values: NDArray[Any], scale: NDArray[Any]) -> NDArray[Any]:
    return np.rint(in_steps(values * (1 / scale)))


def _reciprocal_add_half(values: NDArray[Any], scale: NDArray[Any]) -> NDArray[Any]:
    steps = values * (1 / scale)
    return np.trunc(in_steps(steps + np.copysign(np.float32(0.5), steps)))


def _by_8(vector: _Rounding, values: NDArray[Any], scale: NDArray[Any]) -> NDArray[Any]:
    whole = in_vector_loop(values.size, 8).reshape(values.shape)
    tail = _divide_away(dtypes.widen(values), scale)
    return np.where(whole, vector(values, scale), tail)


_ROUNDINGS: dict[Rule, _Rounding] = {
    DIVIDE_AWAY: _divide_away,
    RECIPROCAL_EVEN: _reciprocal_even,
    RECIPROCAL_BY_8: partial(_by_8, _reciprocal_even),
    ADD_HALF_BY_8: partial(_by_8, _reciprocal_add_half),
}


def _requantize(context: Context, input: Tensor) -> Plan:
    symmetric = input.dtype == context.dtype == np.int16
    source = per_tensor("input", input, symmetric=symmetric)
    output = per_tensor("output", context, symmetric=symmetric)
    factors = source.scale, 1.0, output.scale
    in_range = bool(2**-8 <= FLOAT32_EVEN.scale(*factors) <= 2**7)
    context = context.delegated_if(in_range and input.dtype == context.dtype)
    wide = not {input.dtype, context.dtype} <= EIGHT_BIT
    choice = context.choose("from or to a wider integer" if wide else "8-bit to 8-bit")
    rule = choice.requantization
    offsets = {"input_offset": -source.zero_point, "output_offset": output.zero_point}
    parameters = offsets | rule.parameters(*factors)
    return rescaling_plan(context, input, rule.prepare(*factors), parameters, choice)
