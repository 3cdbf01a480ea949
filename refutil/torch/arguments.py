"""The caller's arguments, of which the reference and the kernel each get a set of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from literal.tensors import to_tensor
from refutil.torch import refusals
from refutil.torch.objects import copied
from refutil.torch.slots import slots_of
from refutil.torch.storages import guarded_copy, over


class Arguments:
    """`tensors` has each of them once, by its position and path, such as "0" or "1.mask.grad".

    It lacks the `weights`, which are passed as they are, since a copy would get its own gradient.
    """

    def __init__(self, args: Sequence[Any], backward: bool, weights: Sequence[Any] = ()) -> None:
        self._tree = copied(tuple(args), lambda x: to_tensor(x) if _is_numbers(x) else x)
        self.slots = slots_of(self._tree, {})
        named: dict[int, tuple[str, Any]] = {}
        for name, leaf in self.slots.items():
            if isinstance(leaf, torch.Tensor):
                named.setdefault(id(leaf), (name, leaf))
        for each in (*weights, *(x.grad for x in weights if x.is_leaf)):
            named.pop(id(each), None)
        self.tensors = dict(named.values())
        for name, tensor in self.tensors.items():
            if kind := refusals.refused_kind(tensor):
                raise refusals.refusal([(kind, f"argument {name}")])
        self.differentiable = _differentiable(
            {name: x for name, x in self.tensors.items() if not name.endswith(".grad")}, backward
        )

    def weights_among(self, held: Iterable[Any]) -> list[Any]:
        """The arguments that a reference also reaches in another way, as through a module."""
        own = set(map(id, self.tensors.values()))
        return [each for each in held if id(each) in own and each.requires_grad]

    def aliases(self) -> dict[str, Any]:
        """New tensors over the same memory."""
        return self._over(lambda old: old.untyped_storage())

    def copies(self, serials: Iterator[int]) -> dict[str, Any]:
        """They keep their strides and offsets, and share memory where the caller's do."""
        copies: dict[int, Any] = {}

        def copy(old: Any) -> Any:
            if (key := old.untyped_storage()._cdata) not in copies:
                copies[key] = guarded_copy(old, next(serials))
            return copies[key]

        return self._over(copy)

    def with_tensors(self, tensors: dict[str, Any]) -> tuple[Any, ...]:
        """In new containers and objects, which the call may change."""
        new = {id(old): tensors[name] for name, old in self.tensors.items()}
        for name, tensor in tensors.items():
            vars(tensor).update(vars(old := self.tensors[name]))
            if isinstance(old, torch.nn.Parameter):
                tensor._is_param = True  # which is what `isinstance` looks for
            if (gradient := self.slots.get(f"{name}.grad")) is not None:
                tensor.grad = new[id(gradient)]
        return tuple(copied(self._tree, lambda old: new.get(id(old), old)))

    def _over(self, storage_for: Callable[[Any], Any]) -> dict[str, Any]:
        return {
            name: over(storage_for(old), old).requires_grad_(name in self.differentiable)
            for name, old in self.tensors.items()
        }


def _is_numbers(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype.kind not in "OSU"


def _differentiable(tensors: dict[str, Any], backward: bool) -> list[str]:
    """Those that require a gradient. For a backward pass, if only parameters do, all the floats."""
    marked = [name for name, x in tensors.items() if x.requires_grad and (backward or x.is_leaf)]
    if not backward or any(not isinstance(tensors[x], torch.nn.Parameter) for x in marked):
        return marked
    return [name for name, x in tensors.items() if name in marked or _could_have_gradient(x)]


def _could_have_gradient(tensor: Any) -> bool:
    """A parameter that requires none is frozen."""
    is_inexact = tensor.is_complex() or (tensor.is_floating_point() and tensor.itemsize > 1)
    return bool(is_inexact) and not isinstance(tensor, torch.nn.Parameter)
