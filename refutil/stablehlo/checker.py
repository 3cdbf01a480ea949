"""Runs a program on a backend, and judges the results by the program's own truth."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from literal import Comparison
from literal.comparison.assertions import assert_ok
from literal.comparison.pairing import Problem
from literal.files.atomic import StrPath
from refutil.numerics.error_model import ErrorModel
from refutil.stablehlo.backends import (
    DEFAULT_TIMEOUT,
    Backend,
    BackendError,
    BackendLike,
    CrashError,
    opened,
)
from refutil.stablehlo.cases import check_folder
from refutil.stablehlo.failure import Failure
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.reading import Source
from refutil.stablehlo.result import ProgramResult
from refutil.stablehlo.subject import Floor, Skip, Subject

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True

_LONGEST_REASON = 300


def check(
    program: Source,
    *args: Any,
    backend: BackendLike = "xla",
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: Floor = 0.0,
    skip: Skip = (),
    seed: int | None = None,
    timeout: float | None = None,
    each_op: bool = True,
    reduce: StrPath | None = None,
) -> ProgramResult:
    """Runs `program` on `backend` in another process, and names the op behind a mismatch.

    `backend` is "xla", "xla:PLATFORM", "iree", "MODULE:FUNCTION", or a function from a module's
    text and a list of inputs to a list of outputs. With no `args`, inputs are drawn from `seed`.
    `skip` has the indices of results to leave out, and `timeout` the seconds that one compilation
    and run may take. After a mismatch or a crash, the folder `reduce` gets the fewest ops that
    still fail. An op that is wrong by itself is a mismatch even if the results pass, unless
    `each_op` is false. The other options are `ground_truth`'s.
    """
    model = ErrorModel(precision, accumulate, intermediates)
    sources: list[StrPath] = [program] if isinstance(program, str | os.PathLike) else []
    sources = list(filter(os.path.isfile, sources))  # a string may be the program's text
    if reduce is not None:
        check_folder(reduce, sources)
    with opened(backend, timeout) as device:
        subject = Subject.of(program, args, model, floor, skip, seed)
        result, failure = _examined(subject, device, each_op)
        result = replace(result, backend=device.name, seed=subject.seed)
        if reduce is None or failure is None:
            return result
        smaller = failure.reduced()
    case = smaller.case("refutil check --reduce")
    files = case.write(reduce, sources=sources)
    return replace(result, case=case, files=tuple(files), command=_command(smaller, device, *files))


def assert_correct(program: Source, *args: Any, **options: Any) -> None:
    """Raises AssertionError, with the report, unless `check` finds a match with these options."""
    assert_ok(check(program, *args, **options))


def _examined(
    subject: Subject, backend: Backend, each_op: bool
) -> tuple[ProgramResult, Failure | None]:
    try:
        actual = backend.run(text_of(subject.trial.module), subject.trial.arguments)
    except CrashError as error:
        return _without_results(error, "crashed"), Failure.of(subject, backend, error)
    except BackendError as error:
        return _without_results(error, "refused"), None
    result = ProgramResult(**vars(subject.explain(actual)))
    failure = Failure.of(subject, backend, actual, shows=result.verdict == "mismatch")
    if result.verdict != "mismatch":
        if each_op and failure.culprit:
            reason = "the results are not proved wrong, but an op on the way to them is"
            result = _overruled(result, reason, "mismatch")
        elif result.ok and (doubt := subject.doubt()):
            return _overruled(
                result, f"{doubt}, so give it inputs or skip that result", "inconclusive"
            ), None
        else:
            return result, None
    if len(actual) != len(subject.trial.module.result_types):
        return result, failure
    fault = failure.culprit.fault if failure.culprit else None
    note = (
        f"First op at fault: {fault.primitive} at {fault.source}: {fault.reason}"
        if fault
        else "No piece of the program was found wrong: suspect its calls, its attributes or "
        "the passing of its arguments, or results that vary from run to run."
    )
    return replace(result, fault=fault, notes=(*result.notes, note)), failure


def _overruled(result: ProgramResult, reason: str, verdict: str) -> ProgramResult:
    return ProgramResult(replace(result.comparison, failures=(Problem("", reason, verdict),)))


def _without_results(error: BackendError, verdict: str) -> ProgramResult:
    reason, printed = error.reason.strip().partition("\n")[0][:_LONGEST_REASON], error.printed
    if reason != error.reason.strip():
        printed = f"{error.reason}\n{printed}"
    return ProgramResult(Comparison(0, (Problem("", reason, verdict),)), printed=printed)


def _command(subject: Subject, backend: Backend, program: Path, golden: Path) -> str:
    def word(path: Path) -> str:
        return f"./{path}" if str(path).startswith("-") else str(path)

    words = ["refutil", "check", word(program), "--backend", backend.flag, *subject.flags()]
    words += ["--input", word(golden)] * bool(subject.trial.arguments)
    words += [f"--timeout={backend.timeout:g}"] * (backend.timeout != DEFAULT_TIMEOUT)
    return shlex.join(words)
