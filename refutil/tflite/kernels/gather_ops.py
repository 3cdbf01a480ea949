"""GATHER and GATHER_ND."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import (
    EVERY_TYPE,
    axis_of,
    require,
    require_type,
    require_within,
)
from refutil.tflite.kernels._moves import moved
from refutil.tflite.samples import Draw, Samples

_TYPES = (*EVERY_TYPE, "float16")
_INDEX_TYPES = "int16", "int32", "int64"


def _indices(draw: Draw, case: str, ends: int | Shape, shape: Shape) -> NDArray[Any]:
    return draw.rng.integers(ends, size=shape).astype("int64" if "int64" in case else "int32")


def _samples(draw: Draw) -> Samples:
    gathers: dict[str, tuple[Shape, Shape, int, int]] = {
        "rows": ((9, 19), (2, 3), 0, 0),
        "last_axis": ((5, 3, 7), (4,), -1, 0),
        "middle_axis": ((2, 5, 7), (6,), 1, 0),
        "batches": ((3, 5, 7), (3, 4), 1, 1),
        "batches_and_later_axis": ((2, 3, 5, 3), (2, 2, 3), 2, -2),
        "long_axis": ((300, 3), (19,), 0, 0),
        "int64_indices": ((9, 7), (2, 3), 0, 0),
    }
    for name, (shape, count, axis, batch_dims) in gathers.items():
        indices = _indices(draw, name, shape[axis], count)
        indices.flat[[0, -1]] = shape[axis] - 1, 0
        yield draw.case(name, draw.operand(shape), indices, axis=axis, batch_dims=batch_dims)


@kernel("GATHER", types=_TYPES, options_table="GatherOptions", floats="exact", samples=_samples)
def gather(
    context: Context, input: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0
) -> Plan:
    """The input's slices at `indices` along `axis`. Both share their first `batch_dims` axes."""
    require_type("indices", indices, *_INDEX_TYPES)
    along = axis_of("input", input, axis)
    shared = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    require(
        0 <= shared <= min(along, indices.ndim),
        f"batch_dims {batch_dims} is out of range for axis {along} and indices {indices}",
    )
    require(
        input.shape[:shared] == indices.shape[:shared],
        f"input {input} and indices {indices} must agree in their first {shared} sizes",
    )
    before, size, after = input.shape[:along], input.shape[along], input.shape[along + 1 :]
    shape = (*before, *indices.shape[shared:], *after)
    groups = before[:shared], before[shared:], indices.shape[shared:], after
    batches, outer, count, inner = map(math.prod, groups)

    def compute(values: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
        require_within("indices", places, size, f"axis {along} of input {input}")
        blocks = values.reshape(batches, outer, size, inner)
        taken = blocks[np.arange(batches)[:, None], :, places.reshape(batches, count)]
        return taken.swapaxes(1, 2).reshape(shape)

    return moved(context, shape, compute, input=input)


def _nd_samples(draw: Draw) -> Samples:
    gathers: dict[str, tuple[Shape, Shape]] = {
        "elements": ((4, 5, 7), (19, 3)),
        "rows": ((4, 5, 7), (2, 3, 2)),
        "planes": ((5, 3, 7), (4, 1)),
        "long_axis": ((300, 2, 3), (19, 2)),
        "int64_indices": ((4, 5, 7), (5, 2)),
    }
    for name, (shape, count) in gathers.items():
        ends = shape[: count[-1]]
        indices = _indices(draw, name, ends, count)
        indices[0] = np.subtract(ends, 1)
        yield draw.case(name, draw.operand(shape), indices)


@kernel(
    "GATHER_ND", types=_TYPES, options_table="GatherNdOptions", floats="exact", samples=_nd_samples
)
def gather_nd(context: Context, input: Tensor, indices: Tensor) -> Plan:
    """input[row] for each row along the last axis of `indices`."""
    require_type("indices", indices, *_INDEX_TYPES)
    require(
        input.ndim and indices.ndim and indices.shape[-1] <= input.ndim,
        f"the last axis of indices {indices} must index the first axes of input {input}",
    )
    depth = indices.shape[-1]
    shape = (*indices.shape[:-1], *input.shape[depth:])

    def compute(values: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
        require_within("indices", rows, input.shape[:depth], f"input {input}")
        return np.broadcast_to(values[tuple(np.moveaxis(rows, -1, 0))], shape)

    return moved(context, shape, compute, input=input)
