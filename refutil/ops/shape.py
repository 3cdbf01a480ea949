"""Ops that move elements and compute nothing. Slices and broadcasts are views."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refutil.ops._arguments import Array, distinct_axes, integers, per_axis, steps
from refutil.ops.elementwise import common_type


def dilated_size(size: int, dilation: int) -> int:
    """The span of `size` elements that lie `dilation` apart."""
    return (size - 1) * dilation + 1 if size else 0


def pad(operand: Array, value: Any, config: Sequence[Sequence[int]]) -> Array:
    """Pads each axis by its (low, high, interior). A negative edge crops."""
    config = per_axis("padding", config, operand.ndim, "low", "high", "interior")
    shape, sources, targets = [], [], []
    for axis, (size, (low, high, interior)) in enumerate(zip(operand.shape, config, strict=True)):
        if interior < 0:
            raise ValueError(f"interior padding must not be negative: axis {axis} has {interior}")
        step = interior + 1
        padded = low + dilated_size(size, step) + high
        if padded < 0:
            raise ValueError(f"padding {config[axis]} crops axis {axis} to a size of {padded}")
        # Element i lands at low + i * step, if that is inside the result.
        first = max(0, -(low // step))
        stop = max(first, min(size, -((low - padded) // step)))
        shape.append(padded)
        sources.append(slice(first, stop))
        targets.append(slice(low + first * step, low + stop * step, step))
    result = np.full(shape, value, operand.dtype)
    result[tuple(targets)] = operand[tuple(sources)]
    return result


def strided_slice(
    operand: Array,
    starts: Sequence[int],
    limits: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Array:
    """XLA's slice: limits are exclusive and, unlike NumPy's, must be in bounds."""
    starts = integers("starts", starts, operand.ndim, least=0)
    limits = integers("limits", limits, operand.ndim)
    if not all(a <= b <= n for a, b, n in zip(starts, limits, operand.shape, strict=True)):
        raise ValueError(f"cannot slice shape {operand.shape} from {starts} to {limits}")
    strides = steps("strides", strides, operand.ndim)
    index: tuple[Any, ...] = (*map(slice, starts, limits, strides), ...)
    return np.asarray(operand[index])


def clamped_slice(operand: Array, starts: Sequence[int], sizes: Sequence[int]) -> Array:
    """XLA's dynamic slice: each start moves as far as it must for the slice to fit."""
    starts = integers("starts", starts, operand.ndim)
    sizes = integers("sizes", sizes, operand.ndim, least=0)
    if any(size > n for size, n in zip(sizes, operand.shape, strict=True)):
        raise ValueError(f"a slice of sizes {sizes} does not fit shape {operand.shape}")
    starts = [min(max(a, 0), n - b) for a, b, n in zip(starts, sizes, operand.shape, strict=True)]
    return strided_slice(operand, starts, [a + b for a, b in zip(starts, sizes, strict=True)])


def concatenate(operands: Sequence[Array], axis: int) -> Array:
    """Joins arrays of one type, whose shapes differ on `axis` alone."""
    common_type(**{f"operand {i}": operand for i, operand in enumerate(operands)})
    distinct_axes("the concatenation axis", [axis], operands[0].ndim)
    shapes = [operand.shape for operand in operands]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"cannot concatenate shapes {shapes} along axis {axis}")
    return np.concatenate(operands, axis)


def broadcast_in_dim(operand: Array, shape: Sequence[int], axes: Sequence[int]) -> Array:
    """Repeats `operand` to fill `shape`, its axis i running along `axes[i]`."""
    shape = integers("shape", shape, least=0)
    axes = distinct_axes("the broadcast axes", axes, len(shape), operand.ndim)
    aligned = [1] * len(shape)
    for axis, size in zip(axes, operand.shape, strict=True):
        if size not in (1, shape[axis]):
            raise ValueError(f"cannot broadcast shape {operand.shape} along axes {axes} of {shape}")
        aligned[axis] = size
    in_order = operand.transpose(sorted(range(operand.ndim), key=axes.__getitem__))
    return np.broadcast_to(in_order.reshape(aligned), shape)
