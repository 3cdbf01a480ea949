"""ONE_HOT."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import new_axis_of, one_integer, require, require_type
from refutil.tflite.kernels._moves import moved
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    on, off = np.array([True, False] if draw.dtype == bool else [7, 2], draw.dtype)
    for name, axis in {"last_axis": -1, "first_axis": 0, "middle_axis": 1}.items():
        indices = int32s(draw.rng.permutation(21).reshape(3, 7) % 5)
        yield draw.case(name, indices, int32s(5), on, off, axis=axis)
    yield draw.case("outside", int32s([4, -1, 0, 5, 2, 99]), int32s(5), on, off)


@kernel(
    "ONE_HOT",
    types=["float32", "uint8", "int8", "int32", "int64", "bool"],
    typed_by="on_value",
    options_table="OneHotOptions",
    floats="exact",
    samples=_samples,
)
def one_hot(
    context: Context,
    indices: Tensor,
    depth: Constant,
    on_value: Tensor,
    off_value: Tensor,
    *,
    axis: int = -1,
) -> Plan:
    """Along a new `axis` of size `depth`: `on_value` at each index, and `off_value` elsewhere.

    An index outside the depth is valid, and turns nothing on.
    """
    require_type("indices", indices, "int32", "int64")
    values = {"on_value": on_value, "off_value": off_value}
    for name, value in values.items():
        require_type(name, value, on_value.dtype.name)
        require(value.size == 1, f"{name} must be one number, got {value}")
    at, size = new_axis_of("indices", indices, axis), one_integer("depth", depth)
    require(size >= 0, f"depth must not be negative, got {size}")

    def compute(places: NDArray[Any], on: NDArray[Any], off: NDArray[Any]) -> NDArray[Any]:
        is_on = np.moveaxis(places[..., None] == np.arange(size), -1, at)
        return np.where(is_on, on.reshape(()), off.reshape(()))

    return moved(context, (*indices.shape[:at], size, *indices.shape[at:]), compute, **values)
