"""Finds what a kernel changed in the tensors that it was given, and undoes that."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from literal.comparison.pairing import Problem
from refutil.torch import refusals
from refutil.torch.layouts import Layout
from refutil.torch.slots import Slots, replaced
from refutil.torch.storages import as_bytes, element_bytes, place_of


class Watch:
    """Some tensors by name, with a copy of all the memory that they lie in."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._tensors = {
            name: x
            for name, x in tensors.items()
            if isinstance(x, torch.Tensor) and not refusals.refused_kind(x)
        }
        self._aliases = {name: x.detach() for name, x in self._tensors.items()}
        self._gradients = [(x, x.grad) for x in self._tensors.values() if x.is_leaf]
        storages = {(s := x.untyped_storage())._cdata: s for x in self._tensors.values()}
        self._saved = {key: (storage, storage.clone()) for key, storage in storages.items()}

    def changes(self, allowed: Collection[str]) -> Iterator[Problem]:
        """To any tensor but those, and to the memory around them all."""
        for name, tensor in self._tensors.items():
            if name in allowed:
                continue
            alias = self._aliases[name]
            if (now := _form(tensor)) != (was := _form(alias)):
                yield _problem(name, f"fn changed it from {was} to {now}")
            elif place_of(tensor) != place_of(alias):
                yield _problem(name, "fn set it to other memory")
        for key, (storage, saved) in self._saved.items():
            if storage.nbytes() < saved.nbytes():
                freed = (name for name in self._inside(key) if name not in allowed)
                yield from (_problem(name, "fn freed its memory") for name in freed)
            elif (changed := as_bytes(storage)[: saved.nbytes()] != as_bytes(saved)).any():
                yield from _written(changed.untyped_storage(), self._inside(key), allowed)

    def _inside(self, storage_key: int) -> dict[str, Any]:
        return {n: x for n, x in self._aliases.items() if x.untyped_storage()._cdata == storage_key}

    def restore(self) -> None:
        for storage, saved in self._saved.values():
            if storage.nbytes() != saved.nbytes():
                storage.resize_(saved.nbytes())
            # Memory that nothing changed may be read-only, as that of a mapped file is.
            if not torch.equal(as_bytes(storage), as_bytes(saved)):
                storage.copy_(saved)
        for name, tensor in self._tensors.items():
            if place_of(tensor) != place_of(alias := self._aliases[name]):
                tensor.data = alias
        for tensor, gradient in self._gradients:
            tensor.grad = gradient


def replacements(before: Slots, after: Slots, allowed: Collection[str]) -> Iterator[Problem]:
    for name, new in replaced(before, after).items():
        if not any(f"{name}.".startswith(f"{each}.") for each in allowed):
            verb = "removed" if new is None else "replaced" if name in before else "added"
            yield _problem(name, f"fn {verb} it, which the reference does not")


def leftovers(after: Slots, removed: Collection[str]) -> Iterator[Problem]:
    for name in filter(after.__contains__, removed):
        yield _problem(name, "the reference removes it, and fn does not")


def _written(
    changed: Any, tensors: Mapping[str, Any], allowed: Collection[str]
) -> Iterator[Problem]:
    """`changed` has a byte for each of the storage's, which is 1 where that one changed."""
    views = {name: element_bytes(changed, Layout.of(x)) for name, x in tensors.items()}
    for name in sorted(views, key=lambda name: name not in allowed):
        if name not in allowed and len(places := views[name].any(-1).nonzero()):
            count = f"{len(places):,} of its {tensors[name].numel():,} elements"
            first = places[0].tolist()
            yield _problem(
                name, f"fn changed {count}, first at {first}, which the reference does not"
            )
        views[name].zero_()
    if outside := int(as_bytes(changed).count_nonzero()):
        reason = f"fn changed {outside:,} bytes past its end, or in the gaps between its elements"
        yield _problem(next(iter(tensors)), reason)


def _form(tensor: Any) -> str:
    return f"{tensor.dtype}{list(tensor.shape)} with strides {list(Layout.of(tensor).strides)}"


def _problem(name: str, reason: str) -> Problem:
    return Problem(f"['after'][{name!r}]", reason)
