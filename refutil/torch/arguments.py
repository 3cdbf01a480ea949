"""The caller's arguments, of which the reference and the kernel each get a set of their own."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from literal.tensors import to_tensor
from refutil.torch import refusals
from refutil.torch.storages import guarded_copy, over


class Arguments:
    """`tensors` has each of them once, by its position and path, such as "0" or "1.mask"."""

    def __init__(self, args: Sequence[Any], backward: bool) -> None:
        self._tree = pytree.tree_map_only(np.ndarray, to_tensor, tuple(args))
        named: dict[int, tuple[str, Any]] = {}
        for path, leaf in pytree.tree_leaves_with_path(self._tree):
            if isinstance(leaf, torch.Tensor):
                named.setdefault(id(leaf), (".".join(map(_step, path)), leaf))
        self.tensors = dict(named.values())
        for name, tensor in self.tensors.items():
            if kind := refusals.refused_kind(tensor):
                raise refusals.refusal([(kind, f"argument {name}")])
        self.differentiable = _differentiable(self.tensors, backward)

    def aliases(self) -> dict[str, Any]:
        """New tensors over the same memory."""
        return self._over(lambda storage: storage)

    def copies(self) -> dict[str, Any]:
        """They keep their strides and offsets, and share memory where the caller's do."""
        copies: dict[int, Any] = {}

        def copy(storage: Any) -> Any:
            if storage._cdata not in copies:
                copies[storage._cdata] = guarded_copy(storage)
            return copies[storage._cdata]

        return self._over(copy)

    def with_tensors(self, tensors: dict[str, Any]) -> tuple[Any, ...]:
        new = {id(old): tensors[name] for name, old in self.tensors.items()}
        return tuple(pytree.tree_map_only(torch.Tensor, lambda old: new[id(old)], self._tree))

    def _over(self, storage_for: Callable[[Any], Any]) -> dict[str, Any]:
        return {
            name: over(storage_for(old.untyped_storage()), old).requires_grad_(
                name in self.differentiable
            )
            for name, old in self.tensors.items()
        }


def _step(key: Any) -> str:
    (name,) = dataclasses.astuple(key)
    return str(name)


def _differentiable(tensors: dict[str, Any], backward: bool) -> list[str]:
    """Those that require a gradient. For a backward pass, if none does, then all the floats."""
    marked = [name for name, x in tensors.items() if x.requires_grad and (backward or x.is_leaf)]
    if marked or not backward:
        return marked
    return [name for name, x in tensors.items() if x.is_complex() or _is_wide_float(x)]


def _is_wide_float(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.itemsize > 1)
