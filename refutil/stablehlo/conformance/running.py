"""Runs the cases on a backend, or writes them to files."""

from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from literal.files import manifests
from literal.files.atomic import Contents, StrPath
from refutil.stablehlo.backends import Backend, BackendLike, opened
from refutil.stablehlo.cases import STEM, Case, check_folder
from refutil.stablehlo.conformance.catalog import Program, all_samples, select
from refutil.stablehlo.conformance.known_failures import KnownFailures
from refutil.stablehlo.conformance.result import ConformanceResult
from refutil.stablehlo.conformance.shrinking import shrunk
from refutil.stablehlo.conformance.spreading import results_of
from refutil.stablehlo.conformance.trying import FAILURES, Outcome, tried, with_narrow_sums
from refutil.stablehlo.mlir import parsed
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference

Names: TypeAlias = str | Iterable[str]
Files: TypeAlias = dict[str, Contents]


def run(
    backend: BackendLike,
    *,
    full: bool = False,
    ops: Names = (),
    types: Names = (),
    cases: Names = (),
    seed: int = 0,
    known: StrPath | None = None,
    update_known: bool = False,
    reduce: StrPath | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float | None = None,
) -> ConformanceResult:
    """Tries a backend on every op in every type. docs/conformance.md explains the options.

    Args:
        full: try every form of each op in every type, where a quick run tries most in one type.
        ops, types, cases: names or patterns, such as "float8*", that narrow the run.
        known: a file of failures that do not fail the run.
        update_known: make that file list the failures of this run, unless no case is right.
        reduce: a folder for a reduced program and golden of each new failure.
        executor: where the cases run. By default there is a process for each core, or `workers`.
        timeout: the seconds in which the backend must compile and run one case.
    """
    samples = select(full=full, ops=ops, types=types, names=cases)
    _check_options(seed, reduce)
    if update_known and known is None:
        raise ValueError("there is no file of known failures to update: name one")
    listed = KnownFailures() if known is None else KnownFailures.read(known, update_known)
    outcomes = []
    with opened(backend, timeout) as started:
        task = partial(_try_case, backend=started, seed=seed, is_reducing=reduce is not None)
        tasks = [partial(task, each.name, listed.verdicts_of(each.name)) for each in samples]
        with closing(results_of(samples, tasks, executor, workers)) as results:
            for outcome, files in results:
                paths = _written(reduce, outcome.name, files) if reduce is not None else []
                outcomes.append(replace(outcome, reduced=tuple(map(str, paths))))
    if known is not None and update_known and any(each.verdict == "right" for each in outcomes):
        listed = listed.updated(outcomes)
        listed.write(known)
        outcomes = [replace(each, is_known=each.verdict in FAILURES) for each in outcomes]
    return ConformanceResult(started.name, int(seed), outcomes, listed.outdated(outcomes))


def write(
    folder: StrPath,
    *,
    full: bool = False,
    ops: Names = (),
    types: Names = (),
    cases: Names = (),
    seed: int = 0,
    executor: Executor | None = None,
    workers: int | None = None,
) -> list[Path]:
    """Writes a folder with a program and a golden for each case, and returns those folders."""
    samples = select(full=full, ops=ops, types=types, names=cases)
    _check_options(seed, folder)
    tasks = [partial(_case_files, each.name, seed) for each in samples]
    with closing(results_of(samples, tasks, executor, workers)) as results:
        pairs = zip(samples, results, strict=True)
        return [_written(folder, sample.name, files)[0].parent for sample, files in pairs]


def case_names(
    *, full: bool = False, ops: Names = (), types: Names = (), cases: Names = ()
) -> list[str]:
    """Of the cases that `run` and `write` take with these options."""
    return [each.name for each in select(full=full, ops=ops, types=types, names=cases)]


def _check_options(seed: int, folder: StrPath | None) -> None:
    """Before a long run, not after it."""
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    if folder is not None:
        check_folder(folder, ())


def _try_case(
    name: str, known: set[str], backend: Backend, seed: int, is_reducing: bool
) -> tuple[Outcome, Files]:
    sample = all_samples()[name]
    trial = tried(sample.program(seed), backend)
    verdict = trial.verdict
    outcome = Outcome(name, sample.op, sample.type, verdict, trial.reason, verdict in known)
    if not (is_reducing and outcome.is_new_failure):
        return outcome, {}
    smaller = shrunk(sample, seed, trial, backend)
    return outcome, _files(smaller, case=name, seed=seed, backend=backend.name, verdict=verdict)


def _case_files(name: str, seed: int) -> Files:
    return _files(all_samples()[name].program(seed), case=name, seed=seed)


def _files(program: Program, **provenance: object) -> Files:
    module = read(str(parsed(program.text)))  # MLIR's short form is easier on the eye
    expected = Reference(module, program.arguments, with_narrow_sums(module), program.floor).results
    return Case(module, program.arguments, expected, provenance).files()


def _written(folder: StrPath, name: str, files: Files) -> list[Path]:
    if files:
        manifests.write_recorded(Path(folder, name), STEM, files, {})
    return [Path(folder, name, each) for each in files]
