"""Hands out the chunks, and adds up their tallies only if each one comes back."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from numbers import Integral

from literal.extras import import_extra
from refutil.sweep.job import Job, SweepError
from refutil.sweep.parcel import Parcel
from refutil.sweep.tally import Tally

_UNSTEADY = (
    "The function gave other results when it was called again from one thread. "
    "If it is not thread-safe, pass workers=1."
)


def positive(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < 1:
        raise ValueError(f"{name} must be 1 or more, not {value}")
    return int(value)


def worker_count(workers: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return positive("workers", workers) or cores or 1


def run(job: Job, executor: Executor | None, workers: int | None) -> tuple[Tally, str]:
    """The tally of all inputs, and a note for the report."""
    chunks = job.inputs.chunks()
    threads = 0 if executor is not None else min(worker_count(workers), len(chunks))
    total = Tally(job.inputs, job.rule)
    first_failure = None
    with ExitStack() as stack:
        if threads > 1:
            executor = stack.enter_context(ThreadPoolExecutor(threads, "sweep"))
        progress = stack.enter_context(
            import_extra("tqdm", "sweep").tqdm(
                total=job.inputs.count, unit="", unit_scale=True, delay=1, leave=False, disable=None
            )
        )
        answers = stack.enter_context(closing(_answers(job, chunks, executor)))
        for chunk, (answered, tally) in zip(chunks, answers, strict=True):
            if answered != chunk or tally.counts.total() != len(chunk):
                raise SweepError("the executor returned one chunk's result for another")
            total.merge(tally)
            progress.update(len(chunk))
            if first_failure is None and tally.failures:
                first_failure = chunk, tally
    unsteady = threads > 1 and first_failure and not _repeats(job, *first_failure)
    return total, _UNSTEADY if unsteady else ""


def _answers(
    job: Job, chunks: list[range], executor: Executor | None
) -> Generator[tuple[range, Tally]]:
    """In the order of `chunks`. There are at most 1,024, so all are submitted at once."""
    if executor is None:
        yield from map(job.run, chunks)
        return
    parcel = Parcel(job)
    pending: deque[Future[tuple[range, Tally]]] = deque()
    try:
        pending.extend(executor.submit(_run_chunk, parcel, chunk) for chunk in chunks)
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        pending.clear()  # the executor fails them itself, and must not find them cancelled
        raise SweepError(f"a worker died ({error})") from error
    except (SweepError, ValueError, TypeError, ImportError):
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise SweepError(f"a worker died or its work was lost ({cause})") from error
    finally:
        for future in pending:
            future.cancel()


def _run_chunk(parcel: Parcel, chunk: range) -> tuple[range, Tally]:
    return parcel.job.run(chunk)


def _repeats(job: Job, chunk: range, tally: Tally) -> bool:
    _, again = job.run(chunk)
    return (again.counts, again.above_bound) == (tally.counts, tally.above_bound)
