"""A whole search: it runs the plan, and shrinks and explains the first failure."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from literal.progress import progress_over
from refutil.numerics.diagnosis.result import CheckResult
from refutil.numerics.error_model import ErrorModel
from refutil.search import coverage, shrinking
from refutil.search.explaining import Explainer
from refutil.search.framework import Framework
from refutil.search.judging import Failure, Judge, Skip
from refutil.search.planning import USUAL_SHARE, Plan, in_turn
from refutil.search.reproduction import call_for
from refutil.search.result import SearchResult
from refutil.search.space import Space
from refutil.search.trial import Trial

MAX_ELEMENTS = 2**23


def run_search(
    fn: Callable[..., Any],
    reference: Callable[..., Any],
    space: Space,
    framework: Framework,
    options: Mapping[str, Any],
    seed: int,
    trials: int | None,
    max_elements: int,
) -> SearchResult:
    """`options` are those that `framework` was made with, which a reproduction must repeat."""
    _validate(fn, reference, options)
    _require_count("seed", seed, 0)
    _require_count("trials", 1 if trials is None else trials, 1)
    _require_count("max_elements", max_elements, 1)
    judge = Judge(fn, reference, space, framework)
    plans = [Plan(judge, types, int(seed), max_elements) for types in space.types]
    planned = itertools.islice(in_turn(plan.trials(trials is not None) for plan in plans), trials)
    failing = (x for x in progress_over(planned, "search") if isinstance(judge.run(x), Failure))
    first = next(failing, None)
    result = SearchResult(
        "mismatch" if first else "match" if coverage.is_enough(judge) else "inconclusive",
        int(seed),
        judge.count,
        len(judge.matches),
        dict(Counter(skip.reason for skip in judge.skips.values())),
        coverage.matched_sizes(judge),
    )
    if first is None:
        too_large = {axis: size for plan in plans for axis, size in plan.too_large.items()}
        return replace(result, notes=tuple(coverage.gaps(judge, too_large)))
    fails = shrinking.fails_like(judge, first)
    plainest = shrinking.plainest(first, space, fails)
    smallest = shrinking.smallest(plainest, space, fails)
    budget = max(max_elements * USUAL_SHARE, 4 * judge.cost(smallest, max_elements))
    given = {"fn": fn, "reference": reference, "makers": space.makers or None}
    return replace(
        result,
        failure=smallest,
        check=_report(judge, smallest, plainest),
        error=judge.failures[smallest].error,
        shared=Explainer(judge, seed, budget).shared(plainest, smallest),
        arguments=_arguments(judge, smallest),
        reproduction=call_for(smallest, space.axes.text, given, options),
    )


def _validate(fn: Any, reference: Any, options: Mapping[str, Any]) -> None:
    """Before any trial, where such an error would be taken for the kernel's or the reference's."""
    for name, function in ("fn", fn), ("reference", reference):
        if not callable(function):
            raise TypeError(f"{name} must be a function, not a {type(function).__name__}")
    ErrorModel(options.get("precision"), options.get("accumulate"), options.get("intermediates"))


def _require_count(name: str, count: Any, least: int) -> None:
    if not isinstance(count, int | np.integer) or count < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {count!r}")


def _report(judge: Judge, smallest: Trial, larger: Trial) -> CheckResult | None:
    """Almost any cause fits a few elements, so one is named only if it fits more of them too."""
    if (comparison := judge.failures[smallest].comparison) is None:
        return None
    if (own := _diagnosed(judge, smallest)) is None:
        note = "This did not happen again on the same input: suspect a race, or unwritten memory."
        return CheckResult(comparison, notes=(note,))
    if larger == smallest or not (own.would_match_with or own.constants):
        return own
    wider = _diagnosed(judge, larger)
    if wider is None:
        return own
    notes = (
        (f"On the larger input {larger.summary()}:", *wider.notes)
        if wider.constants
        else wider.notes
    )
    return replace(wider, comparison=own.comparison, notes=notes)


def _diagnosed(judge: Judge, trial: Trial) -> CheckResult | None:
    """It runs the kernel again. Whatever that does now, the failure stands."""
    expectation = judge.expectation(trial)
    if not isinstance(expectation, Skip):
        with np.errstate(all="ignore"), suppress(Exception):
            if (again := expectation.check(judge.fn)).verdict == "mismatch":
                return again
    return None


def _arguments(judge: Judge, trial: Trial) -> tuple[Any, ...]:
    try:
        return judge.arguments(trial)
    except RuntimeError:  # the kernel has left its device unusable
        return tuple(judge.space.arrays(trial))
