"""The file that lists the cases which a backend is known to fail."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from functools import cached_property
from pathlib import Path
from typing import Self

from literal.files.atomic import StrPath, names_a_folder, write_atomically
from refutil.stablehlo.conformance.catalog import all_samples
from refutil.stablehlo.conformance.trying import FAILURES, Outcome

_HEADING = "# Known failures for `refutil conformance`: a case or a pattern, and its verdict."


@dataclass(frozen=True)
class _Entry:
    pattern: str
    verdicts: list[str]

    @cached_property
    def names(self) -> set[str]:
        samples = all_samples()
        return {self.pattern} if self.pattern in samples else set(matching(samples, self.pattern))


class KnownFailures:
    """A line is a case's name or a pattern, and then its verdicts. `#` starts a comment."""

    def __init__(self, lines: Iterable[str] = (), source: str = "") -> None:
        self._lines = [(line, _entry(line, f"{source}:{n}")) for n, line in enumerate(lines, 1)]
        entries = (entry for _, entry in self._lines if entry)
        self._excused = {(name, v) for x in entries for name in x.names for v in x.verdicts}

    @classmethod
    def read(cls, path: StrPath, may_be_new: bool = False) -> Self:
        if names_a_folder(path):
            raise ValueError(f"{path}: it names a folder, where a file is needed")
        if may_be_new and not Path(path).exists():
            return cls([_HEADING])
        try:
            return cls(Path(path).read_text("utf-8-sig").splitlines(), str(path))
        except UnicodeDecodeError:
            raise ValueError(f"{path}: it is not text in UTF-8") from None

    def verdicts_of(self, name: str) -> set[str]:
        return {verdict for verdict in FAILURES if (name, verdict) in self._excused}

    def outdated(self, outcomes: Sequence[Outcome]) -> list[str]:
        """The lines that name no case, or only cases that were run and have other verdicts."""
        verdicts = {each.name: each.verdict for each in outcomes}
        return [
            line
            for line, entry in self._lines
            if entry
            and all(n in verdicts and verdicts[n] not in entry.verdicts for n in entry.names)
        ]

    def updated(self, outcomes: Sequence[Outcome]) -> Self:
        """Keeps the comments, and the lines about cases that were not run."""
        outdated = set(self.outdated(outcomes))
        kept = [line for line, _ in self._lines if line not in outdated]
        added = [f"{each.name} {each.verdict}" for each in outcomes if each.is_new_failure]
        return type(self)(kept + added)

    def write(self, path: StrPath) -> None:
        write_atomically(path, "".join(f"{line}\n" for line, _ in self._lines).encode())


def _entry(line: str, place: str) -> _Entry | None:
    match line.partition("#")[0].split():
        case []:
            return None
        case [pattern, *verdicts] if verdicts and set(verdicts) <= set(FAILURES):
            return _Entry(pattern, verdicts)
    raise ValueError(
        f"{place}: expected a case and then wrong, refused or crashed, got {line.strip()[:80]!r}"
    )
