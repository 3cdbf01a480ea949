"""Tensors over other memory than their own, and the guard bytes that show a write past the end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from refutil.torch import refusals
from refutil.torch.layouts import Layout

_GUARD_BYTES = 2**16
_POISON = 0xFF  # as a float of any type, these bytes are NaN
_ALLOCATORS = "empty.memory_format empty_like empty_strided new_empty new_empty_strided"


def over(storage: Any, like: Any) -> Any:
    """A tensor with the layout of `like`, and no history."""
    tensor = torch.empty(0, dtype=like.dtype, device=like.device)
    tensor.set_(storage, like.storage_offset(), like.shape, like.stride())
    torch._C._set_conj(tensor, like.is_conj())
    torch._C._set_neg(tensor, like.is_neg())
    return tensor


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


@contextmanager
def poisoned_allocations() -> Iterator[Callable[[Any], bool]]:
    """Fills what `torch.empty` gives with NaN, since an old result may lie in that memory.

    It gives a test of whether something wrote past the end of such a tensor. It does not use a
    dispatch mode, under which `torch.compile` would run eagerly.
    """
    sizes = WeakIdKeyDictionary()

    def poisoning(op: Any) -> Callable[..., Any]:
        def allocate(keys: Any, *args: Any, **kwargs: Any) -> Any:
            with torch._C._AutoDispatchBelowADInplaceOrView():
                tensor = op.redispatch(
                    keys & torch._C._after_ADInplaceOrView_keyset, *args, **kwargs
                )
                if _is_plain(tensor) and tensor.numel():
                    sizes[storage] = (storage := tensor.untyped_storage()).nbytes()
                    storage.resize_(storage.nbytes() + _GUARD_BYTES).fill_(_POISON)
            return tensor

        return torch.compiler.disable(allocate)  # type: ignore[no-any-return]

    def is_overrun(tensor: Any) -> bool:
        if (
            not _is_plain(tensor)
            or (size := sizes.get(storage := tensor.untyped_storage())) is None
        ):
            return False
        is_resized = Layout.of(tensor).span[1] > size or storage.nbytes() != size + _GUARD_BYTES
        return not is_resized and bool((as_bytes(storage)[size:] != _POISON).any())

    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in _ALLOCATORS.split():
            packet, _, overload = name.partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            library.impl(op, poisoning(op), "ADInplaceOrView", with_keyset=True)
        yield is_overrun


def _is_plain(tensor: Any) -> bool:
    """Whether it has memory of its own, as those that a compiler traces with do not."""
    return (
        type(tensor) is torch.Tensor
        and not torch._C._len_torch_dispatch_stack()
        and not torch._is_functional_tensor(tensor)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not refusals.refused_kind(tensor)
    )
