"""SCATTER_ND."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_type, require_within, sizes
from refutil.tflite.kernels._moves import moved
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    plain = replace(draw, quantized=False)
    scatters: dict[str, tuple[Shape, list[Any]]] = {
        "elements": ((4, 5), [[3, 4], [0, 0], [1, 3], [2, 1], [0, 4], [3, 0], [1, 1]]),
        "rows": ((3, 4, 7), [[[2, 3], [0, 1]], [[1, 0], [0, 2]]]),
        "repeated": ((4, 19), [[3], [1], [3], [0], [3]]),
    }
    for name, (shape, rows) in scatters.items():
        indices = int32s(rows)
        updates = plain.values((*indices.shape[:-1], *shape[indices.shape[-1] :]), within=40)
        yield draw.case(name, indices, updates, int32s(shape))


def _places(shape: Shape, indices: NDArray[Any]) -> NDArray[Any]:
    """A column, of the slice that each row of `indices` names."""
    ends = shape[: indices.shape[-1]]
    require_within("indices", indices, ends, f"shape {list(shape)}")
    strides = np.array([math.prod(ends[axis + 1 :]) for axis in range(len(ends))], np.int64)
    return np.reshape(indices @ strides, (-1, 1))


def _layout(shape: Shape, indices: Shape) -> Shape:
    """How many slices the output has, how many are given, and the size of one."""
    depth = indices[-1]
    return math.prod(shape[:depth]), math.prod(indices[:-1]), math.prod(shape[depth:])


def _float_sums(indices: Traced, updates: Traced, _: Traced, shape: Shape) -> Traced:
    slices, count, size = _layout(shape, indices.shape)
    zeros = Traced.constant(np.zeros((slices, size)), updates.dtype)
    places = maths.exactly(partial(_places, shape), (count, 1), indices)
    how: dict[str, Any] = {"dimension_numbers": ((1,), (0,), (0,), (), ()), "clip": False}
    sums = maths.apply(
        "scatter-add", zeros.shape, zeros, places, updates.reshape(count, size), **how
    )
    return sums.reshape(*shape)


@kernel(
    "SCATTER_ND",
    types=["float32", "uint8", "int8", "int32", "int64", "bool"],
    typed_by="updates",
    options_table="ScatterNdOptions",
    floats=_float_sums,
    samples=_samples,
)
def scatter_nd(context: Context, indices: Tensor, updates: Tensor, shape: Constant) -> Plan:
    """Zeros in `shape`, plus each update at its row of `indices`. Zero points play no part."""
    require_type("indices", indices, "int32", "int64")
    result = sizes("shape", shape)
    require(
        indices.ndim and indices.shape[-1] <= len(result),
        f"the last axis of indices {indices} must index the first axes of shape {list(result)}",
    )
    wanted = (*indices.shape[:-1], *result[indices.shape[-1] :])
    require(updates.shape == wanted, f"updates must have shape {list(wanted)}, got {updates}")
    slices, count, size = _layout(result, indices.shape)

    def compute(rows: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
        sums = np.zeros((slices, size), values.dtype)
        np.add.at(sums, _places(result, rows)[:, 0], values.reshape(count, size))
        return sums.reshape(result)

    return replace(moved(context, result, compute, updates=updates), settings={"shape": result})
