"""Checks a JAX function against a tolerance derived from its computation."""

import importlib
from typing import TYPE_CHECKING, Any

from literal.extras import import_extra

if TYPE_CHECKING:
    from refutil.jax.checker import CheckResult, assert_correct, check
    from refutil.jax.program import UnsupportedPrimitiveError
    from refutil.jax.truth import ground_truth

__all__ = ["CheckResult", "UnsupportedPrimitiveError", "assert_correct", "check", "ground_truth"]

_MODULES = {"UnsupportedPrimitiveError": "program", "ground_truth": "truth"}


def __getattr__(name: str) -> Any:
    """Imports JAX only when a name is used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for dependency in ("jax", "scipy", "tqdm"):
        import_extra(dependency, "jax")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'checker')}"), name)
