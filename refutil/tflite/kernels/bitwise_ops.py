"""BITWISE_XOR and RIGHT_SHIFT."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._binary_samples import SHAPE, SHAPES, binary_cases
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.samples import Draw, Samples

_TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32"]


def _shift_samples(draw: Draw) -> Samples:
    draw, bits = replace(draw, quantized=False), 8 * draw.dtype.itemsize
    for name, (first, second) in SHAPES.items():
        yield draw.case(name, draw.values(first), draw.rng.integers(0, bits, second, draw.dtype))
    yield draw.case("counts_out_of_range", draw.values(SHAPE), draw.values(SHAPE, within=3 * bits))


@kernel(
    "BITWISE_XOR",
    types=_TYPES,
    options_table="BitwiseXorOptions",
    samples=lambda draw: binary_cases(replace(draw, quantized=False)),
)
def bitwise_xor(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 ^ input2, broadcast."""
    return Plan(broadcast_shape(input1, input2), input1.dtype, np.bitwise_xor)


@kernel("RIGHT_SHIFT", types=_TYPES, options_table="RightShiftOptions", samples=_shift_samples)
def right_shift(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 >> input2, broadcast. The sign stays, and counts are clamped to [0, bits - 1]."""
    return Plan(broadcast_shape(input1, input2), input1.dtype, _shifted)


def _shifted(values: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values >> np.clip(counts, 0, 8 * values.itemsize - 1))
