"""Checks a kernel against a tolerance derived from its PyTorch reference."""

from typing import TYPE_CHECKING

from literal.extras import lazy_exports

if TYPE_CHECKING:
    from refutil.numerics.diagnosis.result import CheckResult
    from refutil.numerics.pieces.schedule import TooLargeError
    from refutil.search.result import SearchResult
    from refutil.torch.checker import assert_correct, check, ground_truth
    from refutil.torch.searching import assert_search_passes, search

__all__ = [
    "CheckResult",
    "SearchResult",
    "TooLargeError",
    "assert_correct",
    "assert_search_passes",
    "check",
    "ground_truth",
    "search",
]
__getattr__ = lazy_exports(
    __name__,
    "torch",
    ("torch", "scipy"),
    CheckResult="refutil.numerics.diagnosis.result",
    SearchResult="refutil.search.result",
    TooLargeError="refutil.numerics.pieces.schedule",
    assert_correct=".checker",
    assert_search_passes=".searching",
    check=".checker",
    ground_truth=".checker",
    search=".searching",
)
