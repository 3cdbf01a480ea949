"""Optional dependencies, imported on use."""

import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports `module`, or names the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed: in a checkout of refutil, run pip install ".[{extra}]"'
        ) from error


def lazy_exports(
    package: str, extra: str, needs: Sequence[str], **homes: str
) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports a name, and what it `needs`, when it is used."""

    def exported(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        for module in needs:
            import_extra(module, extra)
        return getattr(importlib.import_module(homes[name], package), name)

    return exported
