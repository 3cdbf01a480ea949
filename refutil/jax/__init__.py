"""Checks a JAX function against a tolerance derived from its computation."""

import importlib
from typing import TYPE_CHECKING, Any

from literal.extras import import_extra

if TYPE_CHECKING:
    from refutil.jax.checker import assert_correct, check, ground_truth
    from refutil.jax.refusals import UnsupportedPrimitiveError
    from refutil.numerics.diagnosis.result import CheckResult
    from refutil.numerics.pieces.schedule import TooLargeError

__all__ = [
    "CheckResult",
    "TooLargeError",
    "UnsupportedPrimitiveError",
    "assert_correct",
    "check",
    "ground_truth",
]
_MODULES = {
    "CheckResult": "numerics.diagnosis.result",
    "TooLargeError": "numerics.pieces.schedule",
    "UnsupportedPrimitiveError": "jax.refusals",
}


def __getattr__(name: str) -> Any:
    """Imports JAX only when a name is used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for dependency in ("jax", "scipy"):
        import_extra(dependency, "jax")
    return getattr(importlib.import_module(f"refutil.{_MODULES.get(name, 'jax.checker')}"), name)
