"""Checks a JAX function against a tolerance derived from its computation."""

import importlib
from typing import TYPE_CHECKING, Any

from literal.extras import import_extra

if TYPE_CHECKING:
    from refutil.jax.checker import assert_correct, check, ground_truth
    from refutil.jax.translation import UnsupportedPrimitiveError
    from refutil.numerics.result import CheckResult

__all__ = ["CheckResult", "UnsupportedPrimitiveError", "assert_correct", "check", "ground_truth"]


def __getattr__(name: str) -> Any:
    """Imports JAX only when a name is used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for dependency in ("jax", "scipy"):
        import_extra(dependency, "jax")
    module = "translation" if name == "UnsupportedPrimitiveError" else "checker"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
