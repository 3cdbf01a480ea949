"""TOPK_V2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import one_integer, require
from refutil.tflite.kernels._moves import NUMBERS, moved
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, (shape, k) in {
        "typical": ((3, 37), 5),
        "greatest": ((2, 3, 19), 1),
        "whole_row": ((19,), 19),
    }.items():
        yield draw.case(name, draw.operand(shape), int32s(k))
    yield draw.case("ties", draw.rng.choice(np.array([1, 2, 5], draw.dtype), (3, 37)), int32s(19))
    yield draw.case("long_axis", np.sort(draw.values((300,))), int32s(5))


@kernel("TOPK_V2", types=NUMBERS, options_table="TopKV2Options", floats="exact", samples=_samples)
def topk_v2(context: Context, input: Tensor, k: Constant) -> list[Plan]:
    """The `k` greatest values of each row, greatest first, and their indices.

    Of equal values the earlier comes first, and NaN comes last.
    """
    require(input.ndim, f"input must have a last axis, got {input}")
    count, length = max(one_integer("k", k), 0), input.shape[-1]
    require(count <= length, f"k is {count}, but a row of input {input} has only {length} values")
    index_type = context.of_output(1).dtype if context.outputs[1:] else np.dtype(np.int32)
    require(
        index_type.name in ("int16", "int32") and length <= dtypes.integer_range(index_type)[1],
        f"the indices must be int32, or int16 if that holds {length}; got {index_type}",
    )

    def compute(values: NDArray[Any]) -> list[NDArray[Any]]:
        keys = -values if dtypes.is_float(values.dtype) else ~values  # -x overflows at the least
        indices = np.argsort(keys, kind="stable")[..., :count]
        return [np.take_along_axis(values, indices, -1), indices]

    shape = (*input.shape[:-1], count)
    return [moved(context, shape, compute, input=input), Plan(shape, index_type)]
