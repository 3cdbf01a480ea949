"""Tensors over other memory than their own, and the guard bytes that show a write past the end."""

from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from refutil.torch import refusals
from refutil.torch.layouts import Layout

_GUARD_BYTES = 2**16
_POISON = 0xFF  # as a float of any type, these bytes are NaN
_KEY = "TESTING_ONLY_GenericMode"
_SIZES = WeakIdKeyDictionary()  # of poisoned storages, without their guards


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
    guard = torch.full([_GUARD_BYTES], _POISON, dtype=torch.uint8, device=storage.device)
    return torch.cat([as_bytes(storage), guard]).untyped_storage()


def poisoned_allocations() -> AbstractContextManager[None]:
    """Fills what `torch.empty` gives with NaN, since an old result may lie in that memory.

    It turns on a dispatch key, since under a dispatch mode `torch.compile` would run eagerly.
    """
    _poisoning_kernels()
    return torch._C._IncludeDispatchKeyGuard(torch._C._parse_dispatch_key(_KEY))  # type: ignore[no-any-return]


def is_overrun(tensor: Any) -> bool:
    """Whether it comes from a poisoned allocation, and something wrote past its end."""
    if not _is_plain(tensor) or (size := _SIZES.get(storage := tensor.untyped_storage())) is None:
        return False
    is_resized = Layout.of(tensor).span[1] > size or storage.nbytes() != size + _GUARD_BYTES
    return not is_resized and bool((as_bytes(storage)[size:] != _POISON).any())


@cache
def _poisoning_kernels() -> tuple[Any, Any]:
    """They stay registered for as long as these libraries live."""
    others, allocators = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY)
    for op in torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default:
        allocators.impl(op, torch.compiler.disable(partial(_allocated, op)), _KEY)
    return others, allocators


def _allocated(op: Any, *args: Any, **kwargs: Any) -> Any:
    keys = torch._C.DispatchKeySet(torch._C._parse_dispatch_key(_KEY))
    with torch._C._ExcludeDispatchKeyGuard(keys):
        if _is_plain(tensor := op(*args, **kwargs)) and tensor.numel():
            storage = tensor.untyped_storage()
            _SIZES[storage] = storage.nbytes()
            storage.resize_(storage.nbytes() + _GUARD_BYTES).fill_(_POISON)
    return tensor


def _is_plain(tensor: Any) -> bool:
    """Whether it has memory of its own, as those that a compiler traces with do not."""
    return (
        type(tensor) is torch.Tensor
        and not torch._C._len_torch_dispatch_stack()
        and not torch._is_functional_tensor(tensor)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not refusals.refused_kind(tensor)
    )
