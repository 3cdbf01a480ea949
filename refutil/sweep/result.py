"""What a sweep found."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from literal.report.figures import save_figure
from literal.report.strict_json import json_number
from refutil.sweep.cases import Case
from refutil.sweep.error_map import ErrorMap
from refutil.sweep.inputs import Inputs
from refutil.sweep.plot import draw_errors
from refutil.sweep.report import describe, headline
from refutil.sweep.scoring import FLUSHES, Kind, UlpSpec


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """True only if every input that was to be visited passed.

    Attributes:
        counts: how many inputs there were of each kind.
        above_bound: how many of the measured inputs have an error above the bound.
        histogram: for each bin, its greatest error and its number of measured inputs.
        worst: up to ten cases of each kind; failures first, and the worst of them first.
        trusted: whether the reference was taken on trust, as mpmath could not follow it.
    """

    function: str
    reference: str
    inputs: Inputs
    spec: UlpSpec
    counts: dict[Kind, int]
    above_bound: int
    histogram: dict[float, int]
    worst: tuple[Case, ...]
    error_map: ErrorMap
    trusted: bool = False
    note: str = ""

    @property
    def ok(self) -> bool:
        within = self.max_ulp <= self.spec.max_ulp
        return within and not self.failures and self.count == self.inputs.count

    @property
    def verdict(self) -> str:
        return "match" if self.ok else "mismatch"

    @property
    def count(self) -> int:
        """How many inputs were checked."""
        return sum(self.counts.values())

    @property
    def exhaustive(self) -> bool:
        return self.count == self.inputs.total

    @property
    def failures(self) -> int:
        """How many inputs failed."""
        return self.spec.count_failures(self.counts, self.above_bound)

    @property
    def flushed(self) -> int:
        """How many inputs had a subnormal operand or result taken for zero, allowed or not."""
        return sum(self.counts[kind] for kind in FLUSHES)

    @property
    def max_ulp(self) -> float:
        """The worst error, flushes aside. It is infinite after a wrong NaN or infinity."""
        return (
            np.inf if self.counts[Kind.NAN] or self.counts[Kind.INFINITY] else self.max_finite_ulp
        )

    @property
    def max_finite_ulp(self) -> float:
        """The worst error of the measured inputs."""
        return max((case.ulp for case in self.worst if case.kind is Kind.MEASURED), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return describe(self)

    def __repr__(self) -> str:
        return f"<{headline(self)}>"

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "count": self.count,
            "failures": self.failures,
            "max_ulp": json_number(self.max_ulp),
            "max_finite_ulp": json_number(self.max_finite_ulp),
            "bound": self.spec.max_ulp,
            "exhaustive": self.exhaustive,
            "total": self.inputs.total,
            "function": self.function,
            "reference": self.reference,
            "trusted": self.trusted,
            "dtype": self.inputs.dtype.name,
            "result_dtype": self.spec.dtype.name,
            "flushed": self.flushed,
            "counts": {kind.name.lower(): count for kind, count in self.counts.items()},
            "histogram": [
                {"up_to_ulp": json_number(edge), "count": count}
                for edge, count in self.histogram.items()
            ],
            "worst": [case.to_json() for case in self.worst],
        }

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """Error against input, as a matplotlib Figure. It is also saved to `path`, if given."""
        figure = draw_errors(self.error_map, self.inputs, self.spec, headline(self))
        if path is not None:
            save_figure(figure, path)
        return figure
