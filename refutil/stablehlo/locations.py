"""The source line of an op."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax.extend.mlir import ir

from refutil.stablehlo.mlir import UNNAMED

_LIBRARIES = tuple(f"{Path(each).parent}/" for each in (jax.__file__, Path(__file__).parent))


def source_of(location: Any, file: str) -> str | None:
    """The innermost of the user's lines, if the program records them, or else a line of `file`."""
    for name, line in _lines(location):
        if name == UNNAMED:
            return f"{file}:{line}" if file else f"line {line}"
        if not name.startswith(_LIBRARIES):
            return f"{name}:{line}"
    return None


def _lines(location: Any) -> Iterator[tuple[str, int]]:
    waiting = [location]
    while waiting:
        each = waiting.pop()
        if isinstance(each, ir.FileLineColLoc):
            yield each.filename, each.start_line
        elif isinstance(each, ir.NameLoc):
            waiting.append(each.child_loc)
        elif isinstance(each, ir.CallSiteLoc):
            waiting += [each.caller, each.callee]
        elif isinstance(each, ir.FusedLoc):
            waiting += reversed(each.locations)
