"""DEQUANTIZE."""

import numpy as np

from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Quantized
from refutil.tflite.kernel import Context, Plan, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import quantization_of, require
from refutil.tflite.kernels._output import described
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases
from refutil.tflite.packing import PACKED_BITS
from refutil.tflite.samples import Draw, Samples


def _in_floats(input: Traced, source: Quantization | None = None) -> Traced:
    values = input.astype(np.dtype(np.float32))
    if source is None:
        return values
    scale, zero_point = (Traced.constant(x, values.dtype) for x in source.along(input.shape))
    return values * scale - zero_point * scale  # a kernel may scale the zero point on its own


def _packed_cases(draw: Draw) -> Samples:
    """An odd count leaves the last byte part full, and starts rows within a byte."""
    low, high = draw.ends
    every_value = np.resize(np.arange(low, high + 1), 67).astype(draw.dtype)
    yield draw.case("every_value", Quantized(every_value, Quantization(draw.scale_near(0.5))))
    for name, count in ("zero_point", 1), ("per_channel", 5):
        scales = [draw.scale_near(0.5) for _ in range(count)]
        source = Quantization(scales, draw.rng.choice([low, 1, high], count))
        yield draw.case(name, Quantized(draw.values((5, 19)), source))


def _samples(draw: Draw) -> Samples:
    if draw.dtype.name in PACKED_BITS:
        yield from _packed_cases(draw)
        return
    yield from directed_cases(draw)
    if draw.has_zero_points:
        rows = [draw.quantization() for _ in range(MATRIX[0])]
        source = Quantization([each.scale for each in rows], [each.zero_point for each in rows])
        yield draw.case("per_channel", Quantized(draw.values(MATRIX), source))


@kernel(
    "DEQUANTIZE",
    types=[f"{name}->float32" for name in ("uint8", "int8", "int16", "float16", *PACKED_BITS)],
    floats=_in_floats,
    samples=_samples,
    traits=Trait.CONVERTS,
)
def dequantize(context: Context, input: Tensor) -> Plan:
    """scale * (input - zero_point), per tensor, channel or block; float16 is only widened."""
    if input.dtype == np.float16:
        return Plan(input.shape, context.dtype)
    source = quantization_of("input", input)
    require(
        input.dtype != np.int16 or not any(source.zero_points),
        "input is int16, so its zero point must be 0",
    )
    parameters = described("input", source)
    return Plan(input.shape, context.dtype, parameters=parameters, settings={"source": source})
