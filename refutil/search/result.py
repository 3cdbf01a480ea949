"""What a search found."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refutil.numerics.diagnosis.result import CheckResult
from refutil.search.judging import summary
from refutil.search.trial import Trial

_OURS = f"{Path(__file__).parent.parent}/"


@dataclass(frozen=True, repr=False)
class SearchResult:
    """What `search` found. It is true only for a match.

    Attributes:
        verdict: "match", "mismatch" if the kernel was wrong or raised, or "inconclusive".
        trials: how many it ran, up to the first that failed. `matched` of them matched.
        skipped: how many proved nothing, by reason.
        sizes: the least and the greatest size that matched, for each axis.
        failure: the shrunk input that fails, and `arguments` its values.
        check: the report on that input, or None if the kernel raised `error`.
        shared: what all the failing inputs have in common, as far as further trials bear it out.
        reproduction: a call that runs the failing input alone.
    """

    verdict: str
    seed: int
    trials: int
    matched: int
    skipped: dict[str, int]
    sizes: dict[str, tuple[int, int]]
    failure: Trial | None = None
    arguments: tuple[Any, ...] = field(default=(), compare=False)
    check: CheckResult | None = None
    error: Exception | None = None
    shared: tuple[str, ...] = ()
    reproduction: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.verdict == "match"

    @property
    def would_match_with(self) -> dict[str, str]:
        """As for a check, of the failing input."""
        return {} if self.check is None else self.check.would_match_with

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join([self._headline(), *self._failure_lines(), *self.notes])

    def __repr__(self) -> str:
        return f"<{self._headline()}>"

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "seed": self.seed,
            "trials": self.trials,
            "matched": self.matched,
            "skipped": self.skipped,
            "sizes": {axis: list(ends) for axis, ends in self.sizes.items()},
            "failure": self.failure and self.failure.to_json(),
            "check": None if self.check is None else self.check.to_json(),
            "error": None if self.error is None else summary(self.error),
            "would_match_with": self.would_match_with,
            "shared": list(self.shared),
            "reproduction": self.reproduction,
            "notes": list(self.notes),
        }

    def _headline(self) -> str:
        if self.failure:
            return f"Mismatch at {self.failure.summary()} (shrunk from trial {self.trials:,})"
        count = f"{self.matched:,} of {self.trials:,} trial{'s' * (self.trials != 1)}"
        if not self.ok:
            return f"Inconclusive: {count} matched, which proves too little"
        ranges = (
            f"{axis}={least:,}" if least == most else f"{axis} from {least:,} to {most:,}"
            for axis, (least, most) in self.sizes.items()
        )
        return ", ".join([f"Match: {count}", *ranges])

    def _failure_lines(self) -> Iterator[str]:
        if self.shared:
            yield "In every input that failed:"
            yield from (f"  {each}" for each in self.shared)
        if self.check is not None:
            yield f"\n{self.check}"
        if self.error is not None:
            yield "\nThe kernel raised an error:"
            yield _traceback(self.error)
        if self.reproduction:
            yield f"\nTo run this input again:\n  {self.reproduction}"


def _traceback(error: Exception) -> str:
    """From the kernel's own frame down."""
    frames = traceback.extract_tb(error.__traceback__)
    kernels = [frame for frame in frames if not frame.filename.startswith(_OURS)]
    lines = [*traceback.format_list(kernels), *traceback.format_exception_only(error)]
    return "".join(lines).rstrip()
