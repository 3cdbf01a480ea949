"""Assertions over `compare`."""

from typing import Protocol

from literal.comparison.bounded import Bounded
from literal.comparison.compare import Comparison, compare
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.pairing import Pair, pairs

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True


class Result(Protocol):
    @property
    def ok(self) -> bool: ...


def assert_ok(result: Result) -> None:
    """Raises AssertionError with the report of a result that is not `.ok`."""
    if not result.ok:
        raise AssertionError(str(result))


def assert_near(
    expected: object, actual: object, spec: ErrorSpec | None = None, *, check_dtype: bool = True
) -> None:
    """Asserts that `actual` is within `spec`, or within the tolerance of a Bounded `expected`."""
    assert_ok(compare(expected, actual, spec, check_dtype=check_dtype))


def assert_equal(expected: object, actual: object, *, check_dtype: bool = True) -> None:
    """Asserts equality. Floats must have the same bits, so +0 differs from -0."""
    assert_ok(compare_equal(expected, actual, check_dtype=check_dtype))


def compare_equal(expected: object, actual: object, *, check_dtype: bool = True) -> Comparison:
    """`compare` with no spec, and with no Bounded to bring a tolerance of its own."""
    for pair in pairs(expected, actual):
        if isinstance(pair, Pair) and isinstance(pair.expected, Bounded):
            raise TypeError("a Bounded has a tolerance: use assert_near, or compare its .value")
    return compare(expected, actual, check_dtype=check_dtype)
