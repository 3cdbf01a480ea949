"""A base class for tests that `absltest.main()` runs."""

import sys
import unittest
from collections.abc import Callable
from functools import cache
from pathlib import Path

from absl import flags
from absl.testing import parameterized

from literal.comparison.assertions import assert_equal, assert_near
from literal.comparison.error_spec import ErrorSpec
from literal.testing import golden_paths
from literal.testing.recording import Goldens

__tracebackhide__ = True
__unittest = True


_RECORD = flags.DEFINE_bool(
    "record_goldens", False, "Write the golden files of the tests that run."
)


class TestCase(parameterized.TestCase):
    _refutil_goldens: Goldens | None = None  # under pytest, the plugin sets this

    assertNear = staticmethod(assert_near)
    assertLiteralEqual = staticmethod(assert_equal)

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
        self._goldens().assert_matches(
            actual, spec, name=name, reference=reference, check_dtype=check_dtype
        )

    def _goldens(self) -> Goldens:
        if self._refutil_goldens is None:
            test_name = f"{type(self).__qualname__}.{self._testMethodName}"
            record = bool(flags.FLAGS[_RECORD.name].value)  # works if flags were never parsed
            self._refutil_goldens = Goldens(
                _file_of(type(self)), test_name, record, f"--{_RECORD.name}"
            )
        return self._refutil_goldens

    def _callSetUp(self) -> None:
        """unittest's own step. Unlike `setUp`, no subclass leaves it out."""
        self._refutil_returned = False
        if self._refutil_goldens is None:  # or else the pytest plugin does all this
            self.addCleanup(self._finish_goldens)
            _list_orphans_at_the_end(type(self).__module__)
        super()._callSetUp()  # type: ignore[misc]

    def _callTestMethod(self, method: Callable[[], object]) -> None:
        super()._callTestMethod(method)  # type: ignore[misc]
        self._refutil_returned = True

    def _finish_goldens(self) -> None:
        goldens, self._refutil_goldens = self._goldens(), None
        for change in goldens.changes:
            print(f"Recorded {change}")
        if self._refutil_returned and (message := goldens.unchecked_message()):
            self.fail(message)


def _file_of(test_class: type) -> Path:
    # Absolute but not resolved: under Bazel, a test is a link in a tree of its own.
    module = sys.modules.get(test_class.__module__)
    return Path(getattr(module, "__file__", None) or test_class.__module__).absolute()


@cache
def _list_orphans_at_the_end(module: str) -> None:
    classes = [
        each
        for each in getattr(sys.modules.get(module), "__dict__", {}).values()
        if isinstance(each, type) and issubclass(each, TestCase) and each.__module__ == module
    ]
    # Not the loader's list, which -k and sharding shorten.
    names = [f"{each.__qualname__}.{name}" for each in classes for name in dir(each)]

    def list_orphans() -> None:
        for path in golden_paths.orphans(_file_of(classes[0]), names):
            print(f"No test uses the golden {path}")

    if classes:
        unittest.addModuleCleanup(list_orphans)
