"""Whether a guess that reproduces a dump could have done so by chance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import ErrorSpec, dtypes
from literal.comparison.bounded import peak
from literal.comparison.elementwise import agree

_LEAST_IN_DUMP = 24  # bits; four new values have as many, and so have eight in another order
_LEAST_IN_ERRORS = 8  # bits; eight errors of one step have as many, and so has one of 128 steps
_BITS_OF_A_VALUE = 8
_SAMPLE = 4096
_FIRST_PIXELS = 64  # which nearly always settle that a large dump is varied
_FAR = 2.0**300  # past every float32, in any step
_FINEST = 2.0**-150  # below every float32


def is_telling(
    right: NDArray[Any],
    dump: NDArray[Any],
    spec: ErrorSpec | None,
    counted: NDArray[np.bool_] | bool = True,
    fitted: NDArray[Any] | None = None,
) -> bool:
    """Whether the dump is wrong enough, and varied enough, for a fit to point at one cause.

    Only the errors that are `counted` speak for the guess. `fitted` has the values that it
    reproduced, if they are not the dump's as it stands.
    """
    counted = np.broadcast_to(counted, dump.shape)
    if dtypes.is_inexact(dump.dtype):
        is_wrong = not agree(right[counted], dump[counted], spec)
    else:
        first = np.flatnonzero((dump != right) & counted)[:_LEAST_IN_ERRORS]
        errors = np.abs(dump.flat[first].astype(np.float64) - right.flat[first])
        is_wrong = (1 + np.log2(errors.clip(1))).sum() >= _LEAST_IN_ERRORS
    if not is_wrong:
        return False
    step, values = _step(right, spec), np.atleast_1d(dump if fitted is None else fitted)
    start = values.reshape(-1, values.shape[-1])[:_FIRST_PIXELS]
    if values.size > _SAMPLE and is_varied(_in_steps(start, step), are_new=False):
        return True
    is_reordered = np.isin(_in_steps(dump, step), _in_steps(right, step)).all()
    return is_varied(_in_steps(values, step), are_new=not is_reordered)


def is_varied(values: NDArray[Any], *, are_new: bool = True) -> bool:
    """Whether the order of the values says enough, with the values themselves if they `are_new`.

    A pixel that repeats counts once. Many faults saturate, so two of the values count for nothing.
    """
    if not values.size:
        return False
    pixels = np.atleast_1d(values.squeeze())
    rows = np.ascontiguousarray(pixels).view(f"V{pixels.shape[-1] * pixels.itemsize}")
    _, counts = np.unique(np.unique(rows).view(values.dtype), return_counts=True)
    entropy = (counts * np.log2(counts.sum() / counts)).sum()
    return bool(entropy + are_new * _BITS_OF_A_VALUE * max(counts.size - 2, 0) >= _LEAST_IN_DUMP)


def distance(first: NDArray[Any], second: NDArray[Any], known: Any = True) -> float:
    """The mean difference, in a sample of the elements that are `known`."""
    sample = slice(None, None, first.size // _SAMPLE | 1)
    ours, theirs = (_in_steps(each.ravel()[sample], _FINEST) for each in (first, second))
    errors = np.abs(ours - theirs)[np.broadcast_to(known, first.shape).ravel()[sample]]
    return float(errors.mean()) if errors.size else 0


def promising_distance(right: NDArray[Any], dump: NDArray[Any]) -> float:
    """How near the dump a guess must come, if another rounding rule is to close the gap."""
    return max(distance(right, dump) / 2, 0 if dtypes.is_inexact(dump.dtype) else 1)


def _step(right: NDArray[Any], spec: ErrorSpec | None) -> float:
    """Floats that are nearer than this cannot be told apart."""
    if not dtypes.is_inexact(right.dtype):
        return 1
    return (float(np.max(spec.abs)) if spec else 0) or 2.0**-20 * peak(right) or 1


def _in_steps(values: NDArray[Any], step: float) -> NDArray[np.float64]:
    if not dtypes.is_inexact(values.dtype):
        return values.astype(np.float64)
    with np.errstate(all="ignore"):
        steps = np.rint(dtypes.widen(values).real / step) + 0.0  # which drops the sign of a zero
    return np.asarray(np.nan_to_num(steps, nan=_FAR).clip(-_FAR, _FAR))
