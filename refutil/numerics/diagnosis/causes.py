"""Why a result does not match: a wrong constant, a truncating cast or lower precision."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from literal import Bounded, compare, dtypes
from literal.comparison.bounded import typical_size
from literal.report.causes import errs_outward
from refutil.numerics.dataflow import PRODUCTS, is_narrow
from refutil.numerics.diagnosis.constant_fit import Misfit
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import FP22, ErrorModel, format_unit, unit_roundoff
from refutil.numerics.interpreter import true_values
from refutil.numerics.narrow.constants import Constant
from refutil.numerics.narrow.probing import SAMPLE
from refutil.numerics.pieces.excerpt import excerpt
from refutil.numerics.program import Program
from refutil.numerics.truth import Truth

_SUMS = PRODUCTS | {"reduce_sum", "reduce_window_sum", "cumsum", "scatter-add"}
# Each option's formats from fine to coarse, and the primitives that it bears on (None for all).
_OPTIONS = {
    "precision": (("float32", "tf32", "bfloat16"), PRODUCTS),
    "accumulate": (("float32", FP22, "float16", "bfloat16"), _SUMS),
    "intermediates": (("float32", "float16", "bfloat16"), None),
}
# Rounding errors are typically a twentieth of their tolerance. Far less has another cause.
_LEAST_TYPICAL_SHARE = 0.002
_GLANCE = 2**9  # elements, which are enough to rule out most explanations


@dataclass(frozen=True)
class WrongConstant:
    """A number in the reference, and the `fitting` one with which the result would match."""

    number: float
    fitting: float
    source: str


@dataclass(frozen=True)
class Diagnosis:
    """`options` each give a match, tightest first. `unproved` ones leave no bound worth having."""

    constants: Sequence[WrongConstant] = ()
    truncates: bool = False
    options: dict[str, str] = field(default_factory=dict)
    unproved: dict[str, str] = field(default_factory=dict)


class Screen:
    """Tries changes to the reference or the model on an excerpt, which is cheap at any size."""

    def __init__(self, truth: Truth, actual: Sequence[Array], size: int = SAMPLE) -> None:
        self.truth = truth
        self.program, self.positions = excerpt(truth.reference, size)
        pairs = zip(actual, self.positions, self.program.body.results, strict=True)
        self.actual = [array.flat[at].reshape(result.shape) for array, at, result in pairs]
        self.is_whole = all(a.size == b.size for a, b in zip(actual, self.actual, strict=True))

    def results(self, model: ErrorModel, program: Program | None = None) -> list[Bounded]:
        return Truth(program or self.program, model, self.truth.floors).results


def diagnose(truth: Truth, actual: Sequence[Array]) -> Diagnosis:
    screen = Screen(truth, actual)
    base = [
        Bounded(each.value.flat[at], each.tolerance.flat[at], each.dtype)
        for each, at in zip(truth.results, screen.positions, strict=True)
    ]
    shows = screen.is_whole or not compare(base, [each.ravel() for each in screen.actual])
    if not shows and compare(screen.results(truth.model), screen.actual):
        return Diagnosis()  # the fault is in too few elements for any of these causes
    with np.errstate(all="ignore"):
        misfit = Misfit(screen.program, base, screen.actual)
        fits = misfit.constant_fits()
        truncates = misfit.is_truncation(fits)
    constants = {
        WrongConstant(fit.constant.number, number, fit.constant.source): None
        for fit in ([] if truncates else fits)
        for number in islice(
            filter(partial(_explains, screen, actual, fit.constant), fit.numbers), 1
        )
    }
    untried = dict(_untried(truth.reference, truth.model))
    if constants or truncates:  # fp22 loses a steady share of like terms, which looks the same
        untried = {"accumulate": [FP22]} if FP22 in untried["accumulate"] else {}
    return Diagnosis(list(constants), truncates, *_lower_precision(screen, actual, untried))


def _explains(screen: Screen, actual: Sequence[Array], constant: Constant, number: float) -> bool:
    truth, changed = screen.truth, constant.set_to(screen.program, number)
    verdict = compare(screen.results(truth.model, changed), screen.actual).verdict
    if verdict == "mismatch" or (verdict == "match" and screen.is_whole):
        return verdict == "match"
    # A huge number, as for a cap that is left out, may spoil the tolerance. The first one serves.
    values = true_values(constant.set_to(truth.reference, number))
    moved = [replace(t, value=v, probes=None) for t, v in zip(truth.results, values, strict=True)]
    return compare(moved, list(actual)).ok


def _lower_precision(
    screen: Screen, actual: Sequence[Array], untried: dict[str, list[str]]
) -> tuple[dict[str, str], dict[str, str]]:
    truth, widths, unproved = screen.truth, {}, {}
    glance = Screen(truth, actual, _GLANCE)
    for option, names in untried.items():
        for name in names:
            for each in [glance] if glance.is_whole else [glance, screen]:
                results = each.results(_with(truth.model, option, name))
                if (verdict := compare(results, each.actual).verdict) != "match":
                    break
            # A kernel that promotes its sums uses very little of what fp22 allows.
            fills = name == FP22 or any(map(_errors_fill_tolerance, results, each.actual))
            if verdict != "mismatch" and fills:
                if verdict == "match":
                    widths[option, name] = max(map(relative_tolerance, results))
                else:
                    unproved[option] = name
                break
    found = sorted(widths, key=widths.__getitem__)
    if not screen.is_whole:  # each costs a whole check, so the tightest that passes has to do
        truths = (
            (each, Truth(truth.reference, _with(truth.model, *each), truth.floors))
            for each in found
        )
        passing = (each for each, wider in truths if compare(wider.results, list(actual)))
        found = list(filter(None, [next(passing, None)]))
    return dict(found), {} if found else unproved


def relative_tolerance(truth: Bounded) -> float:
    """The typical tolerance, as a share of an element's size."""
    return typical_size(truth.tolerance) / (truth.scale or math.inf)


def _with(model: ErrorModel, option: str, name: str) -> ErrorModel:
    change: dict[str, Any] = {option: name}
    return replace(model, **change)


def _untried(program: Program, model: ErrorModel) -> Iterator[tuple[str, list[str]]]:
    nodes = list(program.body.walk())
    types = {value.dtype for node in nodes for value in node.operands}
    # A kernel that is given one 16-bit type has no cause to use another, and fp22 is float8's.
    narrow = {each.name for each in types if is_narrow(each)}
    unlikely = {"tf32", "float16", "bfloat16"} - narrow if narrow else set()
    has_float8 = any(dtypes.is_float(each) and each.itemsize == 1 for each in types)
    suits_fp22 = has_float8 and any(node.primitive in PRODUCTS for node in nodes)
    for option, (names, primitives) in _OPTIONS.items():
        units = [
            model.accumulator_unit(dtype) if option == "accumulate" else unit_roundoff(dtype)
            for node in nodes
            if primitives is None or node.primitive in primitives
            for dtype in (each.dtype for each in node.operands)
            if dtypes.is_inexact(dtype)
        ]
        finest = max(min(units, default=1.0), format_unit(getattr(model, option)))
        likely = (each for each in names if each not in unlikely)
        yield (
            option,
            [
                each
                for each in likely
                if (suits_fp22 if each == FP22 else format_unit(each) > finest)
            ],
        )


def _errors_fill_tolerance(expected: Bounded, actual: Array) -> bool:
    with np.errstate(all="ignore"):
        shares = np.abs(dtypes.widen(actual) - expected.value) / expected.tolerance
    shares = shares[np.isfinite(shares) & (expected.value != 0)]
    if not shares.size or errs_outward(expected.value, actual):
        return False
    return bool(np.median(shares) >= _LEAST_TYPICAL_SHARE)
