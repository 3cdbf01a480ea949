"""FLOOR_DIV and FLOOR_MOD. Integers stand for themselves, even if they have a scale."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._arithmetic import Binary, require_divisor
from refutil.tflite.kernels._binary_samples import SHAPE, SHAPES, nonzero
from refutil.tflite.kernels._checks import broadcast_shape
from refutil.tflite.samples import Draw, Samples


def _in_floats(function: Binary, first: Traced, second: Traced) -> Traced:
    """Runtimes give the exact result, rounded once."""

    def rounded(*operands: NDArray[Any]) -> NDArray[Any]:
        return dtypes.round_to(function(*operands), first.dtype)

    shape = np.broadcast_shapes(first.shape, second.shape)
    return maths.apply("step_function", shape, first, second, function=rounded)


def _samples(draw: Draw) -> Samples:
    draw = replace(draw, quantized=False)
    # The least integer over -1 overflows.
    widest = None if dtypes.is_float(draw.dtype) else min(draw.ends[1], 2**62)
    for name, (first, second) in SHAPES.items():
        divisor = nonzero(draw.values(second, within=9))
        yield draw.case(name, draw.values(first, within=widest), divisor)
    yield draw.case("large", draw.values(SHAPE, within=widest), nonzero(draw.values(SHAPE)))
    dividend, divisor = np.meshgrid(np.arange(-7, 8), [-3, -2, -1, 1, 2, 3])
    yield draw.case("every_sign", dividend.astype(draw.dtype), divisor.astype(draw.dtype))


def _plan(function: Binary, input1: Tensor, input2: Tensor) -> Plan:
    shape = broadcast_shape(input1, input2)
    return Plan(shape, input1.dtype, lambda first, second: function(first, require_divisor(second)))


@kernel(
    "FLOOR_DIV",
    types=["float32", "int8", "int16", "int32"],
    options_table="FloorDivOptions",
    floats=partial(_in_floats, lambda first, second: np.floor(first / second)),
    samples=_samples,
)
def floor_div(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """input1 / input2, broadcast and rounded down."""
    return _plan(np.floor_divide, input1, input2)


@kernel(
    "FLOOR_MOD",
    types=["float32", "int8", "int16", "int32", "int64"],
    options_table="FloorModOptions",
    floats=partial(_in_floats, np.mod),
    samples=_samples,
)
def floor_mod(context: Context, input1: Tensor, input2: Tensor) -> Plan:
    """What FLOOR_DIV leaves over, which has the sign of input2."""
    return _plan(np.mod, input1, input2)
