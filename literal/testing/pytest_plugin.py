"""The `goldens` fixture and `--record-goldens`. pytest loads this by itself.

It does so in every project, so all that is used here must exist in old releases of pytest and
pluggy too: hence `hookwrapper`, and annotations that are never evaluated. NumPy is imported only
after collection, since a project may first set up its environment.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from literal.testing.recording import Goldens

__tracebackhide__ = True

_FLAG = "--record-goldens"


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, Any, None]:
    """Adds the flag after the project's own, since it may have one of the same name."""
    yield
    if parser.parse_known_and_unknown_args([_FLAG])[1]:
        parser.getgroup("refutil").addoption(
            _FLAG, action="store_true", help="write the golden files of the tests that run"
        )


@pytest.fixture
def goldens(request: pytest.FixtureRequest) -> Goldens:
    """Checks values against golden files: `goldens.assert_matches(actual, spec)`."""
    return _goldens_of(request.node)


@pytest.hookimpl(tryfirst=True)  # before any test is deselected
def pytest_collection_modifyitems(config: Any, items: list[pytest.Item]) -> None:
    from literal.testing import golden_paths

    names = defaultdict(list)
    for item in items:
        names[_file_of(item)].append(_name_of(item))
    in_part = {Path(each.partition("::")[0]).name for each in map(str, config.args) if "::" in each}
    whole = [] if config.getoption("lf", False) else [f for f in names if f.name not in in_part]
    orphans = [path for file in whole for path in golden_paths.orphans(file, names[file])]
    for folder in {file.parent for file in names}:
        orphans += golden_paths.of_missing_test_files(folder)
    config._refutil_orphans = list(map(str, orphans))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    vars(item).pop("_refutil_goldens", None)  # a plugin may run a test again


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    """Hands `literal.testing.TestCase` its goldens, so that one flag serves all of a run."""
    case: Any = getattr(item, "instance", None)
    if hasattr(type(case), "_refutil_goldens"):
        case._refutil_goldens = _goldens_of(item)
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when != "teardown":
        item._refutil_passed = report.passed
        return
    # Only now, since a fixture may check a golden as it ends.
    found = _goldens_of(item)
    if report.passed and item._refutil_passed and (message := found.unchecked_message()):
        report.outcome, report.longrepr = "failed", message
    # These travel with the report, so they reach the summary from xdist's workers too.
    orphans = vars(item.config).pop("_refutil_orphans", [])
    if found.changes or orphans:
        report.golden_changes, report.golden_orphans = found.changes, orphans


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for each in terminalreporter.stats.values() for report in each]
    changes, orphans = (
        sorted({line for report in reports for line in getattr(report, name, ())})
        for name in ("golden_changes", "golden_orphans")
    )
    # Recording says so even if it changed nothing.
    recording = terminalreporter.config.getoption(_FLAG, False)
    for title, lines, shown in [
        ("goldens changed", changes, recording),
        ("goldens that no test uses", orphans, orphans),
    ]:
        if shown:
            terminalreporter.section(f"{title}: {len(lines)}")
            terminalreporter.line("\n".join(lines))


def _goldens_of(test: Any) -> Goldens:
    from literal.testing.recording import Goldens

    if "_refutil_goldens" not in vars(test):
        record = bool(test.config.getoption(_FLAG, False))
        test._refutil_goldens = Goldens(_file_of(test), _name_of(test), record, _FLAG)
    found: Goldens = test._refutil_goldens
    return found


def _file_of(test: Any) -> Path:
    return Path(getattr(test, "path", None) or test.fspath)  # pytest 6 has only the second


def _name_of(test: pytest.Item) -> str:
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    return ".".join([*classes, test.name])
