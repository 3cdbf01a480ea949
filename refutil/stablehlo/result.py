"""What a check of a backend on a program found."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refutil.numerics.diagnosis.result import CheckResult
from refutil.stablehlo.cases import Case

_MOST_LINES = 24
_LONGEST_LINE = 300  # a compiler may quote a whole constant


@dataclass(frozen=True, repr=False)
class ProgramResult(CheckResult):
    """Its verdict may also be "refused" or "crashed". `fault` is the first op at fault.

    Attributes:
        seed: of the inputs, if they were drawn.
        printed: what a backend wrote to stdout and stderr before it refused or crashed.
        case: the reduced program, if one was asked for. `files` are its program and its golden,
            and `command` reproduces the failure from them.
    """

    backend: str = ""
    seed: int | None = None
    printed: str = ""
    case: Case | None = None
    files: tuple[Path, ...] = ()
    command: str = ""

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self._printed(), *self._reduction()])

    def to_json(self) -> dict[str, Any]:
        reduced = self.case and {
            "ops": [{"name": op.name, "source": op.source} for op in self.case.module.main.ops],
            "files": list(map(str, self.files)),
            "command": self.command,
        }
        own = {"backend": self.backend, "seed": self.seed, "printed": self.printed}
        return super().to_json() | own | {"reduced": reduced}

    def _printed(self) -> Iterator[str]:
        lines = [each[:_LONGEST_LINE] for each in self.printed.splitlines() if each.strip()]
        if len(lines) > _MOST_LINES:
            half = _MOST_LINES // 2
            lines[half:-half] = [f"... {len(lines) - _MOST_LINES:,} more lines, which the JSON has"]
        if lines:
            yield "The backend printed:"
            yield textwrap.indent("\n".join(lines), "  ")

    def _reduction(self) -> Iterator[str]:
        if self.case is None:
            return
        ops = self.case.module.main.ops
        yield f"Reduced to {len(ops):,} op{'s' * (len(ops) != 1)}, in {self.files[0]}:"
        for op in ops if len(ops) <= _MOST_LINES else ():
            yield f"  {op.name} at {op.source}" if op.source else f"  {op.name}"
        yield f"To reproduce it: {self.command}"
