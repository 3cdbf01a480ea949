"""A mismatch or a crash of a whole program, as a start for blame and reduction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from refutil.numerics.ensemble import Array
from refutil.stablehlo.backends import Backend, CrashError
from refutil.stablehlo.blame import Culprit, first_culprit, first_wrong_alone
from refutil.stablehlo.judging import NO_TRUTH, Judge
from refutil.stablehlo.shrinking import shrunk
from refutil.stablehlo.subject import Subject
from refutil.stablehlo.trials import Trial


@dataclass(frozen=True, eq=False)
class Failure:
    """`choices` are the positions of the wrong results, and then of all that count.

    Unless it `shows` in the results, there may be no failure at all.
    """

    subject: Subject
    judge: Judge
    choices: Sequence[Sequence[int]]
    shows: bool

    @classmethod
    def of(
        cls,
        subject: Subject,
        backend: Backend,
        actual: Sequence[Array] | CrashError,
        shows: bool = True,
    ) -> Self:
        floors, results = subject.floors, subject.trial.module.main.results
        crash = actual.reason if isinstance(actual, CrashError) else None
        wrong = ([] if isinstance(actual, CrashError) else subject.wrong(actual)) or list(floors)
        judge = Judge(backend, subject.model, max(floors[at] for at in wrong), crash)
        choices = [wrong, floors, *([range(len(results))] if crash else [])]
        return cls(subject, judge, list(dict.fromkeys(map(tuple, choices))), shows)

    @cached_property
    def suspects(self) -> list[Trial]:
        whole, results = self.subject.trial, self.subject.trial.module.main.results
        return [whole.returning([results[at] for at in each]) for each in self.choices]

    @cached_property
    def culprit(self) -> Culprit | None:
        search = first_culprit if self.shows else first_wrong_alone
        with suppress(*NO_TRUTH):
            return next(filter(None, (search(x, self.judge) for x in self.suspects)), None)
        return None

    def reduced(self) -> Subject:
        """The whole program, if the failure is lost as soon as we write it anew.

        A wrong program may damage its process, so that right ones fail after it. So the case must
        fail in a new process too, or the search starts over with a new process for each trial.
        """
        start = self.culprit and self.culprit.trial
        if (start := start or next(filter(self.judge.fails, self.suspects), None)) is None:
            return self.subject
        trial, careful = shrunk(start, self.judge), replace(self.judge, restarts=True)
        if careful.fails(trial):
            return Subject(trial, self.judge.reference(trial), self.judge.model)
        return self.subject if self.judge.restarts else replace(self, judge=careful).reduced()
