"""SLICE and DYNAMIC_UPDATE_SLICE, which read and write one block of a tensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import integers, require, require_type
from refutil.tflite.kernels._moves import ANY_TYPE, alike, block, moved
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, (shape, begin, size) in {
        "typical": ((4, 5, 7), [1, 0, 2], [2, 4, 5]),
        "to_the_end": ((4, 5, 7), [2, 1, 0], [-1, 3, -1]),
        "vector": ((37,), [3], [19]),
        "rank_5": ((2, 3, 2, 3, 5), [1, 1, 0, 0, 1], [1, 2, 2, 2, 3]),
    }.items():
        yield draw.case(name, draw.operand(shape), int32s(begin), int32s(size))


@kernel("SLICE", types=ANY_TYPE, options_table="SliceOptions", floats="exact", samples=_samples)
def slice(context: Context, input: Tensor, begin: Constant, size: Constant) -> Plan:
    """size[i] elements from begin[i] along each axis i. A size of -1 reaches the end."""
    starts, given = integers("begin", begin, input.ndim), integers("size", size, input.ndim)
    room = [end - start for start, end in zip(starts, input.shape, strict=True)]
    shape = [left if count == -1 else count for count, left in zip(given, room, strict=True)]
    require(
        all(at >= 0 and 0 <= n <= left for at, n, left in zip(starts, shape, room, strict=True)),
        f"begin {starts} and size {given} reach outside input {input}",
    )
    return moved(context, shape, lambda values: values[block(starts, shape)], input=input)


def _updates(draw: Draw) -> Samples:
    for name, (shape, start) in {
        "typical": ((2, 3, 4), [1, 2, 3]),
        "whole_rows": ((1, 5, 7), [2, 0, 0]),
        "clamped": ((2, 3, 4), [9, -2, 5]),
    }.items():
        yield draw.case(name, *alike(draw, (4, 5, 7), shape), int32s(start))


@kernel(
    "DYNAMIC_UPDATE_SLICE",
    types=ANY_TYPE,
    options_table="DynamicUpdateSliceOptions",
    floats="exact",
    samples=_updates,
)
def dynamic_update_slice(
    context: Context, input: Tensor, update: Tensor, start_indices: Tensor
) -> Plan:
    """The input with `update` written at `start_indices`, which are clamped so that it fits."""
    require_type("update", update, input.dtype.name)
    require_type("start_indices", start_indices, "int32", "int64")
    require(
        start_indices.shape == (input.ndim,),
        f"start_indices must have an index for each axis of input {input}, got {start_indices}",
    )
    require(
        update.ndim == input.ndim and np.less_equal(update.shape, input.shape).all(),
        f"update {update} does not fit in input {input}",
    )

    def compute(values: NDArray[Any], new: NDArray[Any], starts: NDArray[Any]) -> NDArray[Any]:
        result = values.copy()
        result[block(starts.clip(0, np.subtract(input.shape, update.shape)), new.shape)] = new
        return result

    return moved(context, input.shape, compute, input=input, update=update)
