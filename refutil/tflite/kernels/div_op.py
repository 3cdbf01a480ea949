"""DIV."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization, Quantized, Requantization, Rule
from refutil.quant.transcendental import Fixed, bit_length, one_over_one_plus
from refutil.tflite.kernel import QUANTIZED, Context, Operand, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._arithmetic import offsets, quantizations, require_divisor, unquantized
from refutil.tflite.kernels._binary_samples import POOL, ROWS, SHAPE, SHAPES, nonzero
from refutil.tflite.kernels._checks import broadcast_shape, require
from refutil.tflite.kernels._limits import INFINITIES
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import FUSED, Draw, Sample, Samples

EXACT = Rule("exact-quotient", "the quotient in float64, rounded with ties away from zero")
_IN_FLOAT32 = DOUBLE_ROUNDING_AWAY.with_precision("float32")  # as in earlier releases


def _dividend(draw: Draw, shape: Shape, within: float | None = None) -> Operand:
    """Quantized, none is small: runtimes go wrong on quotients of under half a step."""
    operand = draw.operand(shape, within=within)
    if not isinstance(operand, Quantized):
        return operand
    values = np.asarray(operand.values, np.int64)
    values = np.where(np.abs(values - operand.quantization.zero_point) <= 32, values + 65, values)
    return Quantized(values.astype(draw.dtype), operand.quantization)


def _samples(draw: Draw) -> Samples:
    def case(name: str, shapes: Any = (SHAPE, SHAPE), largest: float = 8, **options: Any) -> Sample:
        within = (20 if options else 2**31 - 1, 9) if draw.dtype == np.int32 else (None, None)
        divisor = nonzero(draw.operand(shapes[1], within=within[1]))
        output = draw.quantization(largest) if draw.quantized else None
        dividend = _dividend(draw, shapes[0], within[0])
        return draw.case(name, dividend, divisor, output=output, **options)

    def rounding(draw: Draw, rows: int) -> Sample:
        operands = _dividend(draw, (rows,), 100), nonzero(draw.operand((rows,), within=16))
        output = Quantization(draw.scale_near(0.5), draw.quantization().zero_point)
        return draw.case("rounding", *operands, output=output)

    for name, shapes in SHAPES.items():
        yield case(name, shapes)
    for activation in FUSED:
        yield case(activation.lower(), activation=activation)
    if draw.quantized:
        yield case("saturation", largest=1)
        yield from rules_apart(draw, rounding, ROWS, POOL)


@kernel(
    "DIV",
    types=["float32", "float16", "uint8", "int8", "int16", "int32"],
    options_table="DivOptions",
    rules={
        **INFINITIES,
        "quantized": Rules(DOUBLE_ROUNDING_AWAY, others=[_IN_FLOAT32, EXACT]),
    },
    floats=operator.truediv,
    samples=_samples,
)
def div(context: Context, input1: Tensor, input2: Tensor, *, activation: str = "NONE") -> Plan:
    """input1 / input2, broadcast. int32 rounds towards zero. Only floats may be divided by zero."""
    if input1.dtype not in QUANTIZED:
        return unquantized(_truncated, context, input1, input2, activation)
    shape = broadcast_shape(input1, input2)
    first, second, output = scales = quantizations(context, input1, input2, strict=False)
    choice = context.choose("quantized")
    is_narrow = isinstance(choice.rule, Requantization) and choice.rule.precision != "float64"
    real = np.float32 if is_narrow else np.float64
    with np.errstate(all="ignore"):
        scale = float(real(first.scale) / (real(second.scale) * output.scale))
    require(scale <= 2**29, f"input1's scale / input2's / the output's is over 2**29: {scale}")

    def compute(values1: NDArray[Any], values2: NDArray[Any]) -> NDArray[Any]:
        dividend = dtypes.widen(values1) - first.zero_point
        divisor = require_divisor(dtypes.widen(values2) - second.zero_point)
        if isinstance(choice.rule, Requantization):
            steps = _by_reciprocal(dividend * np.sign(divisor), np.abs(divisor), scale, choice.rule)
        else:
            quotient = dividend * first.scale / (divisor * second.scale * output.scale)
            steps = quant.round_half_away(quotient).astype(np.int64)
        return np.asarray(steps + output.zero_point)

    return Plan(
        shape,
        context.dtype,
        compute,
        limits=quant.activation_range(activation, context.dtype, output),
        parameters=offsets(scales) | DOUBLE_ROUNDING_AWAY.parameters(scale),
        choice=choice,
    )


def _truncated(dividend: NDArray[Any], divisor: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((dividend - np.fmod(dividend, require_divisor(divisor))) // divisor)


def _by_reciprocal(
    dividend: NDArray[Any], divisor: NDArray[Any], scale: float, rule: Requantization
) -> NDArray[Any]:
    """The dividend, shifted to fill 32 bits, times the reciprocal of a positive divisor."""
    exponent = bit_length(divisor) - 1
    reciprocal = one_over_one_plus(Fixed((divisor << (31 - exponent)) - 2**31)).raw
    headroom = 31 - bit_length(np.where(dividend < 0, ~dividend, dividend))
    quotient = quant.saturating_rounding_doubling_high_mul(dividend << headroom, reciprocal)
    return rule(quotient, np.ldexp(scale, -exponent - headroom))
