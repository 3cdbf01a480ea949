"""What a conformance run found, and its table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from literal import dtypes
from literal.report.rendering import aligned
from refutil.stablehlo.conformance.trying import VERDICTS, Outcome
from refutil.stablehlo.conformance.type_sets import COLUMNS, QUANTIZED, SMALL_FLOAT
from refutil.stablehlo.element_types import MLIR_NAMES

_MARKS = {"wrong": "W", "crashed": "C", "refused": "R", "inconclusive": "?", "right": "."}
_LEGEND = (
    ". right   W wrong   C crashed   R refused   ? inconclusive\n"
    "A cell has a mark for each verdict among its cases. Known failures are in lower case."
)
_MOST_LINES = 40
_WIDEST_REASON = 120


@dataclass(frozen=True, repr=False)
class ConformanceResult:
    """It is true if some case is right, and each case that failed is a known failure.

    Attributes:
        outcomes: one for each case, in the order of the table.
        outdated: the lines of the file of known failures that no longer apply.
    """

    backend: str
    seed: int
    outcomes: Sequence[Outcome]
    outdated: Sequence[str] = ()

    @property
    def counts(self) -> dict[str, int]:
        """The number of cases with each verdict."""
        found = Counter(each.verdict for each in self.outcomes)
        return {verdict: found[verdict] for verdict in ("right", *VERDICTS)}

    @property
    def new_failures(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.is_new_failure]

    @property
    def verdict(self) -> str:
        """One of "pass", "fail" and, where no case is right, "inconclusive"."""
        return "fail" if self.new_failures else "pass" if self.counts["right"] else "inconclusive"

    @property
    def ok(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        parts = [*map("\n".join, self._tables()), _LEGEND, *self._lists(), self._headline()]
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return f"<{self._headline()}>"

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "backend": self.backend,
            "seed": self.seed,
            "counts": self.counts,
            "new_failures": [each.name for each in self.new_failures],
            "outdated": list(self.outdated),
            "cases": [each.to_json() for each in self.outcomes],
        }

    def _headline(self) -> str:
        counts = ", ".join(f"{n:,} {verdict}" for verdict, n in self.counts.items() if n)
        known = sum(each.is_known for each in self.outcomes)
        opening = {"pass": "Pass", "fail": "Fail", "inconclusive": "Nothing was proved"}
        return f"{opening[self.verdict]} on {self.backend}: {counts}" + (
            f" ({known:,} known, {len(self.new_failures):,} new)" if known else ""
        )

    def _tables(self) -> Iterator[list[str]]:
        """The floats of up to 8 bits have a table of their own, or it would be too wide."""
        for is_small in False, True:
            cells: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
            for each in self.outcomes:
                if (each.type in SMALL_FLOAT) == is_small:
                    cells[each.op, each.type].append(each)
            types = sorted({type for _, type in cells}, key=COLUMNS.index)
            ops = dict.fromkeys(op for op, _ in cells)
            rows = [[op, *(_marks(cells[op, type]) for type in types)] for op in ops]
            if rows:
                yield aligned([["", *map(_heading, types)], *rows], right=())

    def _lists(self) -> Iterator[str]:
        for verdict in VERDICTS[:-1]:
            cases = [x for x in self.outcomes if x.verdict == verdict and not x.is_known]
            by_op = [list(group) for _, group in groupby(cases, lambda each: each.op)]
            yield from _listed(verdict.capitalize(), list(map(_example, by_op)), "ops")
        folders = [str(Path(each.reduced[0]).parent) for each in self.outcomes if each.reduced]
        yield from _listed("Reduced cases", folders, "folders")
        yield from _listed("Known failures that no longer apply", self.outdated, "lines")


def _heading(type: str) -> str:
    if type == QUANTIZED:
        return "quant"
    if type in SMALL_FLOAT:
        return type.partition("_")[2]
    return (
        type.replace("complex", "c") if "complex" in type else MLIR_NAMES[dtypes.element_type(type)]
    )


def _marks(outcomes: Iterable[Outcome]) -> str:
    found = {_MARKS[x.verdict].lower() if x.is_known else _MARKS[x.verdict] for x in outcomes}
    return "".join(sorted(found, key="WwCcRr?.".index))


def _example(cases: Sequence[Outcome]) -> str:
    """The float32 case of an op is the one that most readers want."""
    shown = next((each for each in cases if each.type == "float32"), cases[0])
    others = f" (and {len(cases) - 1:,} more)" if len(cases) > 1 else ""
    return f"{shown.name}{others}: {shown.reason[:_WIDEST_REASON]}"


def _listed(title: str, lines: Sequence[str], unit: str) -> Iterator[str]:
    more = len(lines) - _MOST_LINES
    ending = [f"... and {more:,} more {unit}, which the JSON lists"] if more > 0 else []
    if lines:
        yield "\n  ".join([f"{title}:", *lines[:_MOST_LINES], *ending])
