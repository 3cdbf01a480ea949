"""Checks that kernels share. Each error says which operand breaks which rule."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.errors import NotApplicableError
from refutil.quant import Quantization
from refutil.quant.parameters import AnyZeroPoint
from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Constant, Context, Shape, Tensor

EVERY_TYPE = ("float32", "uint8", "int8", "int16", "int32", "int64", "bool")


def require(condition: object, message: str) -> None:
    if not condition:
        raise NotApplicableError(message)


def require_type(name: str, tensor: Tensor, *allowed: str) -> None:
    if tensor.dtype.name not in allowed:
        raise UnsupportedError(f"{name} must be {' or '.join(allowed)}, got {tensor.dtype}")


def require_rank(name: str, tensor: Tensor, rank: int) -> None:
    require(tensor.ndim == rank, f"{name} must have {rank} dimensions, got {tensor}")


def require_positive(**options: int) -> None:
    for name, value in options.items():
        whole = isinstance(value, int | np.integer)
        require(whole and value > 0, f"{name} must be a positive integer, got {value!r}")


def broadcast_shape(input1: Tensor, input2: Tensor) -> Shape:
    """The shape of a binary op's result; its operands must have one type."""
    require(
        input1.dtype == input2.dtype,
        f"input2 must have the type of input1, {input1.dtype}, got {input2.dtype}",
    )
    try:
        return np.broadcast_shapes(input1.shape, input2.shape)
    except ValueError:
        raise NotApplicableError(f"input1 {input1} and input2 {input2} do not broadcast") from None


def per_tensor(name: str, tensor: Tensor | Context, *, symmetric: bool = True) -> Quantization:
    """The one scale and zero point of an operand, or of the output if given the context.

    Most kernels take int16 only if it is `symmetric`, with a zero point of 0.
    """
    quantization = quantization_of(name, tensor)
    require(not quantization.per_channel, f"{name} must have one scale, not one per channel")
    require(
        not (symmetric and tensor.dtype == np.int16 and quantization.zero_point),
        f"{name} is {tensor.dtype}, so its zero point must be 0, got {quantization.zero_point}",
    )
    return quantization


def quantization_of(name: str, tensor: Tensor | Context) -> Quantization:
    """The quantization of an operand or the output, which may be per channel."""
    if tensor.quantization is None:
        raise NotApplicableError(f"{name} is {tensor.dtype}, so it needs a scale and a zero point")
    low, high = dtypes.integer_range(tensor.dtype)
    for zero_point in min(tensor.quantization.zero_points), max(tensor.quantization.zero_points):
        require(
            low <= zero_point <= high or isinstance(tensor.quantization, AnyZeroPoint),
            f"the zero point of {name} must be in [{low}, {high}], got {zero_point}",
        )
    return tensor.quantization


def require_rows(name: str, tensor: Tensor) -> None:
    """For an op that works along the last axis."""
    require(tensor.ndim and tensor.shape[-1], f"{name} must have a last axis, not empty: {tensor}")


def axis_of(name: str, tensor: Tensor, axis: int) -> int:
    """An axis of the operand `name`, counted from the front."""
    require(-tensor.ndim <= axis < tensor.ndim, f"axis {axis} is out of range for {name} {tensor}")
    return axis % tensor.ndim


def new_axis_of(name: str, tensor: Tensor, axis: int) -> int:
    """Likewise, of a result that has one axis more than the operand."""
    rank = tensor.ndim + 1
    require(-rank <= axis < rank, f"axis {axis} is out of range for a new axis of {name} {tensor}")
    return axis % rank


def integers(name: str, tensor: Constant, length: int | None = None) -> list[int]:
    """An operand that is a vector of sizes or positions."""
    require_type(name, tensor, "int32", "int64")
    require_rank(name, tensor, 1)
    require(length in (None, tensor.size), f"{name} must hold {length} numbers, got {tensor}")
    return list(tensor.data.tolist())


def sizes(name: str, tensor: Constant, length: int | None = None) -> Shape:
    """Likewise, if none may be negative."""
    found = integers(name, tensor, length)
    require(min(found, default=0) >= 0, f"{name} must not be negative, got {found}")
    return tuple(found)


def one_integer(name: str, tensor: Constant) -> int:
    require_type(name, tensor, "int16", "int32", "int64")
    require(tensor.size == 1, f"{name} must be one number, got {tensor}")
    return int(tensor.data.item())


def index_type(name: str, option: str) -> DType:
    """An option that says in which type the op gives positions or sizes."""
    dtype = dtypes.element_type(option)
    require(dtype.name in ("int32", "int64"), f"{name} must be int32 or int64, got {dtype}")
    return dtype


def margins(name: str, tensor: Constant, axes: int) -> list[tuple[int, int]]:
    """An operand that says how much to add or remove at both ends of some axes."""
    require_type(name, tensor, "int8", "int16", "int32", "int64")
    require(
        tensor.shape == (axes, 2),
        f"{name} must have a (before, after) pair for each axis, {axes} in all; got {tensor}",
    )
    require((tensor.data >= 0).all(), f"{name} must not be negative, got {tensor.data.tolist()}")
    return [(before, after) for before, after in tensor.data.tolist()]


def require_within(name: str, indices: NDArray[Any], ends: int | Shape, where: str) -> None:
    """Each index is from 0 up to `ends`. With several ends, the last axis has one for each."""
    outside = (indices < 0) | (indices >= np.array(ends, np.int64))
    if outside.any():
        first = indices[outside.any(axis=-1) if isinstance(ends, tuple) else outside][0]
        raise NotApplicableError(f"{name} holds {first.tolist()}, outside {where}")


def float32_option(name: str, value: float) -> float:
    """The option as a model stores it."""
    stored = float(dtypes.round_to(float(value), np.float32))
    require(np.isfinite(stored), f"{name} must be a finite float32, got {value}")
    return stored
