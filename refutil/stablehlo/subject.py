"""What a check is of: a program, its arguments and its truth."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np

from literal import compare
from refutil.numerics.diagnosis.result import CheckResult
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.stablehlo.cases import Case
from refutil.stablehlo.evaluation import true_results
from refutil.stablehlo.harness import flattened, without_checks
from refutil.stablehlo.inputs import drawn_arguments
from refutil.stablehlo.reading import Source, read
from refutil.stablehlo.reference import Reference
from refutil.stablehlo.translation import translated
from refutil.stablehlo.trials import Trial

Floor: TypeAlias = float | Mapping[Any, float]
Skip: TypeAlias = str | int | Collection[str | int]

_OTHER_DRAWS = 8


@dataclass(frozen=True, eq=False)
class Subject:
    """`trial` is what the backend gets. `seed` is None unless its arguments were drawn."""

    trial: Trial
    reference: Reference
    model: ErrorModel
    seed: int | None = None

    @classmethod
    def of(
        cls,
        program: Source,
        arguments: Sequence[Any],
        model: ErrorModel,
        floor: Floor = 0.0,
        skip: Skip = (),
        seed: int | None = None,
    ) -> Self:
        """With no arguments, it takes those that the program holds, or else draws them."""
        if seed is not None and (not isinstance(seed, Integral) or seed < 0):
            raise ValueError(f"the seed must be an integer, 0 or more, not {seed!r}")
        module, held = without_checks(read(program))
        if seed is not None and (arguments or not module.argument_types):
            raise ValueError("a seed is for drawing inputs, and there are none to draw")
        if not arguments and seed is None and held is not None:
            arguments = held
        elif not arguments and module.argument_types:
            translated(module)  # unsupported ops matter more than inputs that cannot be drawn
            seed = int(seed or 0)
            arguments = drawn_arguments(module, seed)
        reference = Reference(module, arguments, model, floor, skip)
        return cls(Trial(flattened(module), reference.arguments), reference, model, seed)

    @property
    def floors(self) -> dict[int, float]:
        """By position, for the results that are not skipped."""
        return dict(zip(self.reference.kept, self.reference.truth.floors, strict=True))

    def wrong(self, actual: Sequence[Array]) -> list[int]:
        """The positions of the results that mismatch."""
        if len(actual) != len(self.trial.module.result_types):
            return []
        pairs = zip(self.reference.kept, self.reference.results, strict=True)
        return [at for at, truth in pairs if compare(truth, actual[at]).verdict == "mismatch"]

    def explain(self, actual: Sequence[Array]) -> CheckResult:
        """Diagnosis evaluates a program many times, and what it finds must explain each result.

        So it is first tried on the part of the program behind the first wrong one.
        """
        wrong = self.wrong(actual)
        if wrong and len(self.floors) > 1:
            others = [at for at in range(len(actual)) if at != wrong[0]]
            part = Reference(
                self.trial.module, self.trial.arguments, self.model, self.floors, others
            ).explain(actual)
            if part.verdict == "mismatch" and not (part.constants or part.would_match_with):
                return replace(part, comparison=self.reference.compare(actual))
        return self.reference.explain(actual)

    def case(self, command: str) -> Case:
        truths = dict(zip(self.reference.kept, self.reference.results, strict=True))
        expected = [truths.get(at) for at in range(len(self.trial.module.result_types))]
        provenance = {"command": command, "flags": list(self.flags())}
        drawn = {} if self.seed is None else {"seed": self.seed}
        return Case(self.trial.module, self.trial.arguments, expected, provenance | drawn)

    def flags(self) -> Iterator[str]:
        """Those with which a command gives the same tolerances."""
        for name in "precision", "accumulate", "intermediates":
            if chosen := getattr(self.model, name):
                yield f"--{name}={chosen}"
        floors = self.floors
        if len(set(floors.values())) > 1:
            yield from (f"--floor={at}={each!r}" for at, each in floors.items() if each)
        elif floor := max(floors.values()):
            yield f"--floor={floor!r}"
        positions = range(len(self.trial.module.result_types))
        yield from (f"--skip={at}" for at in positions if at not in floors)

    def doubt(self) -> str | None:
        """Why the inputs that were drawn cannot show the backend to be right."""
        if self.seed is None:
            return None
        values = dict(zip(self.reference.kept, self.reference.results, strict=True))
        results, fixed = self.trial.module.main.results, self.trial.fixed
        values = {at: x for at, x in values.items() if x.value.size and results[at] not in fixed}
        for at, truth in values.items():
            if not np.isfinite(truth.value).any():
                return f"on the drawn inputs, result {at} has no finite value"
        stuck = [at for at, x in values.items() if (x.value == x.value.flat[0]).all()]
        if not stuck:
            return None
        module = self.trial.module
        first = true_results(module, self.trial.arguments)
        for seed in range(self.seed + 1, self.seed + 1 + _OTHER_DRAWS):
            other = true_results(module, drawn_arguments(module, seed))
            if not (stuck := [at for at in stuck if first[at].tobytes() == other[at].tobytes()]):
                return None
        return f"result {stuck[0]} is one value, which stays the same whatever inputs are drawn"
