"""Values, and whether they agree."""

from literal.assertions import assert_equal, assert_near
from literal.bounded import Bounded
from literal.comparison import Comparison, compare
from literal.error_spec import ErrorSpec, LowPrecisionFPErrorSpec

__all__ = [
    "Bounded",
    "Comparison",
    "ErrorSpec",
    "LowPrecisionFPErrorSpec",
    "assert_equal",
    "assert_near",
    "compare",
]
