"""Evaluates a program in NumPy, for the clean run and the noisy runs at once."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self, TypeAlias, TypeVar

import numpy as np

from literal import dtypes
from literal.progress import progress_bar
from refutil.numerics import compiled
from refutil.numerics.ensemble import Array, Runs, held, with_noise
from refutil.numerics.error_model import (
    ErrorModel,
    flushes,
    outgrown,
    underflows,
    unit_roundoff,
    with_overflows,
    with_underflows,
)
from refutil.numerics.findings import Findings, Moment
from refutil.numerics.live_node import CONSTANT_SALT, DRIFT_SALT, LiveNode
from refutil.numerics.near_ties import Flips
from refutil.numerics.pieces import decisions
from refutil.numerics.pieces.fusion import Fusion
from refutil.numerics.pieces.parts import Part
from refutil.numerics.pieces.running import Assembly, Index, Sink, index_of, run_pieces
from refutil.numerics.pieces.schedule import Schedule
from refutil.numerics.primitives import PRIMITIVES
from refutil.numerics.program import Node, Program, Region, Value

# Is shown each node, with its operands and results.
Observer: TypeAlias = Callable[[Node, Sequence[Runs], Sequence[Runs]], None]
_Sink = TypeVar("_Sink", bound=Sink)


def true_values(program: Program, observer: Observer | None = None) -> list[Array]:
    """The clean run alone, which is far quicker."""
    schedule = Schedule.of(program, None, in_pieces=observer is None)
    clean = _Interpreter(schedule.spare_memory(summarized=False), observer)
    with np.errstate(all="ignore"):
        live = clean.run(schedule, [], ())
    return [live[each][0, ...] for each in schedule.region.results]


def require_memory(program: Program, model: ErrorModel) -> None:
    """Raises TooLargeError if `bounded_results` would. It evaluates nothing."""
    Schedule.of(program, model).spare_memory(summarized=True)


def evaluate(program: Program, model: ErrorModel) -> tuple[list[Runs], Flips]:
    """The runs of each result, and what the near-ties on the way were like."""
    schedule = Schedule.of(program, model)
    spare = schedule.spare_memory(summarized=False)
    live, findings = _noisy_run(program, schedule, model, spare, {})
    return [live[each] for each in schedule.region.results], findings.flips


def evaluate_into(
    program: Program, model: ErrorModel, sink_for: Callable[[Value], _Sink]
) -> tuple[list[_Sink], Findings]:
    """The same, but each result goes to a sink, so that a large one is never held in every run."""
    schedule = Schedule.of(program, model)
    spare = schedule.spare_memory(summarized=True)
    sinks = {each: sink_for(each) for each in schedule.region.results}
    live, findings = _noisy_run(program, schedule, model, spare, sinks)
    for value in sinks.keys() & live.keys():
        sinks[value].put(index_of(Part(value, ()), ()), live.pop(value), findings.flips)
    return [sinks[each] for each in schedule.region.results], findings


def _noisy_run(
    program: Program,
    schedule: Schedule,
    model: ErrorModel,
    spare: int,
    sinks: Mapping[Value, Sink],
) -> tuple[dict[Value, Runs], Findings]:
    """Values may outgrow their declared type, so that a kernel which overflows is wrong.

    But a program that goes on to test for infinities means its overflows, and then they happen.
    """
    if schedule.largest_value >= compiled.WORTHWHILE_BYTES:
        compiled.load()
    origins = dict.fromkeys(node.origin for node in program.body.walk())
    salts = dict(zip(origins, itertools.count(DRIFT_SALT + 1)))

    def attempt(overflows: bool) -> tuple[dict[Value, Runs], Findings]:
        with np.errstate(all="ignore"), progress_bar("ground truth", schedule.length, "op") as bar:
            noisy = _NoisyInterpreter(spare, model, salts, bar.update, overflows)
            return noisy.run(schedule, [], (), sinks), noisy.findings

    try:
        return attempt(overflows=model.range == "declared")
    except _OverflowIsMeant:
        return attempt(overflows=True)


class _OverflowIsMeant(Exception):
    pass


class _Interpreter:
    """The clean run: float64 and exact integers."""

    model, is_noisy = ErrorModel(), False

    def __init__(self, spare_memory: int, observer: Observer | None = None) -> None:
        self.spare_memory, self.observer = spare_memory, observer
        self.findings = Findings()
        self.salts: Mapping[object, int] = {}
        self.advance: Callable[[float], object] = lambda nodes: None

    def read(self, constant: Value, index: Index = ()) -> Runs:
        assert constant.data is not None
        return held(constant.data[index], constant.dtype)[None]

    def run(
        self,
        schedule: Schedule,
        operands: Sequence[Runs],
        now: Moment,
        sinks: Mapping[Value, Sink] = {},
    ) -> dict[Value, Runs]:
        """Returns the results, but for those whose pieces have gone to one of `sinks`."""
        live = _Live(self.read, schedule.region.parameters, operands)
        for step, dead in zip(schedule.steps, schedule.last_uses, strict=True):
            if isinstance(step, Fusion):
                live.update(self._in_pieces(step, schedule, live, now, sinks))
            else:
                given = [live[each] for each in step.operands]
                results = self.apply(step, given, schedule, (*now, schedule.places[step]))
                if self.observer is not None:
                    self.observer(step, given, results)
                live.update(zip(step.results, results, strict=True))
                del given, results
                self.advance(1)
            for value in dead:
                live.pop(value, None)
            if self.findings.overflow_is_meant:
                raise _OverflowIsMeant
        return {x: live[x] for x in schedule.region.results if x in live or x.data is not None}

    def _in_pieces(
        self,
        fusion: Fusion,
        schedule: Schedule,
        live: "_Live",
        now: Moment,
        sinks: Mapping[Value, Sink],
    ) -> dict[Value, Runs]:
        joined = {each: Assembly(each) for each in fusion.results if each not in sinks}
        whole = {x: live[x.value] for x in fusion.inputs if not schedule.is_read_in_pieces(x)}
        moments = [(*now, schedule.places[member.node]) for member in fusion.members]

        def compute(piece: Schedule, ranges: Index, told: decisions.Decisions) -> Findings:
            fork = self._forked()
            operands = [
                whole[x][:, *index_of(x, ranges)]
                if x in whole
                else fork.read(x.value, index_of(x, ranges))
                for x in fusion.inputs
            ]
            parts = dict(zip(piece.region.parameters, operands, strict=True))
            del operands
            steps = zip(fusion.members, piece.region.nodes, moments, piece.last_uses, strict=True)
            for member, node, moment, dead in steps:
                told.next_node([each.cut for each in member.operands])
                results = fork.apply(node, [parts[x] for x in node.operands], piece, moment)
                parts.update(zip(node.results, results, strict=True))
                for value in dead:
                    del parts[value]
            flips = fork.findings.flips if fork.findings.flips.any else self.findings.flips
            for value, runs in zip(fusion.results, results, strict=True):
                sink = joined.get(value) or sinks[value]
                sink.put(index_of(Part(value, fusion.axes), ranges), runs, flips)
            self.advance(len(moments) / fusion.piece_count)
            return fork.findings

        self.findings.merge(
            run_pieces(fusion, schedule.threads(fusion, self.spare_memory), compute)
        )
        return {value: assembly.runs() for value, assembly in joined.items()}

    def _forked(self) -> Self:
        fork = copy.copy(self)
        fork.findings = Findings()
        return fork

    def apply(
        self, node: Node, operands: Sequence[Runs], schedule: Schedule, now: Moment
    ) -> list[Runs]:
        trips = itertools.count()

        def call(interpreter: _Interpreter, region: Region, given: Sequence[Runs]) -> list[Runs]:
            results = interpreter.run(schedule.inner[region], given, (*now, next(trips)))
            return [results[each] for each in region.results]

        def call_rounded(flush: bool, region: Region, given: Sequence[Runs]) -> list[Runs]:
            return call(
                _RoundingInterpreter(self.spare_memory, flush), region, [x[:1] for x in given]
            )

        salt, flips = self.salts.get(node.origin, 0), self.findings.flips
        live = LiveNode(
            node, salt, self.model, self.is_noisy, flips, partial(call, self), call_rounded
        )
        returned = PRIMITIVES[node.primitive](live, *operands)
        each = [returned] if isinstance(returned, np.ndarray) else returned
        return [held(runs, value.dtype) for runs, value in zip(each, node.results, strict=True)]


class _Live(dict[Value, Runs]):
    """The values that a region still needs. A constant is read on first use."""

    def __init__(
        self, read: Callable[[Value], Runs], values: Sequence[Value], runs: Sequence[Runs]
    ) -> None:
        super().__init__(zip(values, runs, strict=True))
        self._read = read

    def __missing__(self, constant: Value) -> Runs:
        return self.setdefault(constant, self._read(constant))


class _NoisyInterpreter(_Interpreter):
    is_noisy = True

    def __init__(
        self,
        spare_memory: int,
        model: ErrorModel,
        salts: Mapping[object, int],
        advance: Callable[[float], object],
        overflows: bool,
    ) -> None:
        super().__init__(spare_memory)
        self.model, self.salts, self.advance, self.overflows = model, salts, advance, overflows

    def read(self, constant: Value, index: Index = ()) -> Runs:
        dtype = constant.dtype
        runs = self._in_range(super().read(constant, index), dtype)
        if constant.is_literal or not dtypes.is_inexact(dtype):
            return runs
        if (unit := self.model.unit(dtype)) > unit_roundoff(dtype):
            runs = with_noise(runs, unit * np.abs(runs[0]), runs[0], CONSTANT_SALT)
        # Otherwise a whole evaluation flushes it, which leaves this one's tolerance tight.
        return self.model.with_flushes(runs, dtype) if self.model.range == "wide" else runs

    def apply(
        self, node: Node, operands: Sequence[Runs], schedule: Schedule, now: Moment
    ) -> list[Runs]:
        if _tests_for_infinity(node, operands):
            self.findings.note_test(now)
        results = super().apply(node, operands, schedule, now)
        for position, value in enumerate(node.results):
            results[position] = self._in_range(results[position], value.dtype)
            if self.overflows:
                results[position] = with_overflows(results[position], value.dtype)
            elif outgrown(results[position][0], value.dtype).size:
                self.findings.note_overflow(now)
        return results

    def _in_range(self, runs: Runs, dtype: dtypes.DType) -> Runs:
        if self.model.range == "either" and not self.findings.has_underflow:
            self.findings.has_underflow = underflows(runs[0], dtype)
        return with_underflows(runs, dtype) if self.model.range == "declared" else runs


class _RoundingInterpreter(_Interpreter):
    """A single run, in which every operand and result is rounded to its declared type."""

    def __init__(self, spare_memory: int, flush: bool) -> None:
        super().__init__(spare_memory)
        self.flush = flush

    def apply(
        self, node: Node, operands: Sequence[Runs], schedule: Schedule, now: Moment
    ) -> list[Runs]:
        results = super().apply(
            node, list(map(self._rounded, operands, node.operands)), schedule, now
        )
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
        return node.operands[0] is node.operands[1] or any([*map(_is_infinity, operands)])
    return node.primitive == "is_finite"


def _is_infinity(runs: Runs) -> bool:
    return bool(runs.size) and not decisions.anywhere("finite", lambda: ~np.isinf(runs[0]).all())
