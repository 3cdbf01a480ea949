"""Checks a JAX function against a tolerance derived from its computation."""

from typing import TYPE_CHECKING

from literal.extras import lazy_exports

if TYPE_CHECKING:
    from refutil.jax.checker import assert_correct, check, ground_truth
    from refutil.jax.refusals import UnsupportedPrimitiveError
    from refutil.jax.searching import assert_search_passes, search
    from refutil.numerics.diagnosis.result import CheckResult
    from refutil.numerics.pieces.schedule import TooLargeError
    from refutil.search.result import SearchResult

__all__ = [
    "CheckResult",
    "SearchResult",
    "TooLargeError",
    "UnsupportedPrimitiveError",
    "assert_correct",
    "assert_search_passes",
    "check",
    "ground_truth",
    "search",
]
__getattr__ = lazy_exports(
    __name__,
    "jax",
    ("jax", "scipy"),
    CheckResult="refutil.numerics.diagnosis.result",
    SearchResult="refutil.search.result",
    TooLargeError="refutil.numerics.pieces.schedule",
    UnsupportedPrimitiveError=".refusals",
    assert_correct=".checker",
    assert_search_passes=".searching",
    check=".checker",
    ground_truth=".checker",
    search=".searching",
)
