"""Carries a job to other processes."""

import os
import pickle
import site
import sys
import sysconfig
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from literal.extras import import_extra
from refutil.sweep.job import Job


class Parcel:
    """Pickles as its job does under cloudpickle, whatever pickler an executor uses.

    An executor that stays in this process never pickles it, and so takes any function.
    """

    def __init__(self, job: Job) -> None:
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._packed,)

    @cached_property
    def _packed(self) -> bytes:
        """Sends the code of loose files along: a worker may lack them, or hold an older copy."""
        cloudpickle = import_extra("cloudpickle", "sweep")
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = list(sys.modules.items())
        loose = [
            module
            for name, module in modules
            if name not in registered and _is_loose(module) and module.__name__ == name
        ]
        for module in loose:
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(self.job))
        except (pickle.PicklingError, AttributeError, TypeError, ValueError) as error:
            raise TypeError(
                f"the function or its reference cannot be sent to another process ({error}): "
                "move what it holds into a package that the workers can import"
            ) from error
        finally:
            for module in loose:
                cloudpickle.unregister_pickle_by_value(module)


@lru_cache(maxsize=1)  # so that a jitted function compiles once in a worker, not for each chunk
def _unpack(packed: bytes) -> Parcel:
    return Parcel(pickle.loads(packed))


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
