"""Runs one case on a backend, and gives its verdict."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from literal import Comparison
from refutil.numerics.error_model import ErrorModel
from refutil.stablehlo.backends import Backend, BackendError, CrashError
from refutil.stablehlo.conformance.catalog import Program
from refutil.stablehlo.module import Module
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference

FAILURES = ("wrong", "crashed", "refused")
VERDICTS = (*FAILURES, "inconclusive", "right")  # from the worst

_OF_COMPARISON = {"match": "right", "mismatch": "wrong", "inconclusive": "inconclusive"}
_ERROR = re.compile(r"(?:error: |ERROR: |Check failed: )(.+)")
_LONGEST_REASON = 300
_read = lru_cache(maxsize=1)(read)  # the forms of a cell often differ only in their values


class Trial(NamedTuple):
    verdict: str
    reason: str
    comparison: Comparison | None = None


@dataclass(frozen=True)
class Outcome:
    """What became of one case.

    Attributes:
        verdict: "right", "wrong", "refused", "crashed" or "inconclusive".
        reason: why it is not right, in one line.
        is_known: whether the file of known failures has it, with this verdict.
        reduced: the paths of its reduced program and golden, if they were written.
    """

    name: str
    op: str
    type: str
    verdict: str
    reason: str = ""
    is_known: bool = False
    reduced: tuple[str, ...] = ()

    @property
    def is_new_failure(self) -> bool:
        return self.verdict in FAILURES and not self.is_known

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"reduced": list(self.reduced)}


def tried(program: Program, backend: Backend) -> Trial:
    try:
        actual = backend.run(program.text, program.arguments)
    except BackendError as error:
        return Trial("crashed" if isinstance(error, CrashError) else "refused", _reason(error))
    module = _read(program.text)
    reference = partial(Reference, module, program.arguments, floor=program.floor)
    comparison = reference().compare(actual)
    if comparison.verdict == "mismatch" and (model := with_narrow_sums(module)):
        comparison = reference(model).compare(actual)
    if comparison.verdict == "mismatch" and not program.elements:
        backend.restart()  # a kernel that wrote out of bounds would spoil the next case
    return Trial(_OF_COMPARISON[comparison.verdict], comparison.reason, comparison)


def with_narrow_sums(module: Module) -> ErrorModel | None:
    """Most backends sum 16-bit floats in float32, but StableHLO lets them keep to 16 bits."""
    name = module.result_types[0].dtype.name
    return ErrorModel(accumulate=name) if name in ("bfloat16", "float16") else None


def _reason(error: BackendError) -> str:
    """With the compiler's first error message, if it printed one."""
    reason = error.reason.strip().partition("\n")[0]
    if (found := _ERROR.search(error.printed)) and found[1] not in reason:
        reason += f": {found[1]}"
    return reason[:_LONGEST_REASON]
