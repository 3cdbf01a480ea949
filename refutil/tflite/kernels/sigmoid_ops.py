"""LOGISTIC and TANH."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.quant import Quantization, Quantized, Rule, tables, transcendental
from refutil.quant.fixed_point import Integers
from refutil.quant.tables import Function
from refutil.quant.transcendental import Fixed
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._arithmetic import is_power_of_two
from refutil.tflite.kernels._checks import per_tensor
from refutil.tflite.kernels._lookup import TABLE_AWAY, TABLE_EVEN, tabulated
from refutil.tflite.kernels._output import fixed
from refutil.tflite.kernels._unary import FIXED_POINT, Derived, like_libm, quantized_plan
from refutil.tflite.kernels._unary_samples import unary_cases
from refutil.tflite.samples import Draw, Samples

INTERPOLATED = Rule("interpolated", "straight lines between 256 samples of the logistic function")

_USUAL_INT8 = "int8, into the usual output range"
_NATIVE_INT16 = "int16, with input scale 2**-12 (or 2**-11 for TANH)"
_RULES = {
    _USUAL_INT8: Rules(TABLE_AWAY, xnnpack=TABLE_EVEN, tflm=FIXED_POINT),
    "other 8-bit": Rules(TABLE_AWAY, xnnpack=TABLE_EVEN),
    _NATIVE_INT16: Rules(INTERPOLATED, litert=FIXED_POINT),
    "other int16": Rules(INTERPOLATED),
}
_TYPES = ["float32", "uint8", "int8", "int16"]
_SATURATING_SCALE = 16  # from here on, every input but 0 saturates


class _Curve(NamedTuple):
    """One function, in each arithmetic."""

    in_floats: Function
    in_fixed_point: Callable[[Fixed], Fixed]
    interpolated: Callable[[Integers], Integers]
    usual_int8: Quantization  # spans the function's range
    native_scales: tuple[float, ...]  # of int16 inputs, which need only a shift


_LOGISTIC = _Curve(
    lambda x: 1 / (1 + like_libm(np.exp, -x)),
    transcendental.logistic,
    tables.interpolated_logistic,
    Quantization(1 / 256, -128),
    (2**-12,),
)
_TANH = _Curve(
    lambda x: like_libm(np.tanh, x),
    transcendental.tanh,
    tables.interpolated_tanh,
    Quantization(1 / 128, 0),
    (2**-12, 2**-11),
)


# An absolute error: a kernel may take 0.5 + 0.5 * tanh(x / 2), and below -9 LiteRT's reference
# returns exp(x), which is up to a quarter of a roundoff of 1 too large.
_LOGISTIC_BUDGET = Budget(extra=lambda size, x: 0.5)
float_logistic = partial(maths.approximate, _LOGISTIC.in_floats, _LOGISTIC_BUDGET)


def _samples(draw: Draw, table_end: float, without: Collection[Rule] = ()) -> Samples:
    yield from unary_cases(draw, without)
    if draw.dtype == np.int16:  # two inputs of each sign between any two of the table's entries
        values = np.linspace(*draw.ends, 1091).astype(draw.dtype)
        source = Quantization(draw.rng.uniform(1.02, 1.06) * table_end / 2**15)
        yield draw.case("whole_table", Quantized(values, source))


@kernel(
    "LOGISTIC",
    types=_TYPES,
    rules=_RULES,
    floats=float_logistic,
    samples=partial(_samples, table_end=32 / 3),
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def logistic(context: Context, input: Tensor) -> Plan:
    """1 / (1 + exp(-x))."""
    return _prepare(context, input, _LOGISTIC)


@kernel(
    "TANH",
    types=[*_TYPES, "float16"],
    rules=_RULES,
    floats=maths.elementwise("tanh"),
    # The tables part from each other and from fixed point only where C libraries' tanhf do too.
    samples=partial(_samples, table_end=16 / 3, without=[TABLE_AWAY, TABLE_EVEN]),
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def tanh(context: Context, input: Tensor) -> Plan:
    """The hyperbolic tangent."""
    return _prepare(context, input, _TANH)


def _prepare(context: Context, input: Tensor, curve: _Curve) -> Plan:
    if dtypes.is_float(input.dtype):
        return Plan(input.shape, input.dtype)
    source = per_tensor("input", input)
    if input.dtype == np.int16:
        return _int16(context, input, curve, source.scale)
    shift = 128 if input.dtype == np.uint8 else 0
    usual = Quantization(curve.usual_int8.scale, curve.usual_int8.zero_point + shift)
    output = per_tensor("output", context) if context.quantization else usual
    is_usual = input.dtype == np.int8 and output == usual
    choice = context.choose(_USUAL_INT8 if is_usual else "other 8-bit")
    if choice.rule == FIXED_POINT:
        steps, parameters = _int8_in_fixed_point(curve, source.scale, output.scale)
    else:
        steps, parameters = tabulated(curve.in_floats, source, output, choice.rule), {}
    low, high = dtypes.integer_range(input.dtype)
    every = np.arange(low, high + 1) - source.zero_point
    return quantized_plan(
        context,
        input,
        output,
        lambda values: steps(every)[dtypes.widen(values) - low],
        {"input_zero_point": source.zero_point, **parameters},
        choice,
    )


def _int8_in_fixed_point(curve: _Curve, input_scale: float, output_scale: float) -> Derived:
    multiplier, shift = map(int, quant.quantize_multiplier(input_scale * 2**27))
    # Past this input, the output saturates. TFLM lets it fall to 0, and so saturates even 0.
    radius = max(math.floor(15 * 2.0 ** (27 - shift)), 1)

    def steps(centred: Integers) -> Integers:
        scaled = quant.multiply_by_quantized_multiplier(centred, multiplier, shift)
        y = curve.in_fixed_point(Fixed(scaled, integer_bits=4))
        inside = quant.rounding_divide_by_pot(y.raw, y.fraction_bits + int(math.log2(output_scale)))
        return np.where(np.abs(centred) < radius, inside, np.sign(centred) * 256)

    parameters = {"input_multiplier": multiplier, "input_left_shift": shift}
    return steps, parameters | {"input_range_radius": radius}


def _int16(context: Context, input: Tensor, curve: _Curve, scale: float) -> Plan:
    output, nearest = fixed(context, 2**-15, 0), 2.0 ** round(math.log2(scale))
    native = is_power_of_two(scale) and nearest in curve.native_scales
    choice = context.choose(_NATIVE_INT16 if native else "other int16")
    if choice.rule == FIXED_POINT:
        derived = _int16_in_fixed_point(curve, curve.native_scales.index(nearest))
    else:
        derived = _int16_interpolated(curve, nearest if native else scale)
    return quantized_plan(context, input, output, *derived, choice)


def _int16_in_fixed_point(curve: _Curve, shift: int) -> Derived:
    def steps(values: NDArray[Any]) -> Integers:
        x = Fixed(dtypes.widen(values), integer_bits=3, bits=16)
        return curve.in_fixed_point(x << shift).raw

    return steps, {"input_left_shift": shift}


def _int16_interpolated(curve: _Curve, scale: float) -> Derived:
    # A multiplier of 15 bits, truncated, takes the input to the table's units.
    factor, shift = min(scale, _SATURATING_SCALE) * tables.SIGMOID_STEPS, 0
    while factor * 2**shift <= 32767 / 2 and shift <= 30:
        shift += 1
    multiplier = int(factor * 2**shift)

    def steps(values: NDArray[Any]) -> Integers:
        position = quant.rounding_shift_right(dtypes.widen(values) * multiplier, shift)
        return curve.interpolated(position)

    return steps, {"input_multiplier": multiplier, "input_left_shift": shift}
