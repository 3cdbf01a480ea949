"""The state of `nn.Module`s: its names, and putting it back after a call."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch

from refutil.torch.objects import Snapshot


def module_of(function: Any) -> Any:
    """The module that it is, or is a method or a `partial` of. None if there is none."""
    if isinstance(function, partial):
        return module_of(function.func)
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, torch.nn.Module) else None


def state_of(module: Any) -> dict[str, Any]:
    """Parameters, buffers and other tensors, under names that `torch.compile` does not change."""
    if module is None:
        return {}
    attributes = (
        (f"{path}.{name}".lstrip("."), value)
        for path, each in module.named_modules()
        for name, value in vars(each).items()
        if isinstance(value, torch.Tensor)
    )
    named = chain(module.named_parameters(), module.named_buffers(), attributes)
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in named}


def state_of_all(modules: Sequence[Any]) -> dict[str, Any]:
    return {
        f"module_{at}.{name}" if len(modules) > 1 else name: tensor
        for at, module in enumerate(modules)
        for name, tensor in state_of(module).items()
    }


class SavedModules:
    """A `forward` may set attributes, as a cache does. `outermost` has the modules added first."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self.outermost: list[Any] = []
        self._snapshot = Snapshot()
        self._inside: set[int] = set()
        for module in modules:
            self.add(module)

    def add(self, module: Any) -> None:
        if module is None or id(module) in self._inside:
            return
        if any(map(torch.nn.parameter.is_lazy, state_of(module).values())):
            raise ValueError(
                f"{type(module).__name__} has a lazy layer with no weights yet: call it once first"
            )
        self.outermost.append(module)
        self._inside.update(map(id, module.modules()))
        self._snapshot.add(module)

    def restore(self) -> None:
        self._snapshot.restore()


@contextmanager
def saving_called_modules(function: Any) -> Iterator[SavedModules]:
    saved = SavedModules([module_of(function)])
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(lambda m, _: saved.add(m)):
            yield saved
    finally:
        saved.restore()
