"""A base class for tests that `absltest.main()` runs."""

from absl.testing import parameterized

from literal.assertions import assert_equal, assert_near
from literal.error_spec import ErrorSpec

__tracebackhide__ = True
__unittest = True


class TestCase(parameterized.TestCase):
    def assertNear(
        self,
        expected: object,
        actual: object,
        spec: ErrorSpec | None = None,
        *,
        check_dtype: bool = True,
    ) -> None:
        """As `literal.assert_near`."""
        assert_near(expected, actual, spec, check_dtype=check_dtype)

    def assertLiteralEqual(
        self, expected: object, actual: object, *, check_dtype: bool = True
    ) -> None:
        """As `literal.assert_equal`."""
        assert_equal(expected, actual, check_dtype=check_dtype)
