"""Finds the kernels: every `Kernel` in a public module of `refutil.tflite.kernels`."""

import importlib
import pkgutil
from functools import cache

from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Kernel

_PACKAGE = "refutil.tflite.kernels"


@cache
def by_name() -> dict[str, Kernel]:
    """Every kernel, by its function's name. Importing `refutil.tflite` calls this."""
    found: dict[str, Kernel] = {}
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        if not module.name.startswith("_"):
            members = vars(importlib.import_module(f"{_PACKAGE}.{module.name}")).values()
            found |= {each.name: each for each in members if isinstance(each, Kernel)}
    for name, each in found.items():
        if missing := each.missing_parts():
            raise TypeError(f"the kernel {name} lacks {' and '.join(missing)}: see `Kernel`")
    return dict(sorted(found.items()))


@cache
def by_opcode() -> dict[str, Kernel]:
    """Every kernel that a model can use, by the schema's name for it."""
    return {each.opcode: each for each in by_name().values() if each.opcode}


def definition(opcode: str) -> Kernel | None:
    return by_opcode().get(opcode)


def find(opcode: str) -> Kernel:
    if opcode not in by_opcode():
        raise UnsupportedError(f"there is no kernel for {opcode}")
    return by_opcode()[opcode]
