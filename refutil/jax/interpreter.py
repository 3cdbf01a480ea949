"""Evaluates a jaxpr in NumPy, for the clean run and the noisy members at once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from literal import dtypes
from literal.dtypes import DType
from literal.progress import progress_bar
from refutil.jax.ensemble import Runs, held, with_noise
from refutil.jax.error_model import (
    ErrorModel,
    flushes,
    outgrown,
    unit_roundoff,
    with_flushes,
    with_overflows,
)
from refutil.jax.near_ties import Flips
from refutil.jax.program import Program, bodies
from refutil.jax.rules import RULES
from refutil.jax.step import CONSTANT_SALT, DRIFT_SALT, Step, dtype_of

# Is shown each equation, with its operands and results.
Observer: TypeAlias = Callable[[JaxprEqn, Sequence[Runs], Sequence[Runs]], None]


def evaluate(
    program: Program, model: ErrorModel, observer: Observer | None = None
) -> tuple[list[Runs], Flips]:
    """The runs of each result, and what the near-ties on the way were like.

    Values may outgrow their declared type, so that a kernel which overflows is wrong. But a program
    that goes on to test for infinities means its overflows, and then they happen.
    """
    try:
        return _evaluate(program, model, observer, overflows=False)
    except _OverflowIsMeant:
        return _evaluate(program, model, observer, overflows=True)


class _OverflowIsMeant(Exception):
    pass


def _evaluate(
    program: Program, model: ErrorModel, observer: Observer | None, overflows: bool
) -> tuple[list[Runs], Flips]:
    total = _length(program.jaxpr.jaxpr)
    with np.errstate(all="ignore"), progress_bar("ground truth", total, "op") as progress:
        interpreter = _Interpreter(model, progress.update, observer, overflows)
        arguments = [interpreter.given(each, each.dtype) for each in program.arguments]
        return interpreter.call(program.jaxpr, arguments), interpreter.flips


class _Interpreter:
    def __init__(
        self,
        model: ErrorModel,
        advance: Callable[[], object],
        observer: Observer | None,
        overflows: bool,
    ) -> None:
        self.model, self.advance, self.observer = model, advance, observer
        self.overflows, self.outgrown = overflows, False
        self.flips = Flips()
        self.salts: dict[JaxprEqn, int] = {}
        self.last_uses: dict[Jaxpr, list[list[Any]]] = {}

    def given(self, value: Any, dtype: DType) -> Runs:
        """An argument, or an array that the function closes over."""
        runs = held(dtypes.round_to(value, dtype), dtype)[None]
        if not dtypes.is_inexact(dtype):
            return runs
        if (unit := self.model.unit(dtype)) > unit_roundoff(dtype):
            runs = with_noise(runs, unit * np.abs(runs[0]), runs[0], CONSTANT_SALT)
        return with_flushes(runs, dtype)

    def call(self, callee: ClosedJaxpr | Jaxpr, operands: Sequence[Runs]) -> list[Runs]:
        jaxpr, constants = (
            (callee.jaxpr, callee.consts) if isinstance(callee, ClosedJaxpr) else (callee, [])
        )
        live: dict[Any, Runs] = dict(zip(jaxpr.invars, operands, strict=True))
        for variable, constant in zip(jaxpr.constvars, constants, strict=True):
            live[variable] = self.given(constant, dtype_of(variable))

        def read(source: Any) -> Runs:
            if isinstance(source, Literal):
                return held(dtypes.round_to(source.val, dtype_of(source)), dtype_of(source))[None]
            return live[source]

        if jaxpr not in self.last_uses:
            self.last_uses[jaxpr] = _last_uses(jaxpr)
        for equation, dead in zip(jaxpr.eqns, self.last_uses[jaxpr], strict=True):
            inputs = list(map(read, equation.invars))
            live.update(zip(equation.outvars, self._apply(equation, inputs), strict=True))
            for variable in dead:
                del live[variable]
        return list(map(read, jaxpr.outvars))

    def call_rounded(self, flush: bool, callee: Any, operands: Sequence[Runs]) -> list[Runs]:
        return self._rounding[flush].call(callee, [each[:1] for each in operands])

    @cached_property
    def _rounding(self) -> list["_Interpreter"]:
        return [_RoundingInterpreter(self.advance, flush) for flush in (False, True)]

    def _apply(self, equation: JaxprEqn, operands: Sequence[Runs]) -> list[Runs]:
        if self.outgrown and _tests_for_infinity(equation, operands):
            raise _OverflowIsMeant
        salt = self.salts.setdefault(equation, DRIFT_SALT + 1 + len(self.salts))
        step = Step(equation, salt, self.model, self.flips, self.call, self.call_rounded)
        returned = RULES[equation.primitive.name](step, *operands)
        each = [returned] if isinstance(returned, np.ndarray) else returned
        results = [held(r, dtype_of(v)) for r, v in zip(each, equation.outvars, strict=True)]
        for position, dtype in enumerate(map(dtype_of, equation.outvars)):
            if self.overflows:
                results[position] = with_overflows(results[position], dtype)
            else:
                self.outgrown = self.outgrown or outgrown(results[position][0], dtype).size > 0
        if self.observer is not None:
            self.observer(equation, operands, results)
        self.advance()
        return results


class _RoundingInterpreter(_Interpreter):
    """A single run, in which every operand and result is rounded to its declared type."""

    def __init__(self, advance: Callable[[], object], flush: bool) -> None:
        super().__init__(ErrorModel(), advance, None, overflows=True)
        self.flush = flush

    def _apply(self, equation: JaxprEqn, operands: Sequence[Runs]) -> list[Runs]:
        results = super()._apply(equation, list(map(self._rounded, operands, equation.invars)))
        return list(map(self._rounded, results, equation.outvars))

    def _rounded(self, runs: Runs, variable: Any) -> Runs:
        dtype = dtype_of(variable)
        values = held(dtypes.round_to(runs[:1], dtype), dtype)
        if self.flush and dtypes.is_float(dtype) and flushes(dtype):
            return np.where(abs(values) < dtypes.finfo(dtype).smallest_normal, values * 0, values)
        return values


def _tests_for_infinity(equation: JaxprEqn, operands: Sequence[Runs]) -> bool:
    """As isfinite, isinf and isnan do; an overflow may have become a NaN."""
    if equation.primitive.name in ("eq", "ne", "lt", "le", "gt", "ge"):
        with_itself = equation.invars[0] is equation.invars[1]
        return with_itself or any(each.size and np.isinf(each[0]).all() for each in operands)
    return equation.primitive.name == "is_finite"


def _last_uses(jaxpr: Jaxpr) -> list[list[Any]]:
    """For each equation, the variables that nothing needs after it."""
    last = {
        variable: position
        for position, equation in enumerate(jaxpr.eqns)
        for variable in (*equation.invars, *equation.outvars)
        if not isinstance(variable, Literal)
    }
    returned = {variable for variable in jaxpr.outvars if not isinstance(variable, Literal)}
    dead: list[list[Any]] = [[] for _ in jaxpr.eqns]
    for variable, position in last.items():
        if variable not in returned:
            dead[position].append(variable)
    return dead


def _length(jaxpr: Jaxpr) -> int:
    """How many equations will run, counting one trip of a `while` and every branch."""
    return sum(
        1 + equation.params.get("length", 1) * sum(map(_length, bodies(equation)))
        for equation in jaxpr.eqns
    )
