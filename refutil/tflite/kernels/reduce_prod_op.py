"""REDUCE_PROD."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import SINGLE_ROUNDING_16, Quantization, Quantized
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import per_tensor, require, require_type
from refutil.tflite.kernels._reduction import Reduction
from refutil.tflite.samples import Draw, Samples, int32s

_FORMS: dict[str, tuple[Shape, list[int], bool]] = {
    "shape": ((3,), [0], False),
    "image": ((1, 2, 2, 19), [1, 2], True),
    "last_axis": ((19, 3), [-1], False),
    "axes_apart": ((2, 7, 2), [2, 0], False),
}


def _in_floats(input: Traced, _: Traced, *, reduction: Reduction) -> Traced:
    rest = [size for axis, size in enumerate(input.shape) if axis not in reduction.axes]
    return maths.apply("reduce_prod", rest, input, axes=reduction.axes).reshape(*reduction.shape)


def _samples(draw: Draw) -> Samples:
    for name, (shape, axes, keep_dims) in _FORMS.items():
        count, output = math.prod(shape[axis] for axis in axes), None
        input: NDArray[Any] | Quantized
        if draw.quantized and draw.dtype != np.uint8:
            input = draw.operand(shape, draw.quantization(reach=1))
            output = draw.quantization(reach=0.6 ** (count - 1))
        elif draw.dtype == np.float32:
            input = draw.values(shape)
        else:
            input = draw.values(shape, within=draw.ends[1] ** (1 / count) / 1.01)
        yield draw.case(name, input, int32s(axes), output=output, keep_dims=keep_dims)


@kernel(
    "REDUCE_PROD",
    types=["float32", "uint8", "int8", "int16", "int32", "int64"],
    options_table="ReducerOptions",
    rules={"quantized": Rules(SINGLE_ROUNDING_16)},
    floats=_in_floats,
    samples=_samples,
)
def reduce_prod(
    context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False
) -> Plan:
    """The product over the axes listed. Integers that have no scale wrap."""
    reduction = Reduction.of(input, axis, keep_dims)
    if input.dtype == np.float32:
        return Plan(reduction.shape, input.dtype, settings={"reduction": reduction})
    if input.quantization is None:
        return Plan(reduction.shape, input.dtype, reduction.by(np.multiply, dtype=np.int64))
    require_type("a quantized input", input, "int8", "int16")
    require(reduction.count, f"the product of no values has no quantized result: input is {input}")
    return _quantized(context, per_tensor("input", input), reduction)


def _quantized(context: Context, source: Quantization, reduction: Reduction) -> Plan:
    """Each factor brings an equal share of the output's scale, and a rounding of its own."""
    output, choice = per_tensor("output", context), context.choose("quantized")
    share = source.scale / output.scale ** (1 / reduction.count)
    scale = choice.requantization.prepare(share)

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        leading = np.moveaxis(values, reduction.axes, range(len(reduction.axes)))
        factors = leading.reshape(reduction.count, math.prod(reduction.shape)).astype(np.int64)
        product, *others = factors - source.zero_point
        for factor in others:
            product = scale(product * factor).clip(*dtypes.integer_range(np.dtype(np.int32)))
        return np.reshape(scale(product) + output.zero_point, reduction.shape)

    offsets = {"input_offset": -source.zero_point, "output_offset": output.zero_point}
    return Plan(
        reduction.shape,
        context.dtype,
        compute,
        limits=dtypes.integer_range(context.dtype),
        parameters=offsets | choice.requantization.parameters(share),
        choice=choice,
    )
