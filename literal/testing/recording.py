"""One test's goldens: finds their files, then checks against them or records them."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from literal import dtypes, golden
from literal.comparison.bounded import Bounded
from literal.comparison.compare import compare
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.mismatches import Mismatches, errors
from literal.comparison.pairing import Pair, pairs
from literal.files.atomic import write_atomically
from literal.report.rendering import headline
from literal.testing import golden_paths

__tracebackhide__ = True
__unittest = True

_UNDER_TEST = "the code under test"


class Goldens:
    """The `goldens` fixture. `changes` gets a line for each file that recording changed."""

    def __init__(self, test_file: Path, test_name: str, record: bool, flag: str) -> None:
        self._test_file, self._test_name = test_file, test_name
        self._record, self._flag = record, flag
        self._claimed: set[Path] = set()
        self._unnamed = 0
        self.changes: list[str] = []

    def assert_matches(
        self,
        actual: object,
        spec: ErrorSpec | None = None,
        *,
        name: str | None = None,
        reference: Callable[[], object] | None = None,
        check_dtype: bool = True,
    ) -> None:
        """Asserts that `actual` is within `spec` of the golden; with no spec, that it is equal.

        Recording stores the result of `reference` if there is one, and otherwise `actual`.
        `name` tells a test's goldens apart; unnamed ones are told apart by their order.
        """
        if reference is not None and not callable(reference):
            raise TypeError("reference must be a function of no arguments, such as lambda: f(x)")
        path = self._claim_path(name)
        if self._record:
            self._store(path, name, actual, spec, reference)
        if not path.exists():
            raise AssertionError(f"No golden at {path}\nRun with {self._flag} to create it.")
        expected = golden.load(path)
        if expected.provenance.get("source") == _UNDER_TEST:
            _require_numbers(expected, f"The golden {path} proves nothing")
        result = compare(expected, _leaves(actual), spec, check_dtype=check_dtype)
        if not result.ok:
            advice = "" if self._record else f"\nIf the change is right, run with {self._flag}."
            raise AssertionError(f"{result}\nExpected is the golden {path}{advice}")

    def complaint(self) -> str:
        """Once the test has passed: says which of its goldens it did not check, if any."""
        recorded = golden_paths.recorded_for(self._test_file, self._test_name)
        unchecked = [str(path) for path in recorded if path not in self._claimed]
        if not unchecked:
            return ""
        advice = "If the test no longer needs them, delete those files."
        return "\n".join(["This test has goldens that it did not check:", *unchecked, advice])

    def _claim_path(self, name: str | None) -> Path:
        self._unnamed += name is None
        label = self._unnamed if name is None else name
        path = golden_paths.path_of(self._test_file, self._test_name, label)
        if path in self._claimed:
            raise ValueError(f"this test already has a golden named {name!r}")
        self._claimed.add(path)
        return path

    def _store(
        self,
        path: Path,
        name: str | None,
        actual: object,
        spec: ErrorSpec | None,
        reference: Callable[[], object] | None,
    ) -> None:
        if reference is None:
            arrays, provenance = _leaves(actual), {"source": _UNDER_TEST}
            _require_numbers(arrays, "This result cannot be recorded")
        else:
            function = getattr(reference, "__qualname__", type(reference).__qualname__)
            arrays = _reference_leaves(reference(), actual)
            provenance = {"source": "a reference", "function": function}
        data = golden.encode(arrays, spec, provenance | {"name": name})
        if not path.exists():
            change = "new"
        elif path.read_bytes() == data:
            return
        else:
            change = _describe_change(path, golden.decode(data))
        write_atomically(path, data)
        self.changes.append(f"{path}: {change}")


def _require_numbers(arrays: Mapping[str, Any], problem: str) -> None:
    """With no reference to vouch for it, such a result is what a broken kernel would give too."""
    advice = "If that is right, record it with a `reference` that says so."
    if not any(array.size for array in arrays.values()):
        raise AssertionError(f"{problem}: it has no elements. {advice}")
    for name, array in arrays.items():
        if array.size and not np.isfinite(dtypes.widen(array)).any():
            raise AssertionError(f"{problem}: {name!r} is all NaN or infinite. {advice}")


def _leaves(value: object) -> dict[str, Any]:
    """A nested value's arrays, by dotted path."""
    return _named(
        (pair.path, pair.actual) for pair in pairs(value, value) if isinstance(pair, Pair)
    )


def _reference_leaves(expected: object, actual: object) -> dict[str, Any]:
    """Paired with `actual`, so that Python numbers take its types."""
    leaves = []
    for pair in pairs(expected, actual):
        if not isinstance(pair, Pair):
            raise AssertionError(f"{headline(pair)}\nExpected is the reference's result.")
        leaves.append((pair.path, pair.expected))
    return _named(leaves)


def _named(leaves: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named = {}
    for path, leaf in leaves:
        name = re.sub(r"\['?(.*?)'?\]", r".\1", path).removeprefix(".") or "value"
        if name in named:
            raise ValueError(f"two entries of the value would both be stored as {name!r}")
        named[name] = leaf
    if not named:
        raise ValueError("the value holds no arrays, so a golden of it would check nothing")
    return named


def _describe_change(path: Path, new: golden.Golden) -> str:
    try:
        old = golden.load(path)
    except ValueError:
        return "replaced a file that could not be read"
    before, after = (
        {name: leaf.value if isinstance(leaf, Bounded) else leaf for name, leaf in each.items()}
        for each in (old, new)
    )
    notes = []
    for failure in compare(before, after).failures:
        if isinstance(failure, Mismatches):
            error = np.max(errors(failure.wrong_expected, failure.wrong_actual), axis=1)
            notes.append(
                f"{failure.path} changed in {failure.count:,} of {failure.actual.size:,} elements, "
                f"by up to {error[0]:.3g} (relative {error[1]:.3g})"
            )
        else:
            reason = failure.reason.replace("expected", "old").replace("actual", "new")
            notes.append(f"{failure.path} {reason}")
    if old.spec != new.spec:
        notes.append(f"the spec changed from {old.spec} to {new.spec}")
    return "; ".join(notes) or "the same values, with another tolerance or source"
