"""Evaluates a program in NumPy, for the clean run and the noisy runs at once."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from literal import dtypes
from literal.progress import progress_bar
from refutil.numerics.ensemble import Array, Runs, held, with_noise
from refutil.numerics.error_model import (
    ErrorModel,
    flushes,
    outgrown,
    unit_roundoff,
    with_overflows,
)
from refutil.numerics.live_node import CONSTANT_SALT, DRIFT_SALT, LiveNode
from refutil.numerics.near_ties import Flips
from refutil.numerics.primitives import PRIMITIVES
from refutil.numerics.program import Node, Program, Region, Value

# Is shown each node, with its operands and results.
Observer: TypeAlias = Callable[[Node, Sequence[Runs], Sequence[Runs]], None]


def true_values(program: Program) -> list[Array]:
    """The clean run alone, which is far quicker."""
    body = program.body
    arguments = [
        held(x, each.dtype)[None]
        for x, each in zip(program.arguments, body.parameters, strict=True)
    ]
    with np.errstate(all="ignore"):
        return [runs[0, ...] for runs in _Interpreter().call(body, arguments)]


def evaluate(
    program: Program, model: ErrorModel, observer: Observer | None = None
) -> tuple[list[Runs], Flips]:
    """The runs of each result, and what the near-ties on the way were like.

    Values may outgrow their declared type, so that a kernel which overflows is wrong. But a program
    that goes on to test for infinities means its overflows, and then they happen.
    """

    def attempt(overflows: bool) -> tuple[list[Runs], Flips]:
        total = _length(program.body)
        with np.errstate(all="ignore"), progress_bar("ground truth", total, "op") as progress:
            noisy = _NoisyInterpreter(model, progress.update, observer, overflows)
            arguments = [noisy.read(Value.constant(x, x.dtype)) for x in program.arguments]
            return noisy.call(program.body, arguments), noisy.flips

    try:
        return attempt(overflows=False)
    except _OverflowIsMeant:
        return attempt(overflows=True)


class _OverflowIsMeant(Exception):
    pass


class _Interpreter:
    """The clean run: float64 and exact integers."""

    model, is_noisy = ErrorModel(), False

    def __init__(self) -> None:
        self.flips = Flips()
        self._salts: dict[Hashable, int] = {}
        self._last_uses: dict[Region, list[list[Value]]] = {}

    def read(self, constant: Value) -> Runs:
        assert constant.data is not None
        return constant.data[None]

    def call(self, region: Region, operands: Sequence[Runs]) -> list[Runs]:
        live = dict(zip(region.parameters, operands, strict=True))

        def read(value: Value) -> Runs:
            if value not in live:
                live[value] = self.read(value)
            return live[value]

        if region not in self._last_uses:
            self._last_uses[region] = _last_uses(region)
        for node, dead in zip(region.nodes, self._last_uses[region], strict=True):
            results = self.apply(node, list(map(read, node.operands)))
            live.update(zip(node.results, results, strict=True))
            for value in dead:
                del live[value]
        return list(map(read, region.results))

    def call_rounded(self, flush: bool, region: Region, operands: Sequence[Runs]) -> list[Runs]:
        return self._rounding[flush].call(region, [each[:1] for each in operands])

    @cached_property
    def _rounding(self) -> list["_Interpreter"]:
        return [_RoundingInterpreter(flush) for flush in (False, True)]

    def apply(self, node: Node, operands: Sequence[Runs]) -> list[Runs]:
        salt = self._salts.setdefault(node.origin, DRIFT_SALT + 1 + len(self._salts))
        live = LiveNode(
            node, salt, self.model, self.is_noisy, self.flips, self.call, self.call_rounded
        )
        returned = PRIMITIVES[node.primitive](live, *operands)
        each = [returned] if isinstance(returned, np.ndarray) else returned
        return [held(runs, value.dtype) for runs, value in zip(each, node.results, strict=True)]


class _NoisyInterpreter(_Interpreter):
    is_noisy = True

    def __init__(
        self,
        model: ErrorModel,
        advance: Callable[[], object],
        observer: Observer | None,
        overflows: bool,
    ) -> None:
        super().__init__()
        self.model, self.advance, self.observer = model, advance, observer
        self.overflows, self.outgrown = overflows, False

    def read(self, constant: Value) -> Runs:
        runs, dtype = super().read(constant), constant.dtype
        if constant.is_literal or not dtypes.is_inexact(dtype):
            return runs
        if (unit := self.model.unit(dtype)) > unit_roundoff(dtype):
            runs = with_noise(runs, unit * np.abs(runs[0]), runs[0], CONSTANT_SALT)
        return self.model.with_flushes(runs, dtype)

    def apply(self, node: Node, operands: Sequence[Runs]) -> list[Runs]:
        if self.outgrown and _tests_for_infinity(node, operands):
            raise _OverflowIsMeant
        results = super().apply(node, operands)
        for position, value in enumerate(node.results):
            if self.overflows:
                results[position] = with_overflows(results[position], value.dtype)
            else:
                self.outgrown = (
                    self.outgrown or outgrown(results[position][0], value.dtype).size > 0
                )
        if self.observer is not None:
            self.observer(node, operands, results)
        self.advance()
        return results


class _RoundingInterpreter(_Interpreter):
    """A single run, in which every operand and result is rounded to its declared type."""

    def __init__(self, flush: bool) -> None:
        super().__init__()
        self.flush = flush

    def apply(self, node: Node, operands: Sequence[Runs]) -> list[Runs]:
        results = super().apply(node, list(map(self._rounded, operands, node.operands)))
        return list(map(self._rounded, results, node.results))

    def _rounded(self, runs: Runs, value: Value) -> Runs:
        dtype = value.dtype
        values = held(dtypes.round_to(runs[:1], dtype), dtype)
        if self.flush and dtypes.is_float(dtype) and flushes(dtype):
            return np.where(abs(values) < dtypes.finfo(dtype).smallest_normal, values * 0, values)
        return values


def _tests_for_infinity(node: Node, operands: Sequence[Runs]) -> bool:
    """As isfinite, isinf and isnan do; an overflow may have become a NaN."""
    if node.primitive in ("eq", "ne", "lt", "le", "gt", "ge"):
        with_itself = node.operands[0] is node.operands[1]
        return with_itself or any(each.size and np.isinf(each[0]).all() for each in operands)
    return node.primitive == "is_finite"


def _last_uses(region: Region) -> list[list[Value]]:
    """For each node, the values that nothing needs after it."""
    last = {
        value: position
        for position, node in enumerate(region.nodes)
        for value in (*node.operands, *node.results)
    }
    dead: list[list[Value]] = [[] for _ in region.nodes]
    for value in last.keys() - region.results:
        dead[last[value]].append(value)
    return dead


def _length(region: Region) -> int:
    """How many nodes will run, counting one trip of a `while` and every branch."""
    return sum(
        1 + node.attributes.get("length", 1) * sum(map(_length, node.regions))
        for node in region.nodes
    )
