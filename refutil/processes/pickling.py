"""Pickles a user's functions, for other processes."""

import os
import pickle
import site
import sys
import sysconfig
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import ModuleType

from literal.extras import import_extra

_REGISTRY_LOCK = threading.Lock()


def dumps(value: object, what: str, extra: str) -> bytes:
    """Sends the code of loose files along: a worker may lack them, or hold an older copy.

    Errors call the value `what`, and name the `extra` that has cloudpickle.
    """
    cloudpickle = import_extra("cloudpickle", extra)
    with _REGISTRY_LOCK, ExitStack() as stack:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered and _is_loose(module) and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(value))
        except (pickle.PicklingError, AttributeError, TypeError, ValueError) as error:
            raise TypeError(
                f"{what} cannot be sent to another process ({error}): "
                "move what it holds into a package that the workers can import"
            ) from error


def _is_loose(module: object) -> bool:
    """Whether `module` is a source file that is neither installed nor part of a package."""
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not isinstance(file, str) or not file.endswith(".py"):
        return False
    return not (file.startswith(_installed()) or Path(file).with_name("__init__.py").exists())


@cache
def _installed() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return tuple(folder + os.sep for folder in folders)
