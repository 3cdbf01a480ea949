"""The verdicts on a whole model, as text and as JSON."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from literal.report.rendering import aligned
from refutil.tflite import registry
from refutil.tflite.checker import cause_wording
from refutil.tflite.checker.verdicts import VERDICTS, OpResult
from refutil.tflite.checker.wording import listed, shortened
from refutil.tflite.graph import Graph
from refutil.tflite.profiles import PROFILES

_MOST_REPORTS = 3
_IMAGE_AXES = ("batch", "row", "column", "channel")


@dataclass(frozen=True, repr=False)
class CheckResult:
    """A verdict for each op. `error` says why a runtime gave nothing to check.

    `aborted` is whether it died, and `seed` is that of its inputs, if they were drawn.
    `notes` say how a backend was run, and `steps` has the inputs that it was last given.
    If a log has several runs, `runs` has a result for each, and this is the worst, number `run`.
    """

    graph: Graph = field(compare=False)
    ops: tuple[OpResult, ...]
    error: str | None = None
    notes: tuple[str, ...] = ()
    steps: tuple[tuple[NDArray[Any], ...], ...] = field(default=(), compare=False)
    run: int | None = None
    runs: tuple["CheckResult", ...] = ()
    aborted: bool = False
    seed: int | None = None

    @property
    def inputs(self) -> tuple[NDArray[Any], ...]:
        """Those of the first time step, which is the only one unless the model keeps state."""
        return self.steps[0] if self.steps else ()

    @property
    def ok(self) -> bool:
        """Whether every op passed or was skipped, and at least one passed."""
        return any(op.passed for op in self.ops) and all(op.passed or op.skipped for op in self.ops)

    @property
    def verdict(self) -> str:
        """One of "match", "mismatch", "inconclusive" and, of a backend, "refused" and "crashed"."""
        if self.error:
            return "crashed" if self.aborted else "refused"
        return "match" if self.ok else "mismatch" if self.mismatches else "inconclusive"

    @property
    def would_match_with(self) -> dict[str, str]:
        """The option of `check` under which every op that fails here passes, if there is one."""
        runs = self.runs or (self,)
        failing = [op for run in runs for op in run.ops if not (op.passed or op.skipped)]
        is_half = failing and all(op.in_float16 == "passes" for op in failing)
        return {"precision": "float16"} if is_half else {}

    @property
    def mismatches(self) -> tuple[OpResult, ...]:
        """Those that were not skipped."""
        return tuple(op for op in self.ops if op.verdict == "mismatch" and not op.skipped)

    @property
    def profiles(self) -> tuple[str, ...]:
        """The profiles that account for every op that passed."""
        passed = [op for op in self.ops if op.passed]
        return tuple(
            name for name in PROFILES if passed and all(name in op.profiles for op in passed)
        )

    @property
    def conclusion(self) -> str:
        return " ".join(filter(None, [self._headline(), self._among_runs(), *self.notes]))

    def _among_runs(self) -> str:
        if not self.runs:
            return "" if self.run is None else f"That is run {self.run} of the log."
        passing = [number for number, each in enumerate(self.runs) if each.ok]
        if len(passing) == len(self.runs):
            return f"All {len(passing)} runs in the log pass."
        others = f"; {listed('run', passing)} passed" if passing else ""
        return f"That is run {self.run} of {len(self.runs)} in the log{others}."

    def _headline(self) -> str:
        if self.error:
            return f"FAIL: {self.error}"
        counts = Counter(
            "skipped" if op.skipped and not op.passed else op.verdict for op in self.ops
        )
        tally = ", ".join(
            f"{counts[each]} {each}" for each in (*VERDICTS, "skipped") if counts[each]
        )
        if self.ok:
            return f"PASS: {tally}.{self._rounding()}"
        if self.mismatches:
            return f"FAIL: {self._blame()} ({tally}).{self._in_float16()}"
        unchecked = [op.index for op in self.ops if not (op.passed or op.skipped)]
        if unchecked:
            return f"FAIL: {listed('op', unchecked)} could not be checked ({tally})."
        return f"FAIL: no op was checked ({tally or 'the model has none'})."

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<{self.conclusion}>"

    def __str__(self) -> str:
        if self.error or not self.ops:
            return self.conclusion
        return "\n\n".join([*self._runs(), self._table(), *self._reports(), self.conclusion])

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "conclusion": self.conclusion,
            "error": self.error,
            "would_match_with": self.would_match_with,
            "seed": self.seed,
            "profiles": list(self.profiles),
            "ops": [op.to_json() for op in self.ops],
            "run": self.run,
            "runs": [each.to_json() for each in self.runs],
        }

    def _runs(self) -> Iterator[str]:
        by_verdict = defaultdict(list)
        for number, each in enumerate(self.runs):
            by_verdict[each._headline()].append(number)
        if len(by_verdict) > 1:
            yield "\n".join(f"{listed('Run', runs)}: {text}" for text, runs in by_verdict.items())
            yield f"Run {self.run} follows. To check only one run, give --run."

    def _rounding(self) -> str:
        is_telling = 0 < len(self.profiles) < len(PROFILES) and any(op.rules for op in self.ops)
        return f" Rounds as {' or '.join(self.profiles)}." if is_telling else ""

    def _in_float16(self) -> str:
        wrong = self.mismatches
        passing, overflowing = (
            [op.index for op in wrong if op.in_float16 == x] for x in ("passes", "overflows")
        )
        notes = ""
        if passing:
            subject = "That" if len(passing) == len(wrong) else listed("Op", passing)
            notes += f" {subject} would pass with precision float16."
        if overflowing:
            notes += f" {listed('Op', overflowing)} overflowed float16."
        return notes

    def _blame(self) -> str:
        first, *others = self.mismatches
        subject = listed("op", [op.index for op in self.mismatches])
        subject += "" if others or first.together else f", {first.op}"
        cause = cause_wording.commonest(self.mismatches)
        return f"mismatch in {subject}{': ' * bool(cause)}{cause}"

    def _table(self) -> str:
        rows = [("op", "", "tensor", "verdict", "")]
        for op in self.ops:
            outputs = ",".join(map(str, self.graph.ops[op.index].outputs))
            rows.append((str(op.index), op.op, outputs, op.verdict, _remark(op)))
        return "\n".join(aligned(rows, right={0, 2}))

    def _reports(self) -> Iterator[str]:
        compared = (op for op in self.mismatches if op.comparison is not None)
        by_dump = list({op.tensor: op for op in compared}.values())
        yield from map(self._report, by_dump[:_MOST_REPORTS])
        if len(by_dump) > _MOST_REPORTS:
            yield f"... and {len(by_dump) - _MOST_REPORTS} more, whose reports are in the JSON form"

    def _report(self, op: OpResult) -> str:
        assert op.tensor is not None
        assert op.comparison is not None
        tensor = self.graph.tensors[op.tensor]
        axes: tuple[str, ...] | None = None
        if tensor.data is None and tensor.ndim == 4:
            axes = _IMAGE_AXES
        elif tensor.data is None and tensor.ndim == 2 and _has_filter(op):
            axes = ("row", "channel")
        # A looser bound is no remedy here, and our own causes know more of the op.
        guesses = not (op.causes or op.hint)
        lines = [op.comparison.report(False, axes, cause=guesses, advice=False)]
        lines += cause_wording.in_full(op)
        if op.hint:
            lines.append(op.hint)
        if op.together and not op.fused:
            written = {index for at in op.together for index in self.graph.ops[at].outputs}
            last = next(each for each in self.graph.ops if op.tensor in each.outputs + each.inputs)
            undumped = [
                i for i in written - set(last.outputs) if not self.graph.tensors[i].is_resource
            ]
            if undumped:
                lines.append(f"To narrow it down, dump {listed('tensor', undumped)}.")
        subject = listed("Op", op.together) if op.together else f"Op {op.index}, {op.op}"
        name = f" {shortened(tensor.name)!r}" if tensor.name else ""
        body = "\n".join([f"{op.reason[0].upper()}{op.reason[1:]}", *lines])
        when = "" if op.step is None else f", at time step {op.step}"
        return f"{subject}, tensor {op.tensor}{name}{when}\n{textwrap.indent(body, '  ')}"


def _in_float16(fate: str) -> str:
    return "would pass at float16" if fate == "passes" else f"it {fate} float16"


def _has_filter(op: OpResult) -> bool:
    return op.op in registry.by_opcode() and "filter" in registry.find(op.op).operands


def _remark(op: OpResult) -> str:
    parts = ["skipped"] if op.skipped and not op.passed else []
    if op.together:
        parts.append(f"{listed('op', op.together)} {'fused' if op.fused else 'together'}")
    if op.verdict == "mismatch" and op.comparison is not None:
        wrong, count = op.comparison.mismatch_count, op.comparison.element_count
        whole = "too far off as a whole" if count else "wrong shape"
        parts.append(f"{wrong:,} of {count:,} wrong" if wrong else whole)
        parts += cause_wording.remark(op)
        parts += [_in_float16(op.in_float16)] if op.in_float16 else []
    elif op.reason:
        parts.append(op.reason)
    if op.verdict != "exact" and op.rules:
        parts.append(("fits " if op.verdict == "mismatch" else "") + _rules(op))
    return "; ".join(parts)


def _rules(op: OpResult) -> str:
    return ", ".join(
        f"{rule} ({', '.join(users)})" if users else rule for rule, users in op.runtimes.items()
    )
