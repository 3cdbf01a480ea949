"""`compare`: the only pass/fail rule in the project."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from literal import dtypes
from literal.comparison.bounded import (
    Bounded,
    aggregate_fault,
    far_off,
    near_ties,
    nearest_right_values,
    why_inconclusive,
)
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.mismatches import Mismatches, find_mismatches
from literal.comparison.pairing import Pair, Problem, pairs
from literal.report import rendering
from literal.report.error_map import draw_error_map
from literal.report.figures import save_figure

_MOST_HEADLINES = 8


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. It is true only for a match."""

    element_count: int
    failures: tuple[Problem | Mismatches, ...]

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def verdict(self) -> str:
        """One of "match", "mismatch" and, where a tolerance proves nothing, "inconclusive"."""
        return self.failures[0].verdict if self.failures else "match"

    @property
    def reason(self) -> str:
        """What the first failure is, in one line."""
        return rendering.reason(self.failures[0]) if self.failures else ""

    @property
    def mismatch_count(self) -> int:
        """Elements outside their bounds. A differing shape or type fails with none."""
        return sum(each.count for each in self.failures if isinstance(each, Mismatches))

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        return f"<{self._headline()}>"

    def report(
        self,
        detailed: bool | None = None,
        axis_names: Sequence[str | None] | None = None,
        *,
        cause: bool = True,
        advice: bool = True,
    ) -> str:
        """The first failure in full, and a line for each other.

        `detailed` turns the distributions on or off; by default they appear from 64 elements.
        `axis_names`, one per axis, are used to say where the mismatches lie. `cause` and `advice`
        turn the likely cause, and the bounds that would pass, on or off.
        """
        if self.ok:
            return self._headline()
        first, *others = self.failures
        lines = rendering.describe(first, detailed, axis_names, cause, advice)
        lines += map(rendering.headline, others[:_MOST_HEADLINES])
        if len(others) > _MOST_HEADLINES:
            lines.append(f"... and {len(others) - _MOST_HEADLINES} more")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "elements": self.element_count,
            "mismatches": self.mismatch_count,
            "failures": [rendering.to_json(failure) for failure in self.failures],
        }

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """The error map of the first array with mismatches, as a matplotlib Figure.

        It is also saved to `path`, if given.
        """
        found = next((each for each in self.failures if isinstance(each, Mismatches)), None)
        figure = draw_error_map(found, self._headline())
        if path is not None:
            save_figure(figure, path)
        return figure

    def _headline(self) -> str:
        if self.failures:
            return rendering.headline(self.failures[0])
        return f"Match: {self.element_count:,} element{'s' * (self.element_count != 1)}"


def compare(
    expected: object, actual: object, spec: ErrorSpec | None = None, *, check_dtype: bool = True
) -> Comparison:
    """Judges `actual` against `expected`: arrays, or dicts, tuples and lists of them.

    With no `spec`, floats must have the same bits; a `Bounded` brings its own tolerance. Shapes
    must be equal, and so must types unless `check_dtype` is false.
    """
    if spec is not None and not isinstance(spec, ErrorSpec):
        raise TypeError(f"spec must be an ErrorSpec, such as ErrorSpec(1e-4), not {spec!r}")
    element_count, compared = 0, False
    failures: list[Problem | Mismatches] = []
    for pair in pairs(expected, actual):
        if isinstance(pair, Problem):
            failures.append(pair)
            continue
        element_count += pair.actual.size
        compared |= pair.typed or pair.actual.size > 0
        if failure := _judge(pair, spec, check_dtype and pair.typed):
            failures.append(failure)
    # An empty array, or XLA's empty tuple, has a type and a shape to agree on.
    if not (compared or failures or hasattr(actual, "__literal_tree__")):
        failures.append(
            Problem("", "both sides are empty, so nothing was compared", "inconclusive")
        )
    if failures:
        failures.sort(key=lambda failure: failure.verdict != "mismatch")
    return Comparison(element_count, tuple(failures))


def _judge(pair: Pair, spec: ErrorSpec | None, check_dtype: bool) -> Problem | Mismatches | None:
    path, expected, actual = pair.path, pair.expected, pair.actual
    if isinstance(expected, Bounded) and spec is not None:
        raise TypeError("a Bounded brings its own tolerance: pass no spec, or compare its .value")
    if expected.shape != actual.shape or (check_dtype and expected.dtype != actual.dtype):
        return Problem(path, rendering.differing_form(expected, actual, spec))
    if not isinstance(expected, Bounded):
        return find_mismatches(path, expected, actual, spec, bounded=False)
    return _judge_bounded(path, expected, actual)


def _judge_bounded(
    path: str, expected: Bounded, actual: NDArray[Any]
) -> Problem | Mismatches | None:
    nearest = nearest_right_values(expected, actual)
    # For bools, a tolerance of 1 says that either value may come out.
    given = dtypes.widen(actual) if dtypes.is_bool(actual.dtype) else actual
    if found := find_mismatches(path, nearest, given, ErrorSpec(expected.tolerance), bounded=True):
        if not near_ties(expected).flat[found.flat_indices].all():
            return replace(found, actual=actual)
        first = list(found.element(0).position)
        reason = (
            f"{found.count:,} of {actual.size:,} elements (first at {first}) are near-ties, "
            "and have none of the values that they were seen to take"
        )
        return Problem(path, reason, "inconclusive")
    if doubt := why_inconclusive(expected, nearest):
        return Problem(path, doubt, "inconclusive")
    fault = aggregate_fault(expected, nearest, actual)
    # Probes prove a fault whatever a few elements do.
    if not (fault and expected.probes) and (doubt := far_off(expected, nearest, actual)):
        return Problem(path, doubt, "inconclusive")
    return Problem(path, fault) if fault else None
