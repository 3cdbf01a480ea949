"""The `goldens` fixture and `--record-goldens`. pytest loads this by itself."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from literal.recording import Goldens

__tracebackhide__ = True

_FLAG = "--record-goldens"
_CHANGE = "golden_change"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("refutil").addoption(
        _FLAG, action="store_true", help="write the golden files of the tests that run"
    )


@pytest.fixture
def goldens(request: pytest.FixtureRequest) -> Iterator[Goldens]:
    """Checks values against golden files: `goldens.assert_matches(actual, spec)`."""
    with _goldens_of(request.node) as found:
        yield found


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Hands `literal.testing.TestCase` its goldens, so that one flag serves all of a run."""
    case: Any = getattr(item, "instance", None)
    if not hasattr(type(case), "_refutil_goldens"):
        return (yield)
    with _goldens_of(item) as case._refutil_goldens:
        return (yield)


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    if not terminalreporter.config.getoption(_FLAG):
        return
    changes = {
        value
        for reports in terminalreporter.stats.values()
        for report in reports
        for key, value in getattr(report, "user_properties", ())
        if key == _CHANGE
    }
    terminalreporter.section(f"goldens changed: {len(changes)}")
    for change in sorted(changes):
        terminalreporter.line(change)


@contextmanager
def _goldens_of(test: pytest.Item) -> Iterator[Goldens]:
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    found = Goldens(test.path, ".".join([*classes, test.name]), test.config.getoption(_FLAG), _FLAG)
    try:
        yield found
    finally:
        # Properties travel with the report, so they reach the summary from xdist's workers too.
        test.user_properties += [(_CHANGE, change) for change in found.changes]
