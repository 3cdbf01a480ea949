"""`while`, in which runs may take different numbers of trips, or never stop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from literal import dtypes
from refutil.numerics.ensemble import RUNS, Array, Runs, aligned, varies
from refutil.numerics.live_node import LiveNode
from refutil.numerics.near_ties import either
from refutil.numerics.program import Region

MOST_TRIPS = 100_000
_SPARE_TRIPS = 32  # a run that takes so many more than twice another's is taken never to stop


def call_for(node: LiveNode, region: Region, operands: Sequence[Runs], taking: Array) -> list[Runs]:
    """Evaluates `region` for some of the runs. The others copy one, as theirs might never end."""
    if not taking.all():
        stand_ins = np.where(taking, np.arange(RUNS), taking.argmax())
        operands = [each[stand_ins] if varies(each) else each for each in operands]
    return node.call(region, operands)


def merged(taking: Runs, taken: Sequence[Runs], others: Sequence[Runs]) -> list[Runs]:
    if taking.all():
        return list(taken)
    return [np.where(*aligned(taking, *pair)) for pair in zip(taken, others, strict=True)]


def while_loop(node: LiveNode, *operands: Runs) -> Sequence[Runs]:
    """Only rounding ends some loops: five times float32's 0.2 is 1 only once rounded.

    So a long loop is followed in its declared types too, at half the pace. If it stops there,
    every run takes those trips, or the fewer that it takes when subnormals are flushed.
    """
    is_inexact = any(dtypes.is_inexact(each.dtype) for each in node.definition.operands)
    rounded = _rounded_conditions(node, operands, flush=False) if is_inexact else None
    conditions: list[Runs] = []
    clean_trips = 0
    for trip, (going, carry) in enumerate(_trips(node, operands)):
        clean_trips += bool(going[0].any())
        # Noise can keep a member from the fixed point on which real arithmetic settles.
        if not going.any() or trip > 2 * clean_trips + _SPARE_TRIPS:
            return carry
        if trip > MOST_TRIPS:
            break
        if rounded and going[0].any() and trip >= 2 * len(conditions) + _SPARE_TRIPS:
            conditions.append(next(rounded))
            if not conditions[-1].any():
                flushed = _rounded_conditions(node, operands, flush=True)
                both = [node.flips.note(either(each, next(flushed))) for each in conditions]
                return _after(node, operands, both)
    line = node.definition.source
    raise ValueError(f"the while loop at {line} has not ended after {MOST_TRIPS:,} trips")


def _trips(node: LiveNode, operands: Sequence[Runs]) -> Iterator[tuple[Runs, Sequence[Runs]]]:
    """Before each trip: the condition (under vmap, one for each item) and the carry."""
    carry = operands[node["cond_nconsts"] + node["body_nconsts"] :]
    while True:
        (going,) = node.call(
            node.definition.regions[0], [*operands[: node["cond_nconsts"]], *carry]
        )
        yield going, carry
        carry = _advanced(node, operands, going, carry)


def _rounded_conditions(node: LiveNode, operands: Sequence[Runs], flush: bool) -> Iterator[Runs]:
    trips = _trips(replace(node, call=partial(node.call_rounded, flush)), operands)
    return (going for going, _ in trips)


def _after(node: LiveNode, operands: Sequence[Runs], conditions: Sequence[Runs]) -> Sequence[Runs]:
    carry = operands[node["cond_nconsts"] + node["body_nconsts"] :]
    for going in conditions[:-1]:
        carry = _advanced(node, operands, going, carry)
    return carry


def _advanced(
    node: LiveNode, operands: Sequence[Runs], going: Runs, carry: Sequence[Runs]
) -> list[Runs]:
    constants = operands[node["cond_nconsts"] :][: node["body_nconsts"]]
    active = np.asarray(going.any(axis=tuple(range(1, going.ndim))))
    return merged(
        going, call_for(node, node.definition.regions[1], [*constants, *carry], active), carry
    )
