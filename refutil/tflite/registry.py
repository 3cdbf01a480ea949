"""Finds the ops: every `Kernel` and `Control` in a public module of `refutil.tflite.kernels`."""

import importlib
import pkgutil
from functools import cache

from refutil.tflite.control import Control
from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Kernel

_PACKAGE = "refutil.tflite.kernels"


@cache
def _members() -> list[object]:
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    names = (module.name for module in modules if not module.name.startswith("_"))
    return [
        x for name in names for x in vars(importlib.import_module(f"{_PACKAGE}.{name}")).values()
    ]


@cache
def by_name() -> dict[str, Kernel]:
    """Every kernel, by its function's name. Importing `refutil.tflite` calls this."""
    found = {each.name: each for each in _members() if isinstance(each, Kernel)}
    for name, each in found.items():
        if missing := each.missing_parts():
            raise TypeError(f"the kernel {name} lacks {' and '.join(missing)}: see `Kernel`")
    return dict(sorted(found.items()))


@cache
def by_opcode() -> dict[str, Kernel]:
    """Every kernel that a model can use, by the schema's name for it."""
    return {each.opcode: each for each in by_name().values() if each.opcode}


@cache
def controls() -> dict[str, Control]:
    """Every op that calls subgraphs or moves state, by the schema's name for it."""
    return {str(each.opcode): each for each in _members() if isinstance(each, Control)}


def definition(opcode: str) -> Kernel | Control | None:
    return by_opcode().get(opcode) or controls().get(opcode)


def find(opcode: str) -> Kernel:
    if opcode in controls():
        raise UnsupportedError(f"{opcode} has no kernel of its own: it runs only within a model")
    if opcode not in by_opcode():
        raise UnsupportedError(f"there is no kernel for {opcode}")
    return by_opcode()[opcode]
