"""A failure as text, and as JSON."""

from collections.abc import Container, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison.bounded import Bounded
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.mismatches import Element, Mismatches
from literal.comparison.pairing import Problem
from literal.dtypes import DType
from literal.report.causes import likely_cause, transposition
from literal.report.histograms import EDGES, histograms
from literal.report.location import describe_location
from literal.report.strict_json import json_number

_DETAIL_FROM = 64  # elements, as in XLA
_VALUES_UNDER = 1000  # likewise
_MOST_VALUE_LINES = 6  # per side, unless detail is asked for: the report should fit a screen
_WIDTH = 100


def type_and_shape(dtype: DType, shape: Sequence[int]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Aligned lines: the first column to the left, the others to the right."""
    indented = [["", *map(str, row)] for row in rows]
    return aligned(indented, right=range(2, max(map(len, indented), default=0)))


def aligned(rows: Sequence[Sequence[str]], right: Container[int]) -> list[str]:
    """The columns whose numbers are in `right` are aligned on that side."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def differing_form(
    expected: NDArray[Any] | Bounded,
    actual: NDArray[Any],
    spec: ErrorSpec | None,
    sides: tuple[str, str] = ("expected", "actual"),
) -> str:
    """Says how the shapes or the types differ. `sides` are what to call the two arrays."""
    wanted, given = (type_and_shape(each.dtype, each.shape) for each in (expected, actual))
    both = f"{sides[0]} {wanted}, {sides[1]} {given}"
    if expected.shape == actual.shape:
        return f"the types differ: {both}"
    cause = None if isinstance(expected, Bounded) else transposition(expected, actual, spec)
    return f"the shapes differ: {both}" + (f"; {sides[1]} is {cause}" if cause else "")


def headline(failure: Problem | Mismatches) -> str:
    place = f" at {failure.path}" if failure.path else ""
    return f"{failure.verdict.capitalize()}{place}: {reason(failure)}"


def reason(failure: Problem | Mismatches) -> str:
    if isinstance(failure, Problem):
        return failure.reason
    actual, count = failure.actual, failure.count
    if failure.is_bounded:
        fault = "outside their tolerance"
    else:
        fault = "not equal" if failure.spec is None else f"outside {failure.spec}"
    nans = f"; NaN in {failure.nan_count:,}" if failure.nan_count else ""
    return (
        f"{count:,} of {actual.size:,} elements ({100 * count / actual.size:.3g}%) of "
        f"{type_and_shape(actual.dtype, actual.shape)} {fault}{nans}"
    )


def describe(
    failure: Problem | Mismatches,
    detailed: bool | None,
    axis_names: Sequence[str | None] | None,
    cause: bool,
    advice: bool,
) -> list[str]:
    lines = [headline(failure)]
    if isinstance(failure, Problem):
        return lines
    if failure.actual.size > 1:
        where = describe_location(failure.flat_indices, failure.actual.shape, axis_names)
        lines.append(f"Where: {where}")
    if cause and (likely := likely_cause(failure)):
        lines.append(f"Likely cause: {likely}")
    if advice and failure.passing_specs:
        lines.append(f"Would pass with: {' or '.join(map(repr, failure.passing_specs))}")
    elif advice and not failure.is_bounded:
        lines.append("No bound would pass this: NaNs, infinities and bools have to match")
    if failure.spec is None:
        lines.append(_first_difference(failure.element(0)))
    lines += _worst_table(failure)
    if failure.spec is not None and (
        failure.actual.size >= _DETAIL_FROM if detailed is None else detailed
    ):
        lines += _distributions(failure)
    if 1 < failure.actual.size < _VALUES_UNDER:
        sides = [_values("Expected: ", failure.expected), _values("Actual:   ", failure.actual)]
        if detailed or max(map(len, sides)) <= _MOST_VALUE_LINES:
            lines += sides[0] + sides[1]
    return lines


def to_json(failure: Problem | Mismatches) -> dict[str, Any]:
    common = {"path": failure.path, "verdict": failure.verdict, "reason": reason(failure)}
    if isinstance(failure, Problem):
        return common
    return common | {
        "dtype": failure.actual.dtype.name,
        "shape": list(failure.actual.shape),
        "mismatches": failure.count,
        "nan_mismatches": failure.nan_count,
        "where": describe_location(failure.flat_indices, failure.actual.shape),
        "likely_cause": likely_cause(failure),
        "passing_specs": [spec.to_json() for spec in failure.passing_specs],
        "worst": [_element_json(element) for element in failure.worst],
    }


def _element_json(element: Element) -> dict[str, Any]:
    numbers = element._asdict()
    index = list(numbers.pop("position"))
    return {"index": index} | {
        name: json_number(value) for name, value in numbers.items() if value is not None
    }


def _number(value: Any) -> str:
    """With enough digits to tell it from its neighbours."""
    array = np.asarray(value)
    return str(array.astype(np.float32)[()] if array.dtype.name == "bfloat16" else value)


def _first_difference(first: Element) -> str:
    def with_bits(value: Any) -> str:
        array = np.asarray(value).reshape(1)
        if not dtypes.is_inexact(array.dtype):
            return _number(value)
        parts = dtypes.bits(array.view(dtypes.part_type(array.dtype)))
        patterns = ", ".join(f"0x{part:0{2 * parts.itemsize}x}" for part in parts.tolist())
        return f"{_number(value)} ({patterns})"

    return (
        f"First difference at {list(first.position)}: expected {with_bits(first.expected)}, "
        f"actual {with_bits(first.actual)}"
    )


def _worst_table(failure: Mismatches) -> list[str]:
    worst = failure.worst
    columns: dict[str, list[Any]] = {
        "index": [list(each.position) for each in worst],
        "expected": [_number(each.expected) for each in worst],
        "actual": [_number(each.actual) for each in worst],
        "abs error": [f"{each.abs_error:.4g}" for each in worst],
        "rel error": [f"{each.rel_error:.4g}" for each in worst],
    }
    if failure.is_bounded:
        tolerances = np.array([each.tolerance for each in worst])
        with np.errstate(all="ignore"):
            multiples = np.array([each.abs_error for each in worst]) / tolerances
        columns["tolerance"] = [f"{each:.3g}" for each in tolerances]
        columns["x tolerance"] = [f"{each:.3g}" for each in multiples]
    elif any(each.ulp_error is not None for each in worst):
        columns["ULPs"] = ["" if e.ulp_error is None else f"{e.ulp_error:.8g}" for e in worst]
    order = "in multiples of the tolerance" if failure.is_bounded else "by relative error"
    rows = zip(*([title, *cells] for title, cells in columns.items()), strict=True)
    return [f"Worst {order}:", *table(list(rows))]


def _distributions(failure: Mismatches) -> list[str]:
    counts = histograms(failure)

    def binned(reaching: NDArray[np.int64]) -> list[str]:
        return [f"{above - beyond:,}" for above, beyond in pairwise([*reaching.tolist(), 0])]

    def cumulative(reaching: NDArray[np.int64]) -> list[str]:
        return [f"{count:,}" for count in reaching.tolist()]

    rows: list[list[object]] = [
        ["|actual| from", 0, *(f"{edge:g}" for edge in EDGES)],
        ["  elements", *binned(counts.sizes)],
        ["  mismatches", *binned(counts.mismatch_sizes)],
    ]
    if not failure.is_bounded:
        rows += [
            ["other error at least", 0, *(f"{edge:g}" for edge in EDGES)],
            ["  over the abs bound", *cumulative(counts.over_abs)],
            ["  over the rel bound", *cumulative(counts.over_rel)],
        ]
    note = " (elements that pass are estimated from a sample)" if counts.estimated else ""
    return [f"Distribution{note}:", *table(rows)]


def _values(label: str, array: NDArray[Any]) -> list[str]:
    text = np.array2string(
        array,
        _WIDTH,
        separator=", ",
        prefix=label,
        formatter={"all": _number},
        threshold=array.size,
    )
    return [line for line in (label + text).splitlines() if line]
