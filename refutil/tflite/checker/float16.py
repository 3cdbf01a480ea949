"""What float16's narrow range does to a segment that does not match."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.numerics.error_model import outgrown
from refutil.tflite.checker.segments import Segment
from refutil.tflite.checker.verdicts import OpResult
from refutil.tflite.invocation import Invocation

_HALF = np.dtype(np.float16)
_HUGE = np.finfo(np.float32).max  # to which most kernels clamp an infinity
_LIMIT = f"{np.finfo(_HALF).max:,.0f}"


def has_floats(calls: Sequence[Invocation]) -> bool:
    return any(each.dtype in (np.float32, _HALF) for call in calls for each in _arrays(call))


def why_unjudgeable(segment: Segment) -> str:
    """Kernels differ on infinities and NaNs, and the op that made them has the blame."""
    graph, read = segment.graph, segment.operands
    for index, values in segment.dumps.items():
        if index in read and index not in graph.inputs and not (np.abs(values) < _HUGE).all():
            return f"it reads tensor {graph.numbers[index]}, which has overflowed or holds NaNs"
    return ""


def reaches_limit(dump: NDArray[Any]) -> bool:
    return not (np.abs(dump) < np.finfo(_HALF).max).all()


def with_overflow(
    results: list[OpResult], segment: Segment, calls: Sequence[Invocation]
) -> list[OpResult]:
    """Marks the first op with a value beyond float16, if the dump could have come from float16."""
    if segment.actual.dtype != np.float32 or outgrown(segment.actual, _HALF).size:
        return results
    for place, call in enumerate(calls):
        floats = (each for each in _arrays(call) if each.dtype == np.float32)
        if largest := max((outgrown(x, _HALF).max(initial=0) for x in floats), default=0):
            hint = (
                f"The values of op {results[place].index} reach {largest:,.6g}, and float16 holds "
                f"at most {_LIMIT}. Scale them down, or run that op in float32."
            )
            results = [replace(each, hint=hint) for each in results]
            results[place] = replace(results[place], in_float16="overflows")
            break
    return results


def with_infinities(
    results: list[OpResult], segment: Segment, calls: Sequence[Invocation]
) -> list[OpResult]:
    """Says where infinities or NaNs may come from, when no value of an op is too large."""
    if results[-1].hint or np.isfinite(segment.actual[np.isfinite(calls[-1].result)]).all():
        return results
    last = calls[-1]
    flushed = {
        slot: np.where(np.abs(values) < np.finfo(_HALF).smallest_normal, 0 * values, values)
        for slot, values in last.arrays.items()
        if values.dtype == np.float32
    }
    if np.array_equal(np.isfinite(last.result_for(flushed)), np.isfinite(segment.actual)):
        hint = "An operand is under 2^-14, and float16 may flush such a value to zero."
        results[-1] = replace(results[-1], in_float16="underflows")
    else:
        hint = (
            f"A sum or product inside the op may have passed {_LIMIT}, the most that float16 holds."
        )
    return [replace(each, hint=hint) for each in results]


def _arrays(call: Invocation) -> Iterator[NDArray[Any]]:
    yield from (each.data for each in call.operands if each and each.data is not None)
    yield call.result
