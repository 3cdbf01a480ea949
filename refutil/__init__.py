"""What the right value is."""

import importlib
from types import ModuleType

from refutil.errors import UnsupportedOpError
from refutil.reference_util import ReferenceUtil

__all__ = ["ReferenceUtil", "UnsupportedOpError"]


def __getattr__(name: str) -> ModuleType:
    # On use, so that each job pays only for its own imports.
    if name in ("jax", "quant", "stablehlo", "sweep", "tflite", "torch"):
        return importlib.import_module(f"refutil.{name}")
    raise AttributeError(f"module 'refutil' has no attribute {name!r}")
