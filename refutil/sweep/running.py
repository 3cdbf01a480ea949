"""Hands out the chunks, and adds up their tallies only if each one comes back."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, closing

from literal.progress import progress_bar
from refutil.processes.pool import worker_count
from refutil.sweep.job import Job, SweepError
from refutil.sweep.tally import Tally
from refutil.sweep.threads import DaemonThreads
from refutil.worker import WorkerError

_POLL_SECONDS = 0.1
_NOT_REPEATABLE = (
    "The function gave other results when it was called again from one thread. "
    "If it is not thread-safe, pass workers=1."
)
_USER_ERRORS = (SweepError, ValueError, TypeError, ImportError)


class InternalError(Exception):
    """Our own code failed on a chunk, which must not pass for an executor that lost it."""


def run(
    job: Job, executor: Executor | None, workers: int | None, heartbeat: Callable[[], None]
) -> tuple[Tally, str]:
    """The tally of all inputs, and a note for the report."""
    chunks = job.inputs.chunks()
    threads = 0 if executor is not None else min(worker_count(workers), len(chunks))
    total = Tally(job.inputs, job.spec)
    first_failure = None
    with ExitStack() as stack:
        if threads and workers != 1:
            executor = stack.enter_context(DaemonThreads(threads))
        progress = stack.enter_context(progress_bar("sweep", job.inputs.count))
        results = stack.enter_context(closing(_results(job, chunks, executor)))
        for chunk, (returned, tally) in zip(chunks, results, strict=True):
            if returned != chunk or tally.counts.total() != len(chunk):
                raise SweepError("the executor returned one chunk's result for another")
            total.merge(tally)
            progress.update(len(chunk))
            heartbeat()
            if first_failure is None and tally.failures:
                first_failure = chunk, tally
    not_repeatable = threads > 1 and first_failure and not _is_repeatable(job, *first_failure)
    return total, _NOT_REPEATABLE if not_repeatable else ""


def _results(
    job: Job, chunks: list[range], executor: Executor | None
) -> Generator[tuple[range, Tally]]:
    """In the order of `chunks`. There are at most 1,024, so all are submitted at once."""
    if executor is None:
        yield from map(job.run, chunks)
        return
    pending: deque[Future[tuple[range, Tally]]] = deque()
    try:
        pending.extend(executor.submit(_run_chunk, job, chunk) for chunk in chunks)
        for chunk in chunks:
            yield _wait_for(job, chunk, pending.popleft())
    except BrokenExecutor as error:
        pending.clear()  # the executor fails them itself, and must not find them cancelled
        raise SweepError(f"a worker died ({error})") from error
    except (*_USER_ERRORS, InternalError):
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise SweepError(f"a worker died or its work was lost ({cause})") from error
    finally:
        for future in pending:
            future.cancel()


def _wait_for(job: Job, chunk: range, future: Future[tuple[range, Tally]]) -> tuple[range, Tally]:
    while not future.done() and time.monotonic() < job.deadlines.get(chunk, math.inf):
        wait([future], _POLL_SECONDS)
    if future.done():
        try:
            return future.result()
        except WorkerError as error:
            if not error.timed_out:
                raise SweepError(f"a worker died ({error})") from None
    where = f" on bits from {chunk[0]:#x} to {chunk[-1]:#x}" if job.inputs.exhaustive else ""
    raise SweepError(
        f"a call{where} gave no result in {job.timeout:g} s: the function hangs, "
        "or it needs a longer timeout"
    )


def _run_chunk(job: Job, chunk: range) -> tuple[range, Tally]:
    try:
        return job.run(chunk)
    except (*_USER_ERRORS, MemoryError):
        raise
    except Exception as error:
        raise InternalError(f"a bug in refutil: {error!r}") from error


def _is_repeatable(job: Job, chunk: range, tally: Tally) -> bool:
    _, again = job.run(chunk)
    return (again.counts, again.above_bound) == (tally.counts, tally.above_bound)
