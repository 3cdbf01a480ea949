"""DEQUANTIZE."""

import numpy as np

from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Quantized
from refutil.tflite.kernel import Context, Plan, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import quantization_of, require
from refutil.tflite.kernels._output import described
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases
from refutil.tflite.samples import Draw, Samples


def _in_floats(input: Traced, source: Quantization | None = None) -> Traced:
    values = input.astype(np.dtype(np.float32))
    if source is None:
        return values
    scale, zero_point = (Traced.constant(x, values.dtype) for x in source.along(input.shape))
    return values * scale - zero_point * scale  # a kernel may scale the zero point on its own


def _samples(draw: Draw) -> Samples:
    yield from directed_cases(draw)
    if draw.has_zero_points:
        rows = [draw.quantization() for _ in range(MATRIX[0])]
        source = Quantization([each.scale for each in rows], [each.zero_point for each in rows])
        yield draw.case("per_channel", Quantized(draw.values(MATRIX), source))


@kernel(
    "DEQUANTIZE",
    types=["uint8->float32", "int8->float32", "int16->float32", "float16->float32"],
    floats=_in_floats,
    samples=_samples,
    traits=Trait.CONVERTS,
)
def dequantize(context: Context, input: Tensor) -> Plan:
    """scale * (input - zero_point), per tensor or per channel; float16 is only widened."""
    if input.dtype == np.float16:
        return Plan(input.shape, context.dtype)
    source = quantization_of("input", input)
    require(
        input.dtype != np.int16 or not any(source.zero_points),
        "input is int16, so its zero point must be 0",
    )
    parameters = described("input", source)
    return Plan(input.shape, context.dtype, parameters=parameters, settings={"source": source})
