"""The state of `nn.Module`s: its names, and putting it back after a call."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from itertools import chain
from typing import Any

import torch

_REGISTRIES = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"


def module_of(function: Any) -> Any:
    """The module that it is, or is a method of. None if there is none."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, torch.nn.Module) else None


def state_of(module: Any) -> dict[str, Any]:
    """Parameters and buffers, under names that `torch.compile` does not change."""
    if module is None:
        return {}
    named = chain(module.named_parameters(), module.named_buffers())
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in named}


class SavedModules:
    """A `forward` may set attributes, as a cache does. `outermost` has the modules added first."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self.outermost: list[Any] = []
        self._saved: dict[int, tuple[Any, dict[str, Any], dict[str, Any]]] = {}
        for module in modules:
            self.add(module)

    def add(self, module: Any) -> None:
        if module is None or id(module) in self._saved:
            return
        if any(map(torch.nn.parameter.is_lazy, state_of(module).values())):
            raise ValueError(
                f"{type(module).__name__} has a lazy layer with no weights yet: call it once first"
            )
        self.outermost.append(module)
        for each in module.modules():
            own = vars(each)
            registries = {
                name: copy(own[name]) for name in _REGISTRIES if isinstance(own[name], dict | set)
            }
            self._saved.setdefault(id(each), (each, dict(own), registries))

    def restore(self) -> None:
        for module, attributes, registries in self._saved.values():
            vars(module).clear()
            vars(module).update(attributes)
            for name, items in registries.items():
                attributes[name].clear()
                attributes[name].update(items)


@contextmanager
def saving_called_modules(function: Any) -> Iterator[SavedModules]:
    saved = SavedModules([module_of(function)])
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(lambda m, _: saved.add(m)):
            yield saved
    finally:
        saved.restore()
