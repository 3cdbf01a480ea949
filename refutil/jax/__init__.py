"""Checks a JAX function against a tolerance derived from its computation."""

from typing import TYPE_CHECKING

from literal.extras import lazy_exports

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
__getattr__ = lazy_exports(
    __name__,
    "jax",
    ("jax", "scipy"),
    CheckResult="refutil.numerics.diagnosis.result",
    TooLargeError="refutil.numerics.pieces.schedule",
    UnsupportedPrimitiveError=".refusals",
    assert_correct=".checker",
    check=".checker",
    ground_truth=".checker",
)
