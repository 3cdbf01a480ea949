"""Runs trials, and decides which of them count for or against the kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from literal import Comparison
from refutil.errors import UnsupportedOpError
from refutil.numerics.program import Region
from refutil.search import excuses
from refutil.search.framework import Expectation, Framework
from refutil.search.space import Space
from refutil.search.trial import Trial
from refutil.search.values import MILD

_OP_COST = 2**12  # elements, which take about as long as one more operation does


@dataclass(frozen=True)
class Failure:
    """The kernel's result was wrong, or it raised."""

    comparison: Comparison | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class Skip:
    """Why a trial proved nothing either way."""

    reason: str
    detail: str = ""


class Judge:
    """Keeps what became of each trial: it is in `matches`, `failures` or `skips`."""

    def __init__(
        self,
        fn: Callable[..., Any],
        reference: Callable[..., Any],
        space: Space,
        framework: Framework,
    ) -> None:
        self.fn, self.space, self.framework = fn, space, framework
        self._is_own_reference = reference == fn
        self.matches: list[Trial] = []
        self.failures: dict[Trial, Failure] = {}
        self.skips: dict[Trial, Skip] = {}
        self.expectation = lru_cache(maxsize=1)(self._expectation)
        self._last_matched: Expectation | None = None
        self._least_work = math.inf

    @property
    def count(self) -> int:
        return len(self.matches) + len(self.failures) + len(self.skips)

    def run(self, trial: Trial) -> Failure | Skip | None:
        """None for a match."""
        if not (trial in self.matches or trial in self.failures or trial in self.skips):
            with np.errstate(all="ignore"):  # extreme values are the point
                outcome = self._outcome(trial)
            if outcome is None:
                self.matches.append(trial)
            elif isinstance(outcome, Failure):
                self.failures[trial] = outcome
            else:
                self.skips[trial] = outcome
        return self.failures.get(trial) or self.skips.get(trial)

    def cost(self, trial: Trial, limit: float) -> float:
        """How many more elements its reference computes than that of the smallest trial.

        If its arguments alone cost more than `limit`, they are not even drawn.
        """
        if (size := self.space.extra_elements(trial)) > limit:
            return size
        expectation = self.expectation(trial)
        if isinstance(expectation, Skip):
            return size
        work = _work(expectation.program.body)
        self._least_work = min(self._least_work, work - size)
        return max(size, work - self._least_work)

    def arguments(self, trial: Trial) -> tuple[Any, ...]:
        return tuple(map(self.framework.argument, self.space.arrays(trial), trial.layouts))

    def _expectation(self, trial: Trial) -> Expectation | Skip:
        if not self.space.axes.allow(trial.sizes):
            return Skip("an axis is empty")
        arrays = self.space.arrays(trial)  # an error in a maker is the caller's to see
        try:
            return self.framework.expect(list(map(self.framework.argument, arrays, trial.layouts)))
        except Exception as error:
            return _reference_error(error)

    def _outcome(self, trial: Trial) -> Failure | Skip | None:
        expectation = self.expectation(trial)
        if isinstance(expectation, Skip):
            return expectation
        try:
            expectation.truth  # noqa: B018 (so that its errors are not taken for the kernel's)
        except Exception as error:
            return _reference_error(error)
        found = _compared(expectation, self.fn)
        if isinstance(found, Exception):
            return self._excused_error(expectation) or Failure(error=found)
        if found.verdict == "mismatch":
            return self._excused_mismatch(trial, expectation, found) or Failure(found)
        if not found.ok:
            return Skip("the check is inconclusive", found.reason)
        if not found.element_count:
            return Skip("the result is empty")
        self._last_matched = expectation
        return None

    def _excused_error(self, expectation: Expectation) -> Skip | None:
        """Tracing misses what a reference raises for some values, such as an index out of range."""
        if self._is_own_reference and not self.framework.refuses_values:
            return None  # the backend is under test, and it is what raised
        own = _compared(expectation, self.framework.run_reference)
        if not isinstance(own, Exception):
            return None
        # After a kernel's illegal access, a GPU refuses everything, and that is no excuse.
        control = self._last_matched and _compared(self._last_matched, self.framework.run_reference)
        return None if isinstance(control, Exception) else _reference_error(own)

    def _excused_mismatch(
        self, trial: Trial, expectation: Expectation, found: Comparison
    ) -> Skip | None:
        # With mild values an infinity is meant, as a mask's is. With others it is an overflow.
        is_mild, truth = set(trial.values) <= set(MILD), expectation.truth
        if excuses.errs_only_where_undefined(found, is_mild):
            return Skip("the reference is NaN or infinite where the kernel differs", found.reason)
        lost = excuses.lost_to_overflow(truth)
        # Only mild values try every size, so there one bad element must not excuse the others.
        if (
            excuses.errs_only_where_undefined(found, is_mild, lost)
            if is_mild
            else any(each.any() for each in lost) or excuses.overflows_in_a_cast(truth)
        ):
            return Skip("the reference overflows or underflows")
        if not is_mild and excuses.errs_only_after_doubt(found):
            return Skip("the check is inconclusive", found.reason)
        if self._is_own_reference:  # then the framework is what is under test
            return None
        own = _compared(expectation, self.framework.run_reference)
        if isinstance(own, Comparison) and excuses.errs_no_more(found, own, is_mild):
            return Skip("the reference itself fails the check when it is run", own.reason)
        return None


def summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


def _compared(expectation: Expectation, fn: Callable[..., Any]) -> Comparison | Exception:
    try:
        return expectation.compare(fn)
    except Exception as error:
        return error


def _reference_error(error: Exception) -> Skip:
    if isinstance(error, UnsupportedOpError):
        raise error
    return Skip("the reference raises an error", summary(error))


def _work(region: Region) -> int:
    return sum(math.prod(each.shape) for each in region.parameters) + sum(
        _OP_COST
        + sum(math.prod(each.shape) for each in node.results)
        + node.attributes.get("length", 1) * sum(map(_work, node.regions))
        for node in region.nodes
    )
