"""A base class for tests that `absltest.main()` runs."""

import inspect
from collections.abc import Callable
from pathlib import Path

from absl import flags
from absl.testing import parameterized

from literal.assertions import assert_equal, assert_near
from literal.error_spec import ErrorSpec
from literal.recording import Goldens

__tracebackhide__ = True
__unittest = True


_RECORD = flags.DEFINE_bool(
    "record_goldens", False, "Write the golden files of the tests that run."
)


class TestCase(parameterized.TestCase):
    _refutil_goldens: Goldens | None = None  # under pytest, the plugin sets this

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

    def assertGolden(
        self,
        actual: object,
        spec: ErrorSpec | None = None,
        *,
        name: str | None = None,
        reference: Callable[[], object] | None = None,
        check_dtype: bool = True,
    ) -> None:
        """As the pytest fixture's `goldens.assert_matches`; `--record_goldens` records."""
        if self._refutil_goldens is None:
            # Absolute but not resolved: under Bazel, a test is a link in a tree of its own.
            test_file = Path(inspect.getfile(type(self))).absolute()
            test_name = f"{type(self).__qualname__}.{self._testMethodName}"
            record = bool(flags.FLAGS[_RECORD.name].value)  # works if flags were never parsed
            self._refutil_goldens = Goldens(test_file, test_name, record, f"--{_RECORD.name}")
            self.addCleanup(self._finish_goldens, self._refutil_goldens)
        self._refutil_goldens.assert_matches(
            actual, spec, name=name, reference=reference, check_dtype=check_dtype
        )

    def _finish_goldens(self, goldens: Goldens) -> None:
        self._refutil_goldens = None
        for change in goldens.changes:
            print(f"Recorded {change}")
