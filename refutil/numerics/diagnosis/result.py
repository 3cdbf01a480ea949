"""What a check of a kernel against a reference found."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from literal import Comparison
from literal.comparison.bounded import near_ties
from refutil.numerics.diagnosis.causes import Diagnosis, WrongConstant, diagnose, relative_tolerance
from refutil.numerics.diagnosis.faults import Fault
from refutil.numerics.diagnosis.precision_fit import fitting_precision
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import FP22
from refutil.numerics.truth import Truth

_MEANINGS = {
    "precision": "dot and convolution operands in {}",
    "accumulate": "sums accumulated in {}",
    "intermediates": "every value held in {}",
}
_FP22 = "the 13-bit sums of float8 products on H100 and Ada GPUs"


@dataclass(frozen=True, repr=False)
class CheckResult:
    """What `check` found. It is true only for a match.

    Attributes:
        precision: what the errors of a match fit, such as "float32 inside, bfloat16 dot operands".
        constants: numbers in the reference, a change to any one of which explains this mismatch.
        would_match_with: options of `check`, tightest first, any one of which makes it a match.
        fault: the first primitive that is wrong by itself, if `fn` was its own reference.
    """

    comparison: Comparison
    precision: str | None = None
    constants: tuple[WrongConstant, ...] = ()
    would_match_with: dict[str, str] = field(default_factory=dict)
    fault: Fault | None = None
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.comparison.ok

    @property
    def verdict(self) -> str:
        """One of "match", "mismatch" and, where the tolerance proves nothing, "inconclusive"."""
        return self.comparison.verdict

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join([str(self.comparison), *self.notes])

    def __repr__(self) -> str:
        return repr(self.comparison)

    def to_json(self) -> dict[str, Any]:
        return self.comparison.to_json() | {
            "precision": self.precision,
            "constants": list(map(dataclasses.asdict, self.constants)),
            "would_match_with": self.would_match_with,
            "fault": self.fault and dataclasses.asdict(self.fault),
        }


def explained(comparison: Comparison, truth: Truth, actual: Sequence[Array]) -> CheckResult:
    """Says what a comparison of `actual` with the truth shows."""
    if comparison.verdict == "inconclusive":
        advice = "Try better-conditioned inputs, fewer steps or a wider type, or check it in parts."
        return CheckResult(comparison, notes=(advice,))
    if comparison.ok:
        precision = fitting_precision(truth, actual)
        return CheckResult(comparison, precision, notes=tuple(_strength(truth, precision)))
    pairs = zip(truth.results, actual, strict=True)
    if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs):
        return CheckResult(comparison)
    found = diagnose(truth, actual)
    return CheckResult(
        comparison, None, tuple(found.constants), found.options, notes=tuple(_causes(found))
    )


def _strength(truth: Truth, precision: str | None) -> Iterator[str]:
    """How much a match shows, going by the result with the widest tolerance."""
    if precision:
        yield f"The errors fit {precision}."
    if widest := max(map(relative_tolerance, truth.results)):
        yield f"The tolerance is typically {widest:.2g} of an element's size."
    if ties := sum(np.count_nonzero(near_ties(each)) for each in truth.results):
        yield f"{ties:,} of them are near-ties, and may fall either way."


def _causes(found: Diagnosis) -> Iterator[str]:
    for index, each in enumerate(found.constants):
        opening = "Or if" if index else "It would match if"
        numbers = f"{each.fitting:.7g} in place of {each.number:.7g}"
        yield f"{opening} the reference had {numbers}, at {each.source}"
    if found.truncates:
        yield "The errors fit a last cast that truncates, where it should round to nearest."
    if found.options:
        yield "The errors fit lower precision. If that is meant, and only then, pass one of:"
        yield from (
            f'  {key}="{name}"  ({_meaning(key, name)})' for key, name in found.options.items()
        )
    elif found.unproved:
        meanings = ", or ".join(_meaning(*each) for each in found.unproved.items())
        yield f"With {meanings}, errors could be this large, and no check could prove much."
    elif not (found.constants or found.truncates):
        yield "Lower precision does not explain this."


def _meaning(option: str, name: str) -> str:
    return _FP22 if name == FP22 else _MEANINGS[option].format(name)
