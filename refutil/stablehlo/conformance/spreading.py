"""Hands work on the cases to an executor, and gathers what comes back."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack
from itertools import groupby
from typing import TypeAlias, TypeVar

from literal.progress import progress_bar
from refutil.processes.pool import process_executor, worker_count
from refutil.stablehlo.conformance.catalog import Sample
from refutil.worker import WorkerError

_Result = TypeVar("_Result")
_Cell: TypeAlias = list[tuple[str, Callable[[], _Result]]]

_TASKS_AHEAD = 256  # enough to keep a cluster busy, and few enough to hold their files


def results_of(
    samples: Sequence[Sample],
    tasks: Sequence[Callable[[], _Result]],
    executor: Executor | None,
    workers: int | None,
) -> Generator[_Result]:
    """In order. The cases of one op and type stay together, as many share a compiled program."""
    if executor is not None and workers is not None:
        raise ValueError("an executor has its own workers: give one or the other")
    pairs = groupby(zip(samples, tasks, strict=True), lambda pair: (pair[0].op, pair[0].type))
    cells = [[(sample.name, task) for sample, task in cell] for _, cell in pairs]
    with ExitStack() as stack:
        if executor is None and (count := min(worker_count(workers), len(cells))) > 1:
            executor = stack.enter_context(process_executor(count))
        progress = stack.enter_context(progress_bar("cases", len(tasks)))
        done = map(_run_cell, cells) if executor is None else _submitted(executor, cells, stack)
        for results in done:
            progress.update(len(results))
            yield from results


def _submitted(
    executor: Executor, cells: Sequence[_Cell[_Result]], stack: ExitStack
) -> Iterator[list[_Result]]:
    pending: deque[Future[list[_Result]]] = deque()
    stack.callback(lambda: [each.cancel() for each in pending])
    try:
        for cell in cells:
            pending.append(executor.submit(_run_cell, cell))
            if len(pending) > _TASKS_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except (WorkerError, BrokenExecutor, CancelledError) as error:
        raise ChildProcessError(f"no verdict: a worker died or lost its work ({error})") from error


def _run_cell(cell: _Cell[_Result]) -> list[_Result]:
    results = []
    for name, task in cell:
        try:
            results.append(task())
        except Exception as error:
            error.add_note(f"In the case {name}")
            raise
    return results
