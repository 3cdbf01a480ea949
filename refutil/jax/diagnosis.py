"""Why a result does not match: lower precision, or one primitive."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from literal import Bounded, compare, dtypes
from literal.report.causes import errs_outward
from refutil.jax.ensemble import Runs
from refutil.jax.error_model import FORMATS, ErrorModel, format_unit, outgrown, unit_roundoff
from refutil.jax.interpreter import evaluate
from refutil.jax.program import Program, bodies, equations, located
from refutil.jax.rules import control_flow, folds
from refutil.jax.step import dtype_of
from refutil.jax.truth import truth_of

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


def fitting_options(program: Program, model: ErrorModel, actual: Any) -> dict[str, str]:
    """For each option that alone would explain the errors, the finest format that does."""
    found: dict[str, str] = {}
    leaves = jax.tree.leaves(actual)
    for option, name in _untried(program, model):
        if option not in found:
            truth = jax.tree.leaves(truth_of(program, dataclasses.replace(model, **{option: name})))
            if compare(truth, leaves) and any(map(_errors_fill_tolerance, truth, leaves)):
                found[option] = name
    return found


def _untried(program: Program, model: ErrorModel) -> Iterator[tuple[str, str]]:
    for option, (names, primitives) in _OPTIONS.items():
        units = [
            model.accumulator_unit(dtype) if option == "accumulate" else unit_roundoff(dtype)
            for equation in equations(program.jaxpr.jaxpr)
            if primitives is None or equation.primitive.name in primitives
            for dtype in map(dtype_of, equation.invars)
            if dtypes.is_inexact(dtype)
        ]
        finest = max(min(units, default=1.0), format_unit(getattr(model, option)))
        yield from ((option, name) for name in names if FORMATS[name] > finest)


def _errors_fill_tolerance(expected: Bounded, actual: Any) -> bool:
    with np.errstate(all="ignore"):
        shares = np.abs(dtypes.widen(actual) - expected.value) / expected.tolerance
    shares = shares[np.isfinite(shares) & (expected.value != 0)]
    if not shares.size or errs_outward(expected.value, actual):
        return False
    return bool(np.median(shares) >= _LEAST_TYPICAL_SHARE)


class _Found(Exception):
    pass


def first_fault(program: Program, model: ErrorModel) -> Fault | None:
    """Runs each primitive alone on the device, on its true operands, until one is wrong."""
    visits: Counter[JaxprEqn] = Counter()
    suspects = _suspects(program)

    def observe(equation: JaxprEqn, operands: Sequence[Runs], results: Sequence[Runs]) -> None:
        if equation not in suspects or not results:
            return
        visits[equation] += 1
        reason = _out_of_range(equation, results)
        if reason is None and visits[equation].bit_count() == 1:  # trips 1, 2, 4, 8...
            reason = _wrong_alone(equation, operands, model)
        if reason is not None:
            raise _Found(Fault(equation.primitive.name, suspects[equation], reason))

    try:
        evaluate(program, model, observe)
    except _Found as found:
        fault: Fault = found.args[0]
        return fault
    return None


def _suspects(program: Program) -> dict[JaxprEqn, str]:
    """The equations to run alone, with their lines. A fold or high-level primitive runs whole."""
    lines = dict(located(program.jaxpr.jaxpr))
    whole = {*folds.RULES, control_flow.HIGH_LEVEL}
    inside = {
        inner
        for equation in lines
        if equation.primitive.name in whole
        for body in bodies(equation)
        for inner in equations(body)
    }
    containers = control_flow.RULES.keys() - whole
    return {
        equation: line
        for equation, line in lines.items()
        if equation not in inside and equation.primitive.name not in containers
    }


def _out_of_range(equation: JaxprEqn, results: Sequence[Runs]) -> str | None:
    for variable, runs in zip(equation.outvars, results, strict=True):
        if (lost := outgrown(runs[0], dtype_of(variable))).size:
            return f"its result reaches {lost.max():.3g}, too large for {dtype_of(variable)}"
    return None


def _wrong_alone(equation: JaxprEqn, operands: Sequence[Runs], model: ErrorModel) -> str | None:
    primitive: Any = equation.primitive

    def alone(*arrays: Any) -> Any:
        return primitive.bind(*arrays, **equation.params)

    sources = zip(operands, equation.invars, strict=True)
    arrays = [dtypes.round_to(runs[0], dtype_of(source)) for runs, source in sources]
    actual = jax.device_get(jax.jit(alone)(*arrays))
    comparison = compare(truth_of(Program.traced(alone, arrays), model), actual)
    if comparison.verdict != "mismatch":
        return None
    return "run alone, " + str(comparison).partition("\n")[0].partition(": ")[2]
