"""A sweep's result as text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from literal.report.rendering import table
from refutil.sweep.scoring import Kind

if TYPE_CHECKING:
    from refutil.sweep.cases import Case
    from refutil.sweep.result import SweepResult

_SHOWN_MEASURED = 5
_SHOWN_PER_KIND = 2
_BAR_WIDTH = 30


def headline(result: SweepResult) -> str:
    noun = "inputs" if result.inputs.arity == 1 else "pairs"
    scope = f"{result.count:,} {result.inputs.dtype} {noun}"
    if result.exhaustive:
        scope = f"all {scope}"
    else:
        scope = f"a sample of {scope} (of {_total(result.inputs.total)})"
    verdict = "Match" if result.ok else "Mismatch"
    reference = f"{result.reference}{' (taken on trust)' * result.trusted}"
    return f"{verdict}: {result.function} against the reference {reference} on {scope}"


def _total(count: int) -> str:
    return f"{count:,}" if count <= 2**64 else f"2^{count.bit_length() - 1}"


def describe(result: SweepResult) -> str:
    sections = [
        [headline(result), *_summary(result)],
        _worst(result),
        ["Errors in ULPs:", *_histogram(result)] if result.counts[Kind.MEASURED] else [],
        [result.note] if result.note else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _summary(result: SweepResult) -> list[str]:
    bound = result.spec.max_ulp
    apart = {kind: count for kind, count in result.counts.items() if count and kind}
    errors = f"error {_ulps(result.max_finite_ulp, bound)} ULP, bound {bound:g}"
    lines = [f"Failures: {result.failures:,}. Worst {'measured ' * bool(apart)}{errors}."]
    rows = [(result.above_bound, "above the bound")] if apart and result.above_bound else []
    for kind, count in sorted(apart.items(), reverse=True):
        rows.append((count, kind.label + ("" if result.spec.forbids(kind) else " (allowed)")))
    width = max((len(f"{count:,}") for count, _ in rows), default=0)
    return lines + [f"  {count:>{width},}  {label}" for count, label in rows]


def _worst(result: SweepResult) -> list[str]:
    seen: Counter[Kind] = Counter()
    shown = []
    for case in result.worst:
        seen[case.kind] += 1
        exact = case.ok and not case.ulp
        if not exact and seen[case.kind] <= (_SHOWN_PER_KIND if case.kind else _SHOWN_MEASURED):
            shown.append(case)
    header = ["input", "bits", "expected", "actual", "ULPs", "mpmath", ""]
    rows = [header, *(_case_row(case, result) for case in shown)]
    return ["Worst inputs:", *table(rows)] if shown else []


def _case_row(case: Case, result: SweepResult) -> list[str]:
    digits = 17 if result.inputs.dtype.itemsize == 8 else 9
    expected, actual = (17, 17) if result.spec.is_float64 else (12, 10)
    operands = case.input if isinstance(case.input, tuple) else (case.input,)
    return [
        ", ".join(_number(each, digits) for each in operands),
        ", ".join(case.bits),
        f"{case.expected:.{expected}g}",
        _number(case.actual, actual),
        _ulps(case.ulp, result.spec.max_ulp),
        "confirmed" if case.confirmed else "-",
        case.kind.label if case.kind else "" if case.ok else "above the bound",
    ]


def _histogram(result: SweepResult) -> list[str]:
    edges, counts = list(result.histogram), list(result.histogram.values())
    labels = ["exact", *(f"up to {edge:g}" for edge in edges[1:-1]), f"over {edges[-2]:g}"]
    filled = [place for place, count in enumerate(counts) if count]
    places = range(filled[0], filled[-1] + 1)
    lines = table([[labels[place], f"{counts[place]:,}"] for place in places])
    bars = ["#" * -(-_BAR_WIDTH * counts[place] // max(counts)) for place in places]
    return [f"{line}  {bar}".rstrip() for line, bar in zip(lines, bars, strict=True)]


def _number(value: float, digits: int) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def _ulps(error: float, bound: float) -> str:
    """Enough digits to tell on which side of the bound the error lies."""
    short = f"{error:.4f}" if error < 1e6 else f"{error:.4g}"
    return short if (float(short) > bound) == (error > bound) else repr(error)
