"""ADD_N."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._binary_samples import SHAPE
from refutil.tflite.kernels._checks import per_tensor, require
from refutil.tflite.samples import Draw, Sample, Samples, saturating

_LEFT_SHIFT = 19  # TFLM shifts each input left by 20 bits, and halves it


def _in_floats(*terms: Traced) -> Traced:
    shape = terms[0].shape
    stacked = maths.exactly(lambda *each: np.stack(each), (len(terms), *shape), *terms)
    return stacked.sum(0).reshape(*shape)


def _samples(draw: Draw) -> Samples:
    def case(name: str, count: int, shape: Any = SHAPE, zero_point: int = 0) -> Sample:
        shared = draw.quantization(zero_point=zero_point) if draw.quantized else None
        within = 2**27 if draw.dtype == np.int32 else None
        return draw.case(name, *(draw.operand(shape, shared, within) for _ in range(count)))

    yield case("typical", 3)
    yield case("short", 2, (3,))
    yield case("many", 9)
    if draw.quantized:
        yield case("zero_point", 3, zero_point=-11)
        yield saturating(case("saturation", 3))
        shared = draw.quantization(zero_point=0)
        operands = (draw.operand(SHAPE, shared, 60) for _ in range(3))
        yield draw.case("rounding", *operands, output=Quantization(2 * shared.scale, 3))


@kernel(
    "ADD_N",
    types=["float32", "int8", "int32"],
    options_table="AddNOptions",
    rules={"int8": Rules(DOUBLE_ROUNDING_AWAY)},
    floats=_in_floats,
    samples=_samples,
)
def add_n(context: Context, *inputs: Tensor) -> Plan:
    """The sum of two or more inputs of one shape, type and quantization. int32 wraps."""
    first = inputs[0]
    require(len(inputs) > 1, "there must be two or more inputs, got 1")
    for each in inputs:
        is_alike = (each.shape, each.dtype) == (first.shape, first.dtype)
        require(is_alike, f"each input must be like the first, {first}, got {each}")
    if first.dtype != np.int8:
        return Plan(first.shape, first.dtype, _total)
    source, *others = {per_tensor("each input", each) for each in inputs}
    require(not others, "the inputs must have one scale and zero point")
    output, choice = per_tensor("output", context), context.choose("int8")
    rule, factors = choice.requantization, (source.scale, 2.0**-_LEFT_SHIFT, output.scale)
    rescale = rule.prepare(*factors)
    offsets = {"input_offset": -source.zero_point, "output_offset": output.zero_point}
    return Plan(
        first.shape,
        first.dtype,
        lambda *terms: (_total(*terms) - len(terms) * source.zero_point) << _LEFT_SHIFT,
        lambda total: rescale(total) + output.zero_point,
        dtypes.integer_range(first.dtype),
        offsets | rule.parameters(*factors),
        choice=choice,
    )


def _total(*terms: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.sum(terms, axis=0, dtype=np.int64))
