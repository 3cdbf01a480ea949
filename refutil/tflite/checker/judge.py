"""Gives the ops of a stretch their verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import Comparison, ErrorSpec, compare, dtypes
from refutil.tflite.checker.causes import find_causes
from refutil.tflite.checker.choices import Attempt, Choices
from refutil.tflite.checker.evidence import doubts
from refutil.tflite.checker.slack import Slack, find_slack
from refutil.tflite.checker.stretches import Choice, Stretch
from refutil.tflite.checker.unrounded import fits_rounding_once
from refutil.tflite.checker.verdicts import OpResult, Verdict
from refutil.tflite.checker.wording import listed
from refutil.tflite.profiles import DEFAULT_PROFILE, KEEPS_INFINITIES


def judge(stretch: Stretch, profile: str | None) -> list[OpResult]:
    clamped, actual = _judged(stretch, profile), stretch.actual
    overflows = actual.dtype == np.float32 and not (np.abs(actual) < np.finfo(np.float32).max).all()
    if not overflows or profile not in (None, KEEPS_INFINITIES):
        return clamped
    kept = _judged(replace(stretch, profile=KEEPS_INFINITIES), KEEPS_INFINITIES)
    if clamped[-1].passed == kept[-1].passed:
        return kept if profile and not kept[-1].passed else clamped
    if kept[-1].passed:
        reason = f"infinities are not clamped, as under {KEEPS_INFINITIES}"
        verdict: Verdict = "close" if kept[-1].verdict == "close" else "explained"
        return [
            replace(each, verdict=verdict, profiles=(KEEPS_INFINITIES,), reason=reason)
            for each in kept
        ]
    if profile:
        return kept
    return [
        replace(each, profiles=tuple(name for name in each.profiles if name != KEEPS_INFINITIES))
        for each in clamped
    ]


def _judged(stretch: Stretch, profile: str | None) -> list[OpResult]:
    try:
        return _Judge(stretch, profile).results()
    except ValueError as error:
        return _alike(stretch, "unchecked", reason=f"cannot compute {error}")


def _alike(stretch: Stretch, verdict: Verdict, **fields: Any) -> list[OpResult]:
    if len(stretch.positions) > 1:
        fields["together"] = stretch.positions
    return [
        OpResult(at, stretch.graph.ops[at].name, stretch.tensor, verdict, **fields)
        for at in stretch.positions
    ]


class _Judge:
    def __init__(self, stretch: Stretch, profile: str | None) -> None:
        self.stretch, self.profile = stretch, profile
        self._slacks: dict[tuple[Choice, bool], Slack | None] = {}
        self.choices = Choices(stretch)
        self.alone = len(stretch.positions) == 1
        if profile is None:
            self.usual = self.choices.of_profiles()
        else:
            choice = self.choices.by_profile[profile]
            self.usual = self.choices.attempts([choice])
            if not self.usual:
                stretch.run(choice)  # raises the reason

    def results(self) -> list[OpResult]:
        tried = self.choices.of_all_kinds() if self.alone else self.choices.of_profiles()
        if not self.profile and not any(attempt.fits for attempt in tried):
            tried = self.choices.of_all_kinds()
        fits = [attempt for attempt in tried if attempt.fits]
        if fits and (not self.profile or self.usual[0] in fits):
            return self._weighed(self._passed(fits), fits[0], tried)
        nearest = min(self.usual if self.profile else tried, key=lambda each: each.remoteness)
        may_skip_roundings = self.stretch.fused and not (self.alone or self.profile)
        if may_skip_roundings and fits_rounding_once(
            self.choices.calls(nearest.choice), self.stretch.actual
        ):
            return _alike(self.stretch, "close", reason="rounded once, as a fused kernel may")
        if results := self._within_slack(nearest):
            return self._weighed(results, nearest, tried)
        return self._mismatch(nearest, tried, fits)

    def _weighed(
        self, results: list[OpResult], fit: Attempt, tried: Sequence[Attempt]
    ) -> list[OpResult]:
        """Marks the ops in which a gross fault would have passed just as well."""
        if not results[-1].passed:
            return results
        calls = self.choices.calls(fit.choice)
        digests = {attempt.digest for attempt in (self.usual if self.profile else tried)}

        def passes(dump: NDArray[Any]) -> bool:
            slacks = (self._slack(fit.choice, approximate) for approximate in self._looseness)
            return hash(dump.tobytes()) in digests or any(
                slack and slack.proves and slack.admits(dump) for slack in slacks
            )

        found = doubts(self.stretch, calls, passes)
        return [replace(each, doubt=doubt) for each, doubt in zip(results, found, strict=True)]

    @property
    def _looseness(self) -> tuple[bool, ...]:
        """Whether approximations must follow a rule, and then whether they need not."""
        return (False,) if self.profile else (False, True)

    def _slack(self, choice: Choice, approximate: bool) -> Slack | None:
        if (choice, approximate) not in self._slacks:
            calls = self.choices.calls(choice)
            found = find_slack(self.stretch, choice, calls, approximate=approximate)
            self._slacks[choice, approximate] = found
        return self._slacks[choice, approximate]

    def _within_slack(self, nearest: Attempt) -> list[OpResult] | None:
        """Floats come first, so that an approximation that follows a rule is held to it."""
        actual = self.stretch.actual
        for approximate in self._looseness:
            near: dict[Attempt, tuple[Slack, Comparison]] = {}
            for attempt in [nearest] if self.alone else dict.fromkeys([*self.usual, nearest]):
                slack = self._slack(attempt.choice, approximate)
                if slack and (comparison := slack.judge(actual)).verdict != "mismatch":
                    near[attempt] = slack, comparison
            proved = [each for each, (slack, verdict) in near.items() if slack.proves and verdict]
            if proved and approximate:
                return _alike(self.stretch, "close", reason=self._distance(near[proved[0]][0]))
            if proved:
                return self._close(proved)
            for slack, comparison in near.values():
                return _alike(self.stretch, "unchecked", reason=self._doubt(slack, comparison))
        return None

    def _passed(self, fits: Sequence[Attempt]) -> list[OpResult]:
        profiles = self.choices.profiles(fits)
        verdict: Verdict = "exact" if DEFAULT_PROFILE in profiles else "explained"
        return self._with_rules(_alike(self.stretch, verdict, profiles=profiles), fits)

    def _close(self, fits: Sequence[Attempt]) -> list[OpResult]:
        """Only floats are close: any quantized ops before them were held to their rules."""
        graph = self.stretch.graph
        return [
            replace(result, verdict="close", reason="within float32's rounding error")
            if dtypes.is_float(graph.tensors[graph.ops[result.index].outputs[0]].dtype)
            else result
            for result in self._passed(fits)
        ]

    def _mismatch(
        self, nearest: Attempt, tried: Sequence[Attempt], fits: Sequence[Attempt]
    ) -> list[OpResult]:
        comparison, spec = compare(self.choices.result(nearest.choice), self.stretch.actual), None
        reason = self._expectation(nearest)
        slack = self._slack(nearest.choice, approximate=False)
        if slack and slack.proves:
            comparison = slack.judge(self.stretch.actual)
            spec = ErrorSpec(2 * float(slack.tolerance.max(initial=0)))
        elif self.alone and not self.profile:
            loose = self._slack(nearest.choice, approximate=True)
            reason += f"; the dump is {self._distance(loose)}" if loose else ""
        choices = [attempt.choice for attempt in (tried if self.alone else self.usual)]
        causes = () if fits else find_causes(self.stretch, choices, spec)
        results = _alike(
            self.stretch, "mismatch", reason=reason, comparison=comparison, causes=causes
        )
        return self._with_rules(results, fits)

    def _with_rules(self, results: list[OpResult], fits: Sequence[Attempt]) -> list[OpResult]:
        for place, rules in enumerate(self.choices.rules):
            if rules is not None:
                followed = {attempt.choice[place] for attempt in fits}
                found = {
                    each.name: rules.profiles(each) for each in rules.known if each in followed
                }
                results[place] = replace(results[place], runtimes=found)
        return results

    def _expectation(self, nearest: Attempt) -> str:
        if not any(nearest.choice):
            return f"expected is what {self.profile or 'every runtime'} should give"
        users = self.profile or ", ".join(self.choices.profiles([nearest]))
        if self.alone:
            rule = f"{nearest.choice[0]} ({users})" if users else f"{nearest.choice[0]}"
        else:
            rule = f"the rules of {users}" if users else "a mix of rules"
        return f"expected follows {rule}{'' if self.profile else ', the nearest fit'}"

    def _distance(self, slack: Slack) -> str:
        if slack.admits(self.stretch.actual) and (drift := slack.drift(self.stretch.actual)):
            return drift.reason
        errors = np.abs(self.stretch.actual - slack.centre)
        worst = np.argmax(errors - slack.tolerance)
        return (
            f"{errors.flat[worst]:.3f} steps from the real function, "
            f"where the runtimes' kernels come within {slack.tolerance.flat[worst]:.3f}"
        )

    def _doubt(self, slack: Slack, comparison: Comparison) -> str:
        if slack.proves:
            return str(comparison).removeprefix("Inconclusive: ")
        remedy = f": dump {listed('tensor', self.stretch.undumped)}" * (not self.stretch.fused)
        return f"no rule fits, but an inexact op among these might explain that{remedy}"
