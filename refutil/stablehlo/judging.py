"""Tries pieces of a failing program on the backend, each against its own truth."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from literal import compare
from refutil.errors import UnsupportedOpError
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.pieces.schedule import TooLargeError
from refutil.stablehlo.backends import Backend, CrashError, RefusedError
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.reference import Reference
from refutil.stablehlo.trials import Trial

NO_TRUTH = (TooLargeError, UnsupportedOpError)
"""A piece may have these faults though its program has not, as it returns more values."""


@dataclass(frozen=True)
class Outcome:
    """`doubtful` has the positions of the results that do not match, if the backend gave any."""

    verdict: str
    reason: str = ""
    doubtful: Sequence[int] = ()


@dataclass(frozen=True)
class Judge:
    """The failure that it looks for is a mismatch, or else a crash with the reason `crash`.

    If it `restarts`, every trial gets a new process.
    """

    backend: Backend
    model: ErrorModel
    floor: float = 0.0
    crash: str | None = None
    restarts: bool = False

    def reference(self, trial: Trial) -> Reference:
        return Reference(trial.module, trial.arguments, self.model, self.floor)

    def outcome(self, trial: Trial) -> Outcome:
        if not trial.module.result_types:
            return Outcome("match")
        if self.restarts:
            self.backend.restart()
        try:
            reference = self.reference(trial)
            actual = self.backend.run(text_of(trial.module), trial.arguments)
        except (RefusedError, *NO_TRUTH):
            return Outcome("refused")
        except CrashError as error:
            return Outcome("crashed", error.reason)
        comparison = reference.compare(actual)
        doubtful = [] if comparison.ok else _doubtful(reference, actual)
        return Outcome(comparison.verdict, comparison.reason, doubtful)

    def is_failure(self, outcome: Outcome) -> bool:
        if self.crash is None:
            return outcome.verdict == "mismatch"
        return outcome.verdict == "crashed" and _kind(outcome.reason) == _kind(self.crash)

    def fails(self, trial: Trial) -> bool:
        return self.is_failure(self.outcome(trial))


def _kind(crash: str) -> str:
    """A backend's own message may have sizes, addresses and a stack, which vary."""
    return re.sub(r"0x\w+|\d+", "", crash.partition("\n")[0])


def _doubtful(reference: Reference, actual: Sequence[Array]) -> list[int]:
    if len(actual) != len(reference.results):
        return []
    return [at for at, each in enumerate(reference.results) if not compare(each, actual[at])]
