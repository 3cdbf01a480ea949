"""Tensors over other memory than their own, and the guard bytes that show a write past the end."""

from typing import Any

import torch

from refutil.torch.layouts import Layout

GUARD_BYTES = 2**16
GUARD = 0xFF  # as a float of any type these bytes are NaN, so a read past the end shows too


def over(storage: Any, like: Any) -> Any:
    """A tensor with the layout of `like`, and no history."""
    tensor = torch.empty(0, dtype=like.dtype, device=like.device)
    tensor.set_(storage, like.storage_offset(), like.shape, like.stride())
    torch._C._set_conj(tensor, like.is_conj())
    torch._C._set_neg(tensor, like.is_neg())
    return tensor


def place_of(tensor: Any) -> tuple[int, Layout]:
    """Equal for two tensors that have the same elements."""
    return tensor.untyped_storage()._cdata, Layout.of(tensor)


def as_bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def element_bytes(storage: Any, layout: Layout) -> Any:
    """A view of those elements, each once, with an axis for the bytes of each."""
    size = layout.dtype.itemsize
    shape = [
        each and distinct
        for each, distinct in zip(layout.shape, layout.distinct_shape, strict=True)
    ]
    strides = [stride * size for stride in layout.strides]
    return as_bytes(storage).as_strided((*shape, size), (*strides, 1), layout.offset * size)


def guarded_copy(storage: Any) -> Any:
    guard = torch.full([GUARD_BYTES], GUARD, dtype=torch.uint8, device=storage.device)
    return torch.cat([as_bytes(storage), guard]).untyped_storage()
