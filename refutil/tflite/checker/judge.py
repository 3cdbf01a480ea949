"""Gives the ops their verdicts."""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import Comparison, ErrorSpec, compare, dtypes
from literal.progress import progress_over
from refutil.errors import NotApplicableError
from refutil.tflite.checker.approximations import drift
from refutil.tflite.checker.causes import find_causes
from refutil.tflite.checker.distorted_dumps import DumpReview
from refutil.tflite.checker.dump_faults import if_proved, unless_wider, why_blank, with_dump_faults
from refutil.tflite.checker.evidence import doubts
from refutil.tflite.checker.float16 import (
    has_floats,
    reaches_limit,
    why_unjudgeable,
    with_infinities,
    with_overflow,
)
from refutil.tflite.checker.folding import folded
from refutil.tflite.checker.mixes import Attempt, Mixes
from refutil.tflite.checker.segments import Mix, Segment, cut
from refutil.tflite.checker.standard import HALF, HALF_THROUGHOUT, SINGLE, Arithmetic, Standard
from refutil.tflite.checker.tolerance import Tolerance, find_tolerance, is_far
from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.checker.unrounded import fits_rounding_once
from refutil.tflite.checker.verdicts import OpResult, Verdict, combined
from refutil.tflite.checker.wording import listed
from refutil.tflite.dumps.dump import Gap
from refutil.tflite.invocation import Invocation
from refutil.tflite.preparation import Values
from refutil.tflite.profiles import DEFAULT_PROFILE


@np.errstate(invalid="ignore")  # a garbled dump can hold signalling NaNs
def judge_all(
    graph: Unrolled, values: Values, standard: Standard, proved: Set[int] = frozenset()
) -> list[OpResult]:
    """A result for each op of the model. Those that another input has `proved` may be unchecked."""
    dumps = {index: dump for index, dump in values.items() if index not in graph.constants}
    segments, reasons = cut(graph, dumps)
    blank = why_blank(dumps)
    by_tensor: dict[int, OpResult] = {}
    review = DumpReview(standard, partial(judge, standard=standard))
    for segment in progress_over(
        [each for each in segments if not proved >= set(graph.positions(each.positions))],
        "checking",
    ):
        if gap := graph.gaps.get(segment.tensors[-1]):
            results = _despite_gap(segment, gap, review)
        else:
            results = [
                if_proved(unless_wider(each, segment), segment.actual, blank)
                for each in review.judge(segment)
            ]
        for tensor, result in zip(segment.tensors, results, strict=True):
            by_tensor[tensor] = (
                combined(by_tensor[tensor], result) if tensor in by_tensor else result
            )
    by_tensor = review.with_suspicions(by_tensor)
    return with_dump_faults(graph, folded(graph, by_tensor, reasons), values)


def judge(segment: Segment, standard: Standard) -> list[OpResult]:
    """A result for each of the segment's tensors."""
    if (shape := segment.graph.misshapen.get(segment.tensors[-1])) is not None:
        failures = compare(np.zeros(shape, segment.actual.dtype), segment.actual).failures
        reason = f"its operands give it the shape {list(shape)}, whatever the model declares"
        return segment.results("mismatch", reason=reason, comparison=Comparison(0, failures))
    try:
        return _at_precision(segment, standard)
    except NotApplicableError as error:
        return segment.results("unchecked", reason=f"cannot compute {error}")


def _despite_gap(segment: Segment, gap: Gap, review: DumpReview) -> list[OpResult]:
    """A dump that is too long is no fault of its op, unless a mistake accounts for it."""
    if gap.leading is not None:
        dumps = {**segment.dumps, segment.tensors[-1]: gap.leading}
        if (results := review.judge(replace(segment, dumps=dumps)))[-1].causes:
            return results
    return segment.results("mismatch" if gap.is_wrong else "unchecked", reason=gap.reason)


def _at_precision(segment: Segment, standard: Standard) -> list[OpResult]:
    """A device may compute any op more precisely than it has to, so the finest comes first."""
    single = _Judge(segment, Mixes(segment), standard.profile, SINGLE)
    results = single.unless_wrong
    if results and results[-1].passed:
        return results
    calls = single.mixes.calls(single.usual[0].mix)
    if not has_floats(calls):
        return results or single.mismatch()
    # The model itself may ask for float16.
    if standard.is_half or all(
        call.kernel.has_maths(call.plan) and call.output.dtype == np.float16 for call in calls
    ):
        return _in_float16(single, calls)
    return results or _wrong_in_float32(single, calls)


def _in_float16(single: "_Judge", calls: Sequence[Invocation]) -> list[OpResult]:
    segment, finer, coarser = single.segment, *single.in_float16()
    if results := _passed_or_blamed(finer, coarser):
        return results
    if reason := why_unjudgeable(segment):
        return segment.results("unchecked", reason=reason)
    if results := single.unless_wrong or finer.unless_wrong or coarser.unless_wrong:
        return results
    return with_infinities(with_overflow(coarser.mismatch(), segment, calls), segment, calls)


def _wrong_in_float32(single: "_Judge", calls: Sequence[Invocation]) -> list[OpResult]:
    """The mismatch, with what float16 may have to do with it."""
    segment = single.segment
    if reason := why_unjudgeable(segment):
        return segment.results("unchecked", reason=reason)
    half, results = _passed_or_blamed(*single.in_float16()), single.mismatch()
    if half is None:
        return with_overflow(results, segment, calls) if reaches_limit(segment.actual) else results
    if half[-1].passed and not any(each.doubt for each in half):
        return [replace(each, in_float16="passes") for each in results]
    return results


def _passed_or_blamed(finer: "_Judge", coarser: "_Judge") -> list[OpResult] | None:
    """A pass, or a mismatch whose cause the error of long sums in float16 would have hidden."""
    if (results := finer.unless_wrong) and results[-1].passed:
        return results
    if (results := coarser.unless_wrong) and results[-1].passed:
        blamed = finer.mismatch(any_fit=True)
        return blamed if blamed[-1].causes else results
    return None


class _Judge:
    def __init__(
        self, segment: Segment, mixes: Mixes, profile: str | None, arithmetic: Arithmetic
    ) -> None:
        self.segment, self.mixes = segment, mixes
        self.profile, self.arithmetic = profile, arithmetic
        self._tolerances: dict[tuple[Mix, bool], Tolerance | None] = {}
        self.alone = len(segment.positions) == 1
        if profile is None:
            self.usual = self.mixes.of_profiles()
        else:
            mix = self.mixes.by_profile[profile]
            self.usual = self.mixes.attempts([mix])
            if not self.usual:
                segment.run(mix)  # raises the reason

    def in_float16(self) -> tuple["_Judge", "_Judge"]:
        """The judges for sums in float32, and for sums in float16."""
        judge = partial(_Judge, self.segment, self.mixes, self.profile)
        return judge(HALF), judge(HALF_THROUGHOUT)

    @cached_property
    def _tried(self) -> list[Attempt]:
        if self.alone:
            return self.mixes.of_all_kinds()
        tried = self.mixes.of_profiles()
        if self.profile or any(attempt.fits for attempt in tried) or self._near(tried):
            return tried
        return self.mixes.of_all_kinds()

    @property
    def _fits(self) -> list[Attempt]:
        return [attempt for attempt in self._tried if attempt.fits]

    @property
    def _nearest(self) -> Attempt:
        return min(self.usual if self.profile else self._tried, key=lambda each: each.remoteness)

    @cached_property
    def unless_wrong(self) -> list[OpResult] | None:
        tried, fits, nearest = self._tried, self._fits, self._nearest
        if fits and (not self.profile or self.usual[0] in fits):
            return self._weighed(self._passed(fits, self._near(tried)), fits[0], tried)
        may_skip_roundings = self.segment.fused and not (self.alone or self.profile)
        if may_skip_roundings and fits_rounding_once(
            self.mixes.calls(nearest.mix), self.segment.actual
        ):
            return self.segment.results("close", reason="rounded once, as a fused kernel may")
        results = self._within_tolerance(nearest, tried)
        return results and self._weighed(results, nearest, tried)

    def _near(self, tried: Sequence[Attempt]) -> list[Attempt]:
        """Of several ways to compute a float, those that differ from the dump by rounding alone."""
        actual = self.segment.actual
        if len(tried) < 2 or not dtypes.is_inexact(actual.dtype):
            return []
        tolerances = (
            (attempt, self._tolerance(attempt.mix, approximate=False))
            for attempt in tried
            if not is_far(self.mixes.result(attempt.mix), actual, self.arithmetic)
        )
        return [
            each for each, found in tolerances if found and found.proves and found.judge(actual)
        ]

    def _weighed(
        self, results: list[OpResult], fit: Attempt, tried: Sequence[Attempt]
    ) -> list[OpResult]:
        """Marks the ops in which a gross fault would have passed just as well."""
        if not results[-1].passed:
            return results
        calls = self.mixes.calls(fit.mix)
        digests = {attempt.digest for attempt in (self.usual if self.profile else tried)}

        def passes(dump: NDArray[Any]) -> bool:
            if hash(dump.tobytes()) in digests:
                return True
            tolerances = (self._tolerance(fit.mix, approximate) for approximate in self._looseness)
            return not is_far(calls[-1].result, dump, self.arithmetic) and any(
                tolerance and tolerance.proves and tolerance.admits(dump)
                for tolerance in tolerances
            )

        found = doubts(self.segment, calls, passes)
        return [each.doubting(doubt) for each, doubt in zip(results, found, strict=True)]

    @property
    def _looseness(self) -> tuple[bool, ...]:
        """Whether approximations must follow a rule, and then whether they need not."""
        return (False,) if self.profile else (False, True)

    def _tolerance(self, mix: Mix, approximate: bool) -> Tolerance | None:
        if (mix, approximate) not in self._tolerances:
            calls, actual = self.mixes.calls(mix), self.segment.actual
            found = find_tolerance(calls, actual, self.arithmetic, approximate=approximate)
            self._tolerances[mix, approximate] = found
        return self._tolerances[mix, approximate]

    def _within_tolerance(
        self, nearest: Attempt, tried: Sequence[Attempt]
    ) -> list[OpResult] | None:
        """Floats come first, so that an approximation that follows a rule is held to it."""
        actual = self.segment.actual
        if (near_enough := self._near(tried)) and (not self.profile or nearest in near_enough):
            return self._close(near_enough)
        for approximate in self._looseness:
            near: dict[Attempt, tuple[Tolerance, Comparison]] = {}
            for attempt in [nearest] if self.alone else dict.fromkeys([*self.usual, nearest]):
                tolerance = self._tolerance(attempt.mix, approximate)
                if tolerance and (comparison := tolerance.judge(actual)).verdict != "mismatch":
                    near[attempt] = tolerance, comparison
            proved = [
                each for each, (tolerance, verdict) in near.items() if tolerance.proves and verdict
            ]
            if proved and approximate:
                return self.segment.results("close", reason=self._distance(near[proved[0]][0]))
            if proved:
                return self._close(proved)
            for tolerance, comparison in near.values():
                reason, right = self._doubt(tolerance, comparison), tolerance.expected.value
                differs = not tolerance.proves or is_far(right, actual, self.arithmetic)
                return self.segment.results("unchecked", reason=reason, differs=differs)
        return None

    def _passed(self, fits: Sequence[Attempt], near: Sequence[Attempt] = ()) -> list[OpResult]:
        verdict: Verdict = "exact" if DEFAULT_PROFILE in self.mixes.profiles(fits) else "explained"
        profiles = self.mixes.profiles([*fits, *near])
        return self._with_rules(self.segment.results(verdict, profiles=profiles), [*fits, *near])

    def _close(self, fits: Sequence[Attempt]) -> list[OpResult]:
        """Only floats are close: any quantized ops before them were held to their rules."""
        return [
            replace(result, verdict="close", reason=f"within {self.arithmetic.description}")
            if dtypes.is_inexact(self.segment.graph.tensors[tensor].dtype)
            else result
            for tensor, result in zip(self.segment.tensors, self._passed(fits), strict=True)
        ]

    def mismatch(self, *, any_fit: bool = False) -> list[OpResult]:
        tried, fits, nearest = self._tried, self._fits, self._nearest
        comparison, spec = compare(self.mixes.result(nearest.mix), self.segment.actual), None
        reason = self._expectation(nearest)
        tolerance = self._tolerance(nearest.mix, approximate=False)
        if tolerance and tolerance.proves:
            comparison = tolerance.judge(self.segment.actual)
            spec = ErrorSpec(2 * float(tolerance.expected.tolerance.max(initial=0)))
        elif self.alone and not self.profile:
            loose = self._tolerance(nearest.mix, approximate=True)
            reason += f"; the dump is {self._distance(loose)}" if loose else ""
        mixes = [attempt.mix for attempt in (tried if self.alone else self.usual)]
        causes = () if fits else find_causes(self.segment, mixes, spec, any_fit=any_fit)
        results = self.segment.results(
            "mismatch", reason=reason, comparison=comparison, causes=causes
        )
        return self._with_rules(results, fits)

    def _with_rules(self, results: list[OpResult], fits: Sequence[Attempt]) -> list[OpResult]:
        for place, rules in enumerate(self.mixes.rules):
            if rules is not None:
                followed = {attempt.mix[place] for attempt in fits}
                found = {
                    each.name: rules.profiles(each) for each in rules.known if each in followed
                }
                results[place] = replace(results[place], runtimes=found)
        return results

    def _expectation(self, nearest: Attempt) -> str:
        if not any(nearest.mix):
            return f"expected is what {self.profile or 'every runtime'} should give"
        users = self.profile or ", ".join(self.mixes.profiles([nearest]))
        if self.alone:
            rule = f"{nearest.mix[0]} ({users})" if users else f"{nearest.mix[0]}"
        else:
            rule = f"the rules of {users}" if users else "a mix of rules"
        return f"expected follows {rule}{'' if self.profile else ', the nearest fit'}"

    def _distance(self, tolerance: Tolerance) -> str:
        actual, expected, call = self.segment.actual, tolerance.expected, tolerance.approximation
        if call and tolerance.admits(actual) and (problem := drift(call, actual)):
            return problem.reason
        errors = np.abs(actual - expected.value)
        worst = np.argmax(errors - expected.tolerance)
        return (
            f"{errors.flat[worst]:.3f} steps from the real function, "
            f"where the runtimes' kernels come within {expected.tolerance.flat[worst]:.3f}"
        )

    def _doubt(self, tolerance: Tolerance, comparison: Comparison) -> str:
        if tolerance.proves:
            return comparison.reason
        if self.alone:
            return "no rule fits, but a rounding before the op's integer step might explain that"
        inner = self.segment.graph.dumpable(self.segment.tensors[:-1])
        remedy = f": dump {listed('tensor', inner)}" * (bool(inner) and not self.segment.fused)
        return f"no rule fits, but an inexact op among these might explain that{remedy}"
