"""Why a result does not match: lower precision, or one primitive."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from literal import Bounded, compare, dtypes
from literal.report.causes import errs_outward
from refutil.numerics.ensemble import Array, Runs
from refutil.numerics.error_model import FORMATS, ErrorModel, format_unit, outgrown, unit_roundoff
from refutil.numerics.interpreter import evaluate
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.tolerance import bounded_results

RunAlone: TypeAlias = Callable[[Node, list[Array]], list[Array]]
"""Runs one node on the backend under test."""

_PRODUCTS = {"dot_general", "conv_general_dilated"}
_SUMS = _PRODUCTS | {"reduce_sum", "reduce_window_sum", "cumsum", "scatter-add"}
# Each option's formats from fine to coarse, and the primitives that it bears on (None for all).
_OPTIONS = {
    "precision": (("float32", "tf32", "bfloat16"), _PRODUCTS),
    "accumulate": (("float32", "float16", "bfloat16"), _SUMS),
    "intermediates": (("float32", "float16", "bfloat16"), None),
}
# Rounding errors are typically a twentieth of their tolerance. Far less has another cause.
_LEAST_TYPICAL_SHARE = 0.002


@dataclass(frozen=True)
class Fault:
    """A primitive that goes wrong by itself."""

    primitive: str
    source: str
    reason: str


def fitting_options(program: Program, model: ErrorModel, actual: list[Array]) -> dict[str, str]:
    """For each option that alone would explain the errors, the finest format that does."""
    found: dict[str, str] = {}
    for option, name in _untried(program, model):
        if option not in found:
            change: dict[str, Any] = {option: name}
            truth = bounded_results(program, replace(model, **change))
            if compare(truth, actual) and any(map(_errors_fill_tolerance, truth, actual)):
                found[option] = name
    return found


def _untried(program: Program, model: ErrorModel) -> Iterator[tuple[str, str]]:
    for option, (names, primitives) in _OPTIONS.items():
        units = [
            model.accumulator_unit(dtype) if option == "accumulate" else unit_roundoff(dtype)
            for node in program.body.walk()
            if primitives is None or node.primitive in primitives
            for dtype in (each.dtype for each in node.operands)
            if dtypes.is_inexact(dtype)
        ]
        finest = max(min(units, default=1.0), format_unit(getattr(model, option)))
        yield from ((option, name) for name in names if FORMATS[name] > finest)


def _errors_fill_tolerance(expected: Bounded, actual: Array) -> bool:
    with np.errstate(all="ignore"):
        shares = np.abs(dtypes.widen(actual) - expected.value) / expected.tolerance
    shares = shares[np.isfinite(shares) & (expected.value != 0)]
    if not shares.size or errs_outward(expected.value, actual):
        return False
    return bool(np.median(shares) >= _LEAST_TYPICAL_SHARE)


class _Found(Exception):
    pass


def first_fault(
    program: Program, model: ErrorModel, run_alone: RunAlone, name: Callable[[Node], str]
) -> Fault | None:
    """Runs each node alone on its true operands, until one is wrong. `name` is the user's word."""
    visits: Counter[Node] = Counter()
    suspects = set(_suspects(program.body))

    def observe(node: Node, operands: Sequence[Runs], results: Sequence[Runs]) -> None:
        if node not in suspects or not results:
            return
        visits[node] += 1
        reason = _out_of_range(node, results)
        if reason is None and visits[node].bit_count() == 1:  # trips 1, 2, 4, 8...
            reason = _wrong_alone(node, operands, model, run_alone)
        if reason is not None:
            raise _Found(Fault(name(node), node.source, reason))

    try:
        evaluate(program, model, observe)
    except _Found as found:
        fault: Fault = found.args[0]
        return fault
    return None


def _suspects(region: Region) -> Iterator[Node]:
    """The nodes to run alone. A reduction or a composite runs whole."""
    for node in region.nodes:
        if node.primitive in ("call", "cond", "scan", "while"):
            yield from (inner for body in node.regions for inner in _suspects(body))
        else:
            yield node


def _out_of_range(node: Node, results: Sequence[Runs]) -> str | None:
    for value, runs in zip(node.results, results, strict=True):
        if (lost := outgrown(runs[0], value.dtype)).size:
            return f"its result reaches {lost.max():.3g}, too large for {value.dtype}"
    return None


def _wrong_alone(
    node: Node, operands: Sequence[Runs], model: ErrorModel, run_alone: RunAlone
) -> str | None:
    pairs = zip(operands, node.operands, strict=True)
    arrays = [dtypes.round_to(runs[0], value.dtype) for runs, value in pairs]
    parameters = [Value(each.shape, each.dtype) for each in arrays]
    alone = Region(parameters, [replace(node, operands=parameters)], node.results)
    comparison = compare(bounded_results(Program(alone, arrays), model), run_alone(node, arrays))
    return f"run alone, {comparison.reason}" if comparison.verdict == "mismatch" else None
