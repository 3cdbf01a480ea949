"""ABS, NEG and SIGN."""

import operator
from dataclasses import replace

import numpy as np

from literal import dtypes
from refutil.numerics import maths
from refutil.quant import (
    DOUBLE_ROUNDING_UP,
    FLOAT64_AWAY,
    Quantization,
)
from refutil.tflite.kernel import QUANTIZED, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import per_tensor
from refutil.tflite.kernels._unary import RESCALING, quantized_plan, rescaling_plan
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases, unary_cases
from refutil.tflite.samples import Draw, Samples

# These two part from their neighbours only on negative values.
_ALIKE = DOUBLE_ROUNDING_UP, FLOAT64_AWAY


def _is_plain(context: Context, input: Tensor) -> bool:
    return input.dtype not in QUANTIZED or not (input.quantization or context.quantization)


def _plain_cases(draw: Draw) -> Samples:
    """C leaves the negative of the least integer undefined."""
    plain = replace(draw, quantized=False)
    for name, shape in {"plain": MATRIX, "plain_short": (3,)}.items():
        yield plain.case(name, plain.values(shape, within=min(plain.ends[1], 2**62)))


def _abs_samples(draw: Draw) -> Samples:
    if draw.quantized or dtypes.is_float(draw.dtype):
        yield from unary_cases(draw, without=_ALIKE)
    if shared := draw.shared_quantization():
        yield draw.case("equal_scales", draw.operand(MATRIX, shared), output=shared)
    if draw.dtype in (np.int16, np.int32):
        yield from _plain_cases(draw)


def _neg_samples(draw: Draw) -> Samples:
    yield from directed_cases(draw) if dtypes.is_float(draw.dtype) else _plain_cases(draw)
    if source := draw.shared_quantization():  # LiteRT negates what is stored, so is right only here
        output = Quantization(source.scale, -source.zero_point)
        within = draw.ends[1] - max(source.zero_point, output.zero_point)
        yield draw.case("mirrored", draw.operand(MATRIX, source, within), output=output)


def _sign_samples(draw: Draw) -> Samples:
    yield from directed_cases(draw)
    yield draw.case("zeros", np.round(draw.values(MATRIX, within=2)))


@kernel(
    "ABS",
    types=["float32", "float16", "int8", "int16", "int32"],
    options_table="AbsOptions",
    rules={"quantized": RESCALING},
    floats="exact",
    samples=_abs_samples,
)
def abs(context: Context, input: Tensor) -> Plan:
    """|x|. Integers may be quantized or plain, and plain ones wrap."""
    if _is_plain(context, input):
        return Plan(input.shape, input.dtype, np.abs)
    source, output = per_tensor("input", input), per_tensor("output", context)
    choice = context.choose("quantized")
    rule, factors = choice.requantization, (source.scale, 1.0, output.scale)
    rescale = rule.prepare(*factors)
    offsets = {"input_offset": source.zero_point, "output_offset": output.zero_point}
    parameters = offsets | rule.parameters(*factors)
    return rescaling_plan(context, input, lambda x: rescale(np.abs(x)), parameters, choice)


@kernel(
    "NEG",
    types=["float32", "float16", "int8", "int16", "int32", "int64"],
    options_table="NegOptions",
    floats=operator.neg,
    samples=_neg_samples,
)
def neg(context: Context, input: Tensor) -> Plan:
    """-x. Integers may be quantized or plain, and plain ones wrap."""
    if _is_plain(context, input):
        return Plan(input.shape, input.dtype, np.negative)
    source = per_tensor("input", input, symmetric=False)
    output = per_tensor("output", context, symmetric=False)
    rescale = FLOAT64_AWAY.prepare(source.scale, 1.0, output.scale)
    return quantized_plan(
        context, input, output, lambda values: rescale(source.zero_point - dtypes.widen(values))
    )


@kernel(
    "SIGN",
    types=["float32", "float64", "int32"],
    options_table="SignOptions",
    floats=maths.elementwise("sign"),
    samples=_sign_samples,
)
def sign(context: Context, input: Tensor) -> Plan:
    """-1, 0 or 1, as x is negative, zero or positive."""
    return Plan(input.shape, input.dtype, np.sign)
