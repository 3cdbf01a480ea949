"""The state of `nn.Module`s: its names, and putting it back after a call."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from types import CellType
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

from refutil.torch.objects import Snapshot, leaves_of

_REGISTRIES = {*vars(torch.nn.Module()), "_flat_weights"}  # an RNN lists its parameters again


def module_of(function: Any) -> Any:
    """The module that it is, or is a method or a `partial` of. None if there is none."""
    if isinstance(function, partial):
        return module_of(function.func)
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, torch.nn.Module) else None


def modules_named_by(function: Any) -> list[Any]:
    """That one, or else those in the variables that it uses, as `lambda x: model(x)` does."""
    if (module := module_of(function)) is not None:
        return [module]
    if isinstance(function, partial):
        return modules_named_by(function.func)
    if not inspect.isfunction(function):
        return []
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    cells = (cell.cell_contents for cell in function.__closure__ or () if cell != CellType())
    return [
        *{id(x): x for x in (*named.values(), *cells) if isinstance(x, torch.nn.Module)}.values()
    ]


def own_module(function: Any, shared: Sequence[Any]) -> Any:
    """The module that it is, or the only one that it names with other tensors than `shared`."""
    if (module := module_of(function)) is not None:
        return module
    known = set(map(id, shared))
    own = [
        x for x in modules_named_by(function) if not known.issuperset(map(id, state_of(x).values()))
    ]
    return own[0] if len(own) == 1 else None


def state_of(module: Any) -> dict[str, Any]:
    """Parameters, buffers and other tensors, under names that `torch.compile` does not change."""
    if module is None:
        return {}
    own = {
        path: {name: x for name, x in vars(each).items() if name not in _REGISTRIES}
        for path, each in module.named_modules()
    }
    attributes = ((x.lstrip("."), y) for x, y in leaves_of(own).items() if torch.is_tensor(y))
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

    def __init__(self, modules: Iterable[Any] = (), optimizers: Iterable[Any] = ()) -> None:
        self.outermost: list[Any] = []
        self.optimizers: list[Any] = []
        self._snapshot = Snapshot()
        self._inside: set[int] = set()
        for module in modules:
            self.add(module)
        for optimizer in optimizers:
            self.add_optimizer(optimizer)

    def add_optimizer(self, optimizer: Any, *_: Any) -> None:
        """Its first step makes its state."""
        self.optimizers.append(optimizer)
        self._snapshot.add(optimizer)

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
        with (
            register_module_forward_pre_hook(lambda module, _: saved.add(module)),
            register_optimizer_step_pre_hook(saved.add_optimizer),
        ):
            yield saved
    finally:
        saved.restore()
