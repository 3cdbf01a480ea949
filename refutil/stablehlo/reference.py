"""The truth of a program on some arguments, and how a backend's results are judged by it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from literal import Bounded, Comparison, compare, dtypes
from literal.comparison.bounded import differ
from literal.comparison.pairing import Problem
from refutil.numerics.diagnosis.result import CheckResult, explained
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.poles import behind_poles
from refutil.numerics.program import Program
from refutil.numerics.result_names import ResultNames
from refutil.numerics.rewriting import with_results
from refutil.numerics.truth import Truth
from refutil.stablehlo.arguments import arguments_for
from refutil.stablehlo.module import Module
from refutil.stablehlo.reading import Source, read
from refutil.stablehlo.small_floats import with_one_step
from refutil.stablehlo.translation import translated
from refutil.stablehlo.unspecified import Unspecified, unspecified_parts

_MOST_REASONS = 3


def ground_truth(
    module: Source,
    *args: Any,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: float | Mapping[Any, float] = 0.0,
) -> list[Bounded]:
    """A `literal.Bounded` for each result of the program's `main`, with tuples flattened.

    `module` is a path, text, portable bytecode or a `jax.export` artifact. It is evaluated in
    NumPy, in float64 and exact integers, never through XLA. The options are those of
    `refutil.jax.ground_truth`, and a result's name is its position.
    """
    model = ErrorModel(precision, accumulate, intermediates)
    return Reference(read(module), args, model, floor).results


class Reference:
    """`results` has a Bounded for each result that is `kept`, which is all but those to `skip`.

    Its methods take all of a backend's results.
    """

    def __init__(
        self,
        module: Module,
        arguments: Sequence[Any],
        model: ErrorModel | None = None,
        floor: float | Mapping[Any, float] = 0.0,
        skip: str | int | Collection[str | int] = (),
    ) -> None:
        body = translated(module)
        if not body.results:
            raise ValueError("the program's @main returns no array, so there is nothing to check")
        self.module, self.arguments = module, arguments_for(module, arguments)
        names = ResultNames([str(at) for at in range(len(body.results))])
        self.kept, self.floors = names.kept(skip), names.floors(floor)
        program = with_results(Program(body, self.arguments), self.kept)
        self.truth = Truth(
            program,
            replace(model or ErrorModel(), range="either"),
            [self.floors[each] for each in self.kept],
        )
        self.results = list(with_one_step(program.body, self.truth.results, self.truth.floors))

    @cached_property
    def unspecified(self) -> Unspecified | None:
        return unspecified_parts(self.module, self.arguments, self.kept)

    def compare(self, actual: Sequence[Array]) -> Comparison:
        """A backend that differs only where any result may come is neither right nor wrong."""
        if len(actual) != (count := len(self.module.result_types)):
            reason = f"the program has {count} results, and the backend returned {len(actual)}"
            return Comparison(0, (Problem("", reason),))
        given = [actual[each] for each in self.kept]
        found = self._compared(self.results, given)
        if found.ok:
            return found
        expected = self.results
        for reason, elements in self._excuses(given):
            if any(each.any() for each in elements):
                expected = list(map(_excused, expected, elements))
                if (found := self._compared(expected, given)).verdict != "mismatch":
                    return replace(found, failures=(Problem("", reason, "inconclusive"),))
        return found

    def _excuses(self, given: Sequence[Array]) -> Iterator[tuple[str, list[Array]]]:
        """Each is a reason, and for each result the elements that it covers."""
        if self.unspecified:
            reason = "StableHLO leaves part of the result open, and no mismatch shows in the rest: "
            reasons, elements = self.unspecified
            yield reason + "; ".join(reasons[:_MOST_REASONS]), elements
        odd = list(map(_differs_in_kind, self.results, given))
        if any(each.any() for each in odd):
            reason = (
                "rounding alone can take the program to a pole, as in log(1 - x) for x near 1, "
                "and no mismatch shows but for the infinities and NaNs that follow"
            )
            behind = behind_poles(self.truth.program, self.truth.model)
            yield reason, list(map(np.logical_and, odd, behind))

    def explain(self, actual: Sequence[Array]) -> CheckResult:
        """The same, with what the errors show."""
        comparison = self.compare(actual)
        if any(isinstance(each, Problem) and not each.path for each in comparison.failures):
            return CheckResult(comparison)
        return explained(comparison, self.truth, [actual[each] for each in self.kept])

    def _compared(self, expected: Sequence[Bounded], given: Sequence[Array]) -> Comparison:
        """Reports name each result by its position among all of them."""

        def placed(values: Sequence[Any]) -> list[Any]:
            at = dict(zip(self.kept, values, strict=True))
            return [at.get(each) for each in range(len(self.module.result_types))]

        return compare(placed(expected), placed(given))


def _differs_in_kind(truth: Bounded, actual: Array) -> Array:
    """Where the two differ, and one of them is infinite or NaN."""
    if (actual.shape, actual.dtype) != (truth.shape, truth.dtype):
        return np.zeros(truth.shape, bool)
    given = dtypes.widen(actual)
    return np.asarray(differ(given, truth.value) & ~(np.isfinite(given) & np.isfinite(truth.value)))


def _excused(truth: Bounded, elements: Array) -> Bounded:
    if not elements.any():
        return truth
    tolerance = np.where(elements, np.inf, truth.tolerance)
    return replace(truth, tolerance=tolerance, probes=None, distinct_axis=None)
