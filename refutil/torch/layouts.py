"""Where a tensor's elements lie in its storage, and reading or writing one layout through another.

Every view is some strides over a storage, so one rule serves them all.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced, apply, exactly, pointwise
from refutil.torch.expressions import (
    BOOL,
    block,
    broadcast,
    cast,
    joined,
    narrowed,
    real_type,
    transposed,
    with_block,
)


class Layout(NamedTuple):
    """`strides` and `offset` count elements. An axis of size 1 has a stride of 0."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Any) -> Self:
        shape, dtype = tuple(tensor.shape), dtypes.element_type(tensor.dtype)
        strides = tuple(
            step * (size > 1) for size, step in zip(shape, tensor.stride(), strict=True)
        )
        return cls(dtype, shape, strides, tensor.storage_offset())

    @classmethod
    def flat(cls, dtype: DType, start: int, stop: int) -> Self:
        """Of those bytes."""
        size = (stop - start) // dtype.itemsize
        return cls(dtype, (size,), (int(size > 1),), start // dtype.itemsize)

    @property
    def order(self) -> list[int]:
        """The axes, from the largest stride to the smallest."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def steps(self) -> list[tuple[int, int]]:
        """In that order, the size and stride of each axis along which the place changes."""
        return [(self.shape[at], self.strides[at]) for at in self.order if self.strides[at]]

    @property
    def distinct_shape(self) -> tuple[int, ...]:
        """With size 1 for the axes that only repeat an element."""
        return tuple(
            size if step else 1 for size, step in zip(self.shape, self.strides, strict=True)
        )

    @property
    def span(self) -> tuple[int, int]:
        """The first byte, and the one past the last."""
        last = self.offset + sum((size - 1) * stride for size, stride in self.steps)
        return self.offset * self.dtype.itemsize, (last + 1) * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether it has each element of its span once."""
        sizes = [size for size, _ in self.steps]
        packed = [math.prod(sizes[at + 1 :]) for at in range(len(sizes))]
        return self.distinct_shape == self.shape and packed == [step for _, step in self.steps]

    def spans(self, other: "Layout") -> bool:
        (start, stop), (first, last) = self.span, other.span
        is_aligned = not (start % other.dtype.itemsize or stop % other.dtype.itemsize)
        return start <= first and last <= stop and is_aligned


class Contents(NamedTuple):
    """The values of a dense layout."""

    layout: Layout
    value: Traced

    def read(self, view: Layout) -> Traced:
        """Of a layout that this one spans."""
        base = self._as_type(view.dtype)
        if (box := _box(base.layout, view)) is None:
            places = _places(base.layout, view)
            value = exactly(lambda x: x.take(places), places.shape, base._in_memory_order())
        else:
            value = block(base._in_memory_order().reshape(*box.whole), box.starts, box.part)
            value = _from_memory_order(value, view)
        return broadcast(value, view.shape)

    def written(self, view: Layout, update: Traced) -> "Contents":
        base = self._as_type(view.dtype)
        old = base._in_memory_order()
        update = block(update, [0] * len(view.shape), view.distinct_shape)
        if (box := _box(base.layout, view)) is None:
            places = _places(base.layout, view)
            new = exactly(lambda x, values: _put(x, places, values), old.shape, old, update)
        else:
            update = _in_memory_order(update, view).reshape(*box.part)
            new = with_block(old.reshape(*box.whole), box.starts, update)
        return Contents(base.layout, _from_memory_order(new, base.layout))

    def _in_memory_order(self) -> Traced:
        return _in_memory_order(self.value, self.layout)

    def _as_type(self, dtype: DType) -> "Contents":
        if dtype == self.layout.dtype:
            return self
        layout = Layout.flat(dtype, *self.layout.span)
        return Contents(layout, _reinterpreted(self._in_memory_order(), dtype))


def _moving_axes(layout: Layout) -> tuple[list[int], list[int]]:
    """The axes that have a stride, and their order in memory."""
    axes = [axis for axis, stride in enumerate(layout.strides) if stride]
    return axes, [axes.index(axis) for axis in layout.order if axis in axes]


def _in_memory_order(value: Traced, layout: Layout) -> Traced:
    axes, order = _moving_axes(layout)
    if order == sorted(order):
        return value
    return transposed(value.reshape(*(layout.shape[axis] for axis in axes)), order)


def _from_memory_order(value: Traced, layout: Layout) -> Traced:
    _, order = _moving_axes(layout)
    if order != sorted(order):
        value = value.reshape(*(size for size, _ in layout.steps))
        value = transposed(value, np.argsort(order).tolist())
    return value.reshape(*layout.distinct_shape)


class _Box(NamedTuple):
    """A view as a block of the memory that it lies in, when that is given the shape `whole`."""

    whole: list[int]
    starts: list[int]
    part: list[int]


def _box(base: Layout, view: Layout) -> _Box | None:
    """None if there is none, as for a diagonal. The engine can work on a block in pieces."""
    box, outer, offset = _Box([], [], []), math.prod(base.shape), view.offset - base.offset
    for size, stride in [*view.steps, (1, 1)]:
        start, offset = divmod(offset, stride)
        if outer % stride or start + size > outer // stride:
            return None
        if outer > stride:
            for sizes, each in zip(box, (outer // stride, start, size), strict=True):
                sizes.append(each)
        outer = stride
    return box if box.whole != box.part else _Box(whole := _whole(view), [0] * len(whole), whole)


def _whole(view: Layout) -> list[int]:
    """The shape that needs the fewest further steps, for a view of all the memory."""
    _, order = _moving_axes(view)
    return list(view.distinct_shape) if order == sorted(order) else [n for n, _ in view.steps]


def _places(base: Layout, view: Layout) -> Array:
    grids = np.indices(view.distinct_shape, sparse=True)
    steps = (grid * stride for grid, stride in zip(grids, view.strides, strict=True))
    return np.asarray(sum(steps, view.offset - base.offset))


def _put(array: Array, places: Array, values: Array) -> Array:
    result = array.copy()
    result.put(places, values)
    return result


def _reinterpreted(x: Traced, dtype: DType) -> Traced:
    """The same bytes, as a line of another type."""
    size, byte = math.prod(x.shape), np.dtype(np.uint8)
    if x.dtype == dtype:
        return x.reshape(size)
    if dtypes.is_complex(x.dtype):
        column, real = x.reshape(size, 1), real_type(x.dtype)
        parts = [pointwise(part, column, dtype=real) for part in ("real", "imag")]
        return _reinterpreted(joined(parts, 1), dtype)
    count = size * x.dtype.itemsize // dtype.itemsize
    if dtypes.is_complex(dtype):
        pairs = _reinterpreted(x, real_type(dtype)).reshape(count, 2)
        parts = [narrowed(pairs, 1, at, 1).reshape(count) for at in (0, 1)]
        return pointwise("complex", *parts, dtype=dtype)
    if x.dtype == BOOL:
        return _reinterpreted(cast(x, byte), dtype)
    if dtype == BOOL:
        return cast(_reinterpreted(x, byte), BOOL)
    if dtype.itemsize > x.dtype.itemsize:
        return apply("bitcast_convert_type", [count], x.reshape(count, size // count), dtype=dtype)
    shape = [size] if count == size else [size, count // size]
    return apply("bitcast_convert_type", shape, x.reshape(size), dtype=dtype).reshape(count)
