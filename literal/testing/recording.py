"""One test's goldens: finds their files, then checks against them or records them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes, golden
from literal.comparison.bounded import Bounded
from literal.comparison.compare import compare
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.mismatches import errors, find_mismatches
from literal.comparison.pairing import Pair, pairs
from literal.files.atomic import write_atomically
from literal.report.rendering import differing_form, headline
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
        result = compare(expected, _leaves(actual, actual), spec, check_dtype=check_dtype)
        if not result.ok:
            advice = "" if self._record else f"\nIf the change is right, run with {self._flag}."
            raise AssertionError(f"{result}\nExpected is the golden {path}{advice}")

    def unchecked_message(self) -> str:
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
            arrays, provenance = _leaves(actual, actual), {"source": _UNDER_TEST}
            _require_numbers(arrays, "This result cannot be recorded")
        else:
            function = getattr(reference, "__qualname__", type(reference).__qualname__)
            arrays = _leaves(reference(), actual)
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


def _leaves(expected: object, actual: object) -> dict[str, Any]:
    """The arrays of `expected` by dotted path. Its Python numbers take the types of `actual`."""
    named = {}
    for pair in pairs(expected, actual):
        if not isinstance(pair, Pair):
            raise AssertionError(f"{headline(pair)}\nExpected is the reference's result.")
        name = "".join(map(_dotted, pair.keys)).removeprefix(".") or "value"
        if name in named:
            raise ValueError(f"two entries of the value would both be stored as {name!r}")
        named[name] = pair.expected
    if not named:
        raise ValueError("the value holds no arrays, so a golden of it would check nothing")
    return named


def _dotted(key: object) -> str:
    """Recorded files hold these names, so even the odd ones, of keys with brackets, must stay."""
    return re.sub(r"\['?(.*?)'?\]", r".\1", f"[{key!r}]")


def _describe_change(path: Path, new: golden.Golden) -> str:
    try:
        old = golden.load(path)
    except ValueError:
        return "replaced a file that could not be read"
    before, after = (
        {name: leaf.value if isinstance(leaf, Bounded) else leaf for name, leaf in each.items()}
        for each in (old, new)
    )
    notes = [
        f"[{name!r}] {change}"
        for name in before | after
        if (change := _array_change(before.get(name), after.get(name)))
    ]
    if old.spec != new.spec:
        notes.append(f"the spec changed from {old.spec} to {new.spec}")
    return "; ".join(notes) or "the same values, with another tolerance or source"


def _array_change(old: NDArray[Any] | None, new: NDArray[Any] | None) -> str:
    if old is None or new is None:
        has, lacks = ("old", "new") if new is None else ("new", "old")
        return f"{has} has this entry, but {lacks} lacks it"
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return differing_form(old, new, None, ("old", "new"))
    if not (found := find_mismatches("", old, new, None, bounded=False)):
        return ""
    error = np.max(errors(found.wrong_expected, found.wrong_actual), axis=1)
    return (
        f"changed in {found.count:,} of {new.size:,} elements, "
        f"by up to {error[0]:.3g} (relative {error[1]:.3g})"
    )
