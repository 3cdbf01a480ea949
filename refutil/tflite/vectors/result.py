"""What running a folder of vectors found, as text and as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from literal.comparison.compare import Comparison
from literal.report.rendering import headline
from refutil.quant import Rule
from refutil.tflite.backends import BackendError

_MOST_FAILURES = 5


@dataclass(frozen=True)
class Failure:
    """A case whose output is wrong, or that the backend refused or aborted on."""

    name: str
    cause: Comparison | BackendError

    @property
    def verdict(self) -> str:
        if isinstance(self.cause, Comparison):
            return "mismatch"
        return "crashed" if self.cause.aborted else "refused"

    def __str__(self) -> str:
        if isinstance(self.cause, Comparison):
            return f"{self.name}: {headline(self.cause.failures[0])}"
        return f"{self.name}: {str(self.cause).splitlines()[0]}"  # the runtime's words may run on

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.cause, Comparison):
            return {"name": self.name, "comparison": self.cause.to_json()}
        return {"name": self.name, "error": str(self.cause), "aborted": self.cause.aborted}


@dataclass(frozen=True)
class Finding:
    """The rules that give the backend's output on every case of one variant of an op."""

    variant: str
    rules: tuple[Rule, ...]

    def __str__(self) -> str:
        return " or ".join(map(str, self.rules)) or "no known rule fits every case"


@dataclass(frozen=True)
class SetResult:
    """The cases of one op and type that were made for one profile.

    `matching_profiles` are those whose reference gives the backend's output on every case.
    `asks` has the features of each case by its name. `case_count` leaves out those `skipped`.
    """

    op: str
    types: str
    profile: str
    case_count: int
    failures: tuple[Failure, ...]
    findings: tuple[Finding, ...]
    matching_profiles: tuple[str, ...]
    asks: Mapping[str, tuple[str, ...]]
    skipped: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        passed = f"{self.case_count - len(self.failures)} of {self.case_count} cases pass"
        title = f"{self.op} {self.types}, made for {self.profile}"
        if not self.case_count:
            return f"{title}: {len(self.skipped)} skipped"
        lines = [f"{title}: {passed}{_and_skipped(len(self.skipped))}"]
        for finding in self.findings:
            variant = f" for {finding.variant}" if len(self.findings) > 1 else ""
            lines.append(f"  rule{variant}: {finding}")
        lines.append(f"  behaves as: {', '.join(self.matching_profiles) or 'no profile'}")
        for failure in self.failures[:_MOST_FAILURES]:
            asks = ", ".join(self.asks[failure.name])
            lines.append(f"  failed {failure}" + f" (asks: {asks})" * bool(asks))
        if len(self.failures) > _MOST_FAILURES:
            lines.append(
                f"  ... and {len(self.failures) - _MOST_FAILURES} more, which --json lists"
            )
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "op": self.op,
            "types": self.types,
            "profile": self.profile,
            "cases": self.case_count,
            "rules": {each.variant: list(map(str, each.rules)) for each in self.findings},
            "matching_profiles": list(self.matching_profiles),
            "failures": [each.to_json() for each in self.failures],
            "asks": {name: list(features) for name, features in self.asks.items()},
            "skipped": list(self.skipped),
        }


@dataclass(frozen=True)
class VectorsResult:
    """It is true only if every case that was not skipped gave its stored output."""

    sets: tuple[SetResult, ...]

    @property
    def ok(self) -> bool:
        return all(each.ok for each in self.sets)

    @property
    def verdict(self) -> str:
        """The worst among the cases of "mismatch", "crashed", "refused" and "match"."""
        found = {failure.verdict for each in self.sets for failure in each.failures}
        return next((each for each in ("mismatch", "crashed", "refused") if each in found), "match")

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        total = sum(each.case_count for each in self.sets)
        failed = sum(len(each.failures) for each in self.sets)
        verdict = (
            f"FAIL: {failed} of {total} cases do not give their stored output"
            if failed
            else f"PASS: all {total} cases give their stored output"
        ) + _and_skipped(sum(len(each.skipped) for each in self.sets))
        if failed and len({each.profile for each in self.sets}) > 1:
            verdict += ". The folder mixes profiles, which may disagree: --profile picks one"
        return "\n".join([*map(str, self.sets), verdict])

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "sets": [each.to_json() for each in self.sets],
        }


def _and_skipped(count: int) -> str:
    return f"; {count} more skipped" if count else ""
