"""One test's goldens: finds their files, then checks against them or records them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from literal import golden
from literal.atomic import write_atomically
from literal.bounded import Bounded
from literal.comparison import compare
from literal.error_spec import ErrorSpec
from literal.mismatches import Mismatches, errors
from literal.pairing import Pair, pairs
from literal.report import headline

__tracebackhide__ = True
__unittest = True

_LONGEST_STEM = 80


class Goldens:
    """The `goldens` fixture. `changes` gets a line for each file that recording changed."""

    def __init__(self, test_file: Path, test_name: str, record: bool, flag: str) -> None:
        self._test_file, self._test_name = test_file, test_name
        self._record, self._flag = record, flag
        self._used: list[str | None] = []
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
            self._store(path, actual, spec, reference)
        if not path.exists():
            raise AssertionError(f"No golden at {path}\nRun with {self._flag} to create it.")
        result = compare(golden.load(path), _leaves(actual), spec, check_dtype=check_dtype)
        if not result.ok:
            advice = "" if self._record else f"\nIf the change is right, run with {self._flag}."
            raise AssertionError(f"{result}\nExpected is the golden {path}{advice}")

    def _claim_path(self, name: str | None) -> Path:
        if name is not None and name in self._used:
            raise ValueError(f"this test already has a golden named {name!r}")
        self._used.append(name)
        label = self._used.count(None) if name is None else name
        # The hash keeps apart what the readable part cannot: case, punctuation and long ids.
        identity = json.dumps([self._test_file.name, self._test_name, label])
        words = re.findall(r"[A-Za-z0-9]+", f"{self._test_name} {'' if label == 1 else label}")
        stem = "_".join(words)[:_LONGEST_STEM]
        digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
        folder = self._test_file.parent / "goldens" / self._test_file.stem
        return folder / f"{stem}-{digest}{golden.SUFFIX}"

    def _store(
        self,
        path: Path,
        actual: object,
        spec: ErrorSpec | None,
        reference: Callable[[], object] | None,
    ) -> None:
        if reference is None:
            arrays, provenance = _leaves(actual), {"source": "the code under test"}
        else:
            function = getattr(reference, "__qualname__", type(reference).__qualname__)
            arrays = _reference_leaves(reference(), actual)
            provenance = {"source": "a reference", "function": function}
        data = golden.encode(arrays, spec, provenance)
        if not path.exists():
            change = "new"
        elif path.read_bytes() == data:
            return
        else:
            change = _describe_change(path, golden.decode(data))
        write_atomically(path, data)
        self.changes.append(f"{path}: {change}")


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
