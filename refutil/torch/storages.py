"""Tensors over other memory than their own, and the guard bytes that show a write past the end."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from refutil.torch.layouts import Layout

GUARD_BYTES = 2**16
_GUARD_KINDS = 48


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


def guarded_copy(like: Any, serial: int) -> Any:
    """Of its storage."""
    return torch.cat([as_bytes(like.untyped_storage()), guard_for(like, serial)]).untyped_storage()


def guard_for(tensor: Any, serial: int) -> Any:
    """Bytes that differ from other tensors' guards, as a kernel may copy one guard to another."""
    return _guard(tensor.dtype, tensor.device, serial % _GUARD_KINDS)


@cache
def _guard(dtype: Any, device: Any, kind: int) -> Any:
    """A read of NaN shows even if it is multiplied by 0. A number shows a change in place."""
    if dtype.is_floating_point or dtype.is_complex:
        return repeated([3.0 * kind + 35, torch.nan, -3.0 * kind - 35], dtype, device, GUARD_BYTES)
    signed = getattr(torch, f"int{8 * dtype.itemsize}")
    return repeated([-2 - kind], signed, device, GUARD_BYTES)  # small, should it serve as an index


def repeated(values: Sequence[float], dtype: Any, device: Any, size: int) -> Any:
    """That many bytes of those values, again and again."""
    period = torch.tensor(values, dtype=torch.float64, device="cpu").to(dtype).view(torch.uint8)
    return period.repeat(-(-size // len(period)))[:size].to(device)
