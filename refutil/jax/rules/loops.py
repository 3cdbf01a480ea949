"""`while`, in which runs may take different numbers of trips, or never stop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jax.extend import source_info_util

from literal import dtypes
from refutil.jax.ensemble import RUNS, Array, Runs, aligned, varies
from refutil.jax.near_ties import either
from refutil.jax.step import Step, dtype_of

MOST_TRIPS = 100_000
_SPARE_TRIPS = 32  # a run that takes so many more than twice another's is taken never to stop


def call_for(step: Step, jaxpr: Any, operands: Sequence[Runs], taking: Array) -> list[Runs]:
    """Evaluates `jaxpr` for some of the runs. The others copy one, as theirs might never end."""
    if not taking.all():
        stand_ins = np.where(taking, np.arange(RUNS), taking.argmax())
        operands = [each[stand_ins] if varies(each) else each for each in operands]
    return step.call(jaxpr, operands)


def merged(taking: Runs, taken: Sequence[Runs], others: Sequence[Runs]) -> list[Runs]:
    if taking.all():
        return list(taken)
    return [np.where(*aligned(taking, *pair)) for pair in zip(taken, others, strict=True)]


def while_loop(step: Step, *operands: Runs) -> Sequence[Runs]:
    """Only rounding ends some loops: in float32, but not in real numbers, five times 0.2 is 1.

    So a long loop is followed in its declared types too, at half the pace. If it stops there,
    every run takes those trips, or the fewer that it takes when subnormals are flushed.
    """
    is_inexact = any(dtypes.is_inexact(dtype_of(each)) for each in step.equation.invars)
    rounded = _rounded_conditions(step, operands, flush=False) if is_inexact else None
    conditions: list[Runs] = []
    clean_trips = 0
    for trip, (going, carry) in enumerate(_trips(step, operands)):
        clean_trips += bool(going[0].any())
        # Noise can keep a member from the fixed point on which real arithmetic settles.
        if not going.any() or trip > 2 * clean_trips + _SPARE_TRIPS:
            return carry
        if trip > MOST_TRIPS:
            break
        if rounded and going[0].any() and trip >= 2 * len(conditions) + _SPARE_TRIPS:
            conditions.append(next(rounded))
            if not conditions[-1].any():
                flushed = _rounded_conditions(step, operands, flush=True)
                both = [step.flips.note(either(each, next(flushed))) for each in conditions]
                return _after(step, operands, both)
    line = source_info_util.summarize(step.equation.source_info)
    raise ValueError(f"the while loop at {line} has not ended after {MOST_TRIPS:,} trips")


def _trips(step: Step, operands: Sequence[Runs]) -> Iterator[tuple[Runs, Sequence[Runs]]]:
    """Before each trip: the condition (under vmap, one for each item) and the carry."""
    carry = operands[step["cond_nconsts"] + step["body_nconsts"] :]
    while True:
        (going,) = step.call(step["cond_jaxpr"], [*operands[: step["cond_nconsts"]], *carry])
        yield going, carry
        carry = _advanced(step, operands, going, carry)


def _rounded_conditions(step: Step, operands: Sequence[Runs], flush: bool) -> Iterator[Runs]:
    trips = _trips(replace(step, call=partial(step.call_rounded, flush)), operands)
    return (going for going, _ in trips)


def _after(step: Step, operands: Sequence[Runs], conditions: Sequence[Runs]) -> Sequence[Runs]:
    carry = operands[step["cond_nconsts"] + step["body_nconsts"] :]
    for going in conditions[:-1]:
        carry = _advanced(step, operands, going, carry)
    return carry


def _advanced(
    step: Step, operands: Sequence[Runs], going: Runs, carry: Sequence[Runs]
) -> list[Runs]:
    constants = operands[step["cond_nconsts"] :][: step["body_nconsts"]]
    active = np.asarray(going.any(axis=tuple(range(1, going.ndim))))
    return merged(going, call_for(step, step["body_jaxpr"], [*constants, *carry], active), carry)
