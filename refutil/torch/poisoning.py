"""Fills what `torch.empty` gives a kernel with garbage, since an old result may lie in that memory.

It works by a dispatch key of its own, since under a dispatch mode `torch.compile` runs eagerly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from refutil.torch import refusals
from refutil.torch.layouts import Layout
from refutil.torch.storages import GUARD_BYTES, as_bytes, guard_for, repeated

_KEY_NAME = "TESTING_ONLY_GenericMode"
_KEY = torch._C._parse_dispatch_key(_KEY_NAME)
_GUARDS = WeakIdKeyDictionary()  # of poisoned storages, with the size before each
_PERIOD = 3 * 256  # bytes
_MOST_KEPT_BYTES = 2**28


@dataclass(eq=False)
class _Kept:
    serials: Iterator[int]
    tensors: list[Any] = field(default_factory=list)
    size: int = 0

    def add(self, tensor: Any, size: int) -> None:
        if self.size + size <= _MOST_KEPT_BYTES:
            self.tensors.append(tensor)
            self.size += size


_KEPT: list[_Kept] = []  # not by thread, as autograd runs a GPU's backward pass in another


@contextmanager
def poisoned_allocations(serials: Iterator[int]) -> Iterator[list[Any]]:
    """It gives the first tensors, which it keeps alive so that their guards can be read."""
    _registered_kernels()
    _KEPT.append(kept := _Kept(serials))
    try:
        with torch._C._IncludeDispatchKeyGuard(_KEY):
            yield kept.tensors
    finally:
        _KEPT.remove(kept)


def is_overrun(tensor: Any) -> bool:
    """Whether it comes from a poisoned allocation, and something wrote past its end."""
    if not (size := _poisoned_size(tensor)):
        return False
    storage = tensor.untyped_storage()
    return not torch.equal(as_bytes(storage)[size:], _GUARDS[storage][1])


def is_partly_unwritten(tensor: Any) -> bool:
    """Whether it comes from a poisoned allocation, and still has the largest floats in it."""
    if not (_poisoned_size(tensor) and tensor.is_floating_point() and tensor.itemsize > 1):
        return False
    return bool((tensor.detach().abs() == torch.finfo(tensor.dtype).max).any())


def _poisoned_size(tensor: Any) -> int:
    """In bytes. It is 0 for any other tensor, and for one that has been made larger since."""
    if not _is_plain(tensor):
        return 0
    size: int = _GUARDS.get(storage := tensor.untyped_storage(), [0])[0]
    return size * (Layout.of(tensor).span[1] <= size == storage.nbytes() - GUARD_BYTES)


@cache
def _registered_kernels() -> tuple[Any, Any]:
    """They stay registered for as long as these libraries live. All other ops pass the key by."""
    others, allocators = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY_NAME)
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_KEY)
    for op in torch._ops._higher_order_ops.values():
        op.fallthrough(_KEY)
    for op in torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default:
        allocators.impl(op, torch.compiler.disable(partial(_allocated, op)), _KEY_NAME)
    return others, allocators


def _allocated(op: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEY)):
        if _is_plain(tensor := op(*args, **kwargs)) and tensor.numel():
            storage, period = tensor.untyped_storage(), _garbage(tensor.dtype, tensor.device)
            _GUARDS[storage] = size, guard = (
                storage.nbytes(),
                guard_for(tensor, next(_KEPT[-1].serials)),
            )
            memory = as_bytes(storage.resize_(size + GUARD_BYTES))
            memory[: size + -size % len(period)].view(-1, len(period)).copy_(period)
            memory[size:] = guard
            _KEPT[-1].add(tensor, len(memory))
    return tensor


@cache
def _garbage(dtype: Any, device: Any) -> Any:
    """Bytes to repeat. No one value will do: a maximum ignores NaN, and a mask may be all true."""
    if dtype.is_floating_point or dtype.is_complex:
        largest = torch.finfo(dtype).max
        return repeated([largest, torch.nan, -largest], dtype, device, _PERIOD)
    pair = (1, 0) if dtype == torch.bool else (0x7B, 0x84)
    return repeated([x for x in pair for _ in range(dtype.itemsize)], torch.uint8, device, _PERIOD)


def _is_plain(tensor: Any) -> bool:
    """Whether it has memory of its own, as those that a compiler traces with do not."""
    return (
        type(tensor) is torch.Tensor
        and not torch._C._len_torch_dispatch_stack()
        and not torch._is_functional_tensor(tensor)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not refusals.refused_kind(tensor)
    )
