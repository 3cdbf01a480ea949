"""Small array expressions over the primitives of `refutil.numerics`, in which rules are written."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.maths import Traced, apply, pointwise

Operand: TypeAlias = Any  # a Traced or a Python number
Shape: TypeAlias = Sequence[int]

BOOL, INDEX, FLOAT32 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32)


def cast(x: Operand, dtype: DType) -> Traced:
    """A number becomes the constant that a tensor of that type would hold."""
    if isinstance(x, Traced):
        return x if x.dtype == dtype else x.astype(dtype)
    if not dtypes.is_complex(dtype):
        x = x.real
    return Traced.constant(int(x) if dtypes.is_integer(dtype) else x, dtype, is_literal=True)


def term(x: Operand, dtype: DType) -> Traced:
    """An operand of arithmetic. A 16-bit kernel may round a number, or keep it in float32."""
    if isinstance(x, Traced) or not is_narrow(dtype):
        return cast(x, dtype)
    number, limits = cast(x, FLOAT32), dtypes.finfo(dtype)
    is_in_range = float(limits.smallest_normal) <= abs(x) <= float(limits.max)
    return number.astype(dtype) if is_in_range else number


def working_type(dtype: DType) -> DType:
    """PyTorch does the steps within an op on narrower floats in float32."""
    return FLOAT32 if dtypes.is_float(dtype) and dtype.itemsize < 4 else dtype


def widened(x: Traced) -> Traced:
    return cast(x, working_type(x.dtype))


def compared(primitive: str, lhs: Operand, rhs: Operand) -> Traced:
    return pointwise(primitive, lhs, rhs, dtype=BOOL)


def is_nan(x: Traced) -> Traced:
    return compared("ne", x, x)


def both(first: Traced, second: Traced) -> Traced:
    return pointwise("and", first, second)


def where(condition: Traced, if_true: Operand, if_false: Operand) -> Traced:
    dtype = (if_true if isinstance(if_true, Traced) else if_false).dtype
    cases = cast(if_false, dtype), cast(if_true, dtype)
    return pointwise("select_n", condition, *cases, dtype=dtype)


def broadcast(x: Traced, shape: Shape) -> Traced:
    if x.shape == (shape := tuple(shape)):
        return x
    axes = tuple(range(len(shape) - len(x.shape), len(shape)))
    return apply("broadcast_in_dim", shape, x, shape=shape, broadcast_dimensions=axes)


def full(shape: Shape, number: Operand, dtype: DType) -> Traced:
    return broadcast(cast(number, dtype), shape)


def undefined(shape: Shape, dtype: DType) -> Traced:
    """Memory that nothing has written, as `torch.empty` gives it."""
    return broadcast(apply("fill", (), dtype=dtype, value=0, is_undefined=True), shape)


def iota(shape: Shape, axis: int) -> Traced:
    """Each element's place along `axis`. The other axes have size 1."""
    line = Traced.constant(np.arange(shape[axis]), INDEX)
    return line.reshape(*with_size([1] * len(shape), axis, shape[axis]))


def with_size(shape: Shape, axis: int, *sizes: int) -> tuple[int, ...]:
    """The shape with `sizes`, which may be none, in place of that axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along(x: Traced, dim: int) -> tuple[Traced, int]:
    """The array and its axis. PyTorch lets a scalar stand for a line of one element."""
    return (x, dim % len(x.shape)) if x.shape else (x.reshape(1), 0)


def transposed(x: Traced, order: Sequence[int]) -> Traced:
    if list(order) == sorted(order):
        return x
    return apply("transpose", [x.shape[axis] for axis in order], x, permutation=tuple(order))


def moved(x: Traced, source: int, target: int) -> Traced:
    order = list(range(len(x.shape)))
    order.insert(target % len(order), order.pop(source))
    return transposed(x, order)


def flipped(x: Traced, *axes: int) -> Traced:
    return apply("rev", x.shape, x, dimensions=axes)


def block(x: Traced, starts: Shape, shape: Shape) -> Traced:
    if x.shape == tuple(shape):
        return x
    limits = tuple(start + size for start, size in zip(starts, shape, strict=True))
    return apply("slice", shape, x, start_indices=tuple(starts), limit_indices=limits, strides=None)


def narrowed(x: Traced, axis: int, start: int, size: int) -> Traced:
    axis %= len(x.shape)
    return block(x, with_size([0] * len(x.shape), axis, start), with_size(x.shape, axis, size))


def with_block(x: Traced, starts: Shape, update: Traced) -> Traced:
    if x.shape == update.shape:
        return update
    return apply("dynamic_update_slice", x.shape, x, update, *(cast(i, INDEX) for i in starts))


def joined(parts: Sequence[Traced], axis: int) -> Traced:
    axis %= len(parts[0].shape)
    shape = with_size(parts[0].shape, axis, sum(each.shape[axis] for each in parts))
    return apply("concatenate", shape, *parts, dimension=axis) if parts[1:] else parts[0]


def reduced(primitive: str, x: Traced, *axes: int, dtype: DType | None = None) -> Traced:
    """The reduced axes stay, with size 1."""
    axes = tuple(sorted(axis % len(x.shape) for axis in axes))
    rest = [size for axis, size in enumerate(x.shape) if axis not in axes]
    kept = (1 if axis in axes else size for axis, size in enumerate(x.shape))
    return apply(primitive, rest, x, axes=axes, dtype=dtype).reshape(*kept)


def real_type(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtypes.is_complex(dtype) else dtype


def conjugate(x: Traced) -> Traced:
    return pointwise("conj", x) if dtypes.is_complex(x.dtype) else x


def magnitude(x: Traced) -> Traced:
    return pointwise("abs", x, dtype=real_type(x.dtype))
