"""The worst cases of a sweep, confirmed and judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from literal import dtypes
from literal.report.strict_json import json_number
from refutil.sweep.confirmation import confirm
from refutil.sweep.inputs import Array
from refutil.sweep.job import Job
from refutil.sweep.scoring import FLUSHES, Kind
from refutil.sweep.tally import Tally

_LISTED = 10


@dataclass(frozen=True)
class Case:
    """One input. `input` is a number, or a pair of them; `bits` has each operand in hexadecimal."""

    input: Any
    bits: tuple[str, ...]
    expected: float
    actual: float
    ulp: float
    kind: Kind
    ok: bool
    confirmed: bool

    def to_json(self) -> dict[str, Any]:
        paired = isinstance(self.input, tuple)
        return {
            "input": [*map(json_number, self.input)] if paired else json_number(self.input),
            "bits": list(self.bits),
            "expected": json_number(self.expected),
            "actual": json_number(self.actual),
            "ulp": json_number(self.ulp),
            "kind": self.kind.name.lower(),
            "ok": self.ok,
            "confirmed": self.confirmed,
        }


def worst_cases(job: Job, tally: Tally) -> tuple[Case, ...]:
    """Lists the worst cases of each kind, and brings `tally` in line with mpmath's errors."""
    cases: list[Case] = []
    for kind, kept in sorted(tally.worst.items()):
        rows = kept if kind is Kind.MEASURED else kept[:_LISTED]
        errors, confirmed = confirm(job, rows)
        if kind is Kind.MEASURED:
            tally.correct(rows["error"], errors)
        else:
            errors = rows["error"]
        for row in np.argsort(-errors, kind="stable")[:_LISTED]:
            cases.append(_case(job, kind, rows[row], float(errors[row]), bool(confirmed[row])))
    return tuple(sorted(cases, key=lambda case: (case.ok, case.kind in FLUSHES, -case.ulp)))


def _case(job: Job, kind: Kind, row: Array, error: float, confirmed: bool) -> Case:
    operands = job.inputs.operands(np.array([row["pattern"]]))
    values = tuple(dtypes.widen(operand).item() for operand in operands)
    return Case(
        input=values[0] if len(values) == 1 else values,
        bits=tuple(f"0x{dtypes.bits(x).item():0{2 * x.itemsize}x}" for x in operands),
        expected=float(row["expected"]),
        actual=float(row["actual"]),
        ulp=error,
        kind=kind,
        ok=error <= job.spec.max_ulp if kind is Kind.MEASURED else not job.spec.forbids(kind),
        confirmed=confirmed,
    )
