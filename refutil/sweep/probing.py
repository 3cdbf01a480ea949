"""Looks for overflow and cancellation in a reference that mpmath cannot follow.

Such a reference is a black box, so it is held to others that should be more accurate: itself in
extended precision, and any named reference that it all but equals. Finding nothing proves nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from literal import dtypes
from refutil.sweep.inputs import Array
from refutil.sweep.references import NAMED

_NOISE = 2.0**-46  # of the terms of a short formula, which are about as large as 1 or its operand
_CANCELLED = 2.0**-40, 2.0**-20  # relative errors of a result that has lost some of its digits
_ENOUGH_INPUTS = 3


def cross_checks(
    reference: Callable[..., Any], operands: list[Array], expected: Array
) -> Iterator[tuple[str, Array]]:
    """Each one's description and values, if it differs from `expected` as float64's flaws would.

    Its values are NaN where it cannot tell. A reference that jumps, clamps or flushes on purpose
    differs in other ways, and is left alone.
    """
    if not dtypes.is_float(operands[0].dtype):
        return  # it may do on integers what floats cannot, and none is tiny or huge
    finite = np.isfinite(operands).all(axis=0) & np.all(operands, axis=0)
    failed = finite & ~np.isfinite(expected)
    overflows = failed.any() and _overflows(reference, [operand[failed] for operand in operands])
    beside = np.array([reference(*(x * (1 + by) for x in operands)) for by in (-_NOISE, _NOISE)])
    for description, values in _candidates(reference, operands, expected):
        # At a jump, as of floor, more precision may rightly change the result.
        at_a_jump = (np.abs(beside - values) < np.abs(expected - values) / 4).any(axis=0)
        known = finite & np.isfinite(values) & ~at_a_jump
        relative = np.abs(expected / values - 1)[known]
        if (
            np.count_nonzero((relative > _CANCELLED[0]) & (relative < _CANCELLED[1]))
            >= _ENOUGH_INPUTS
        ):
            yield description, np.where(known & (overflows | ~failed), values, np.nan)
        elif overflows:
            yield description, np.where(known & failed, values, np.nan)


def _candidates(
    reference: Callable[..., Any], operands: list[Array], expected: Array
) -> Iterator[tuple[str, Array]]:
    extended = None
    with suppress(Exception):  # whatever the user's code raises on a type that it does not expect
        extended = np.asarray(reference(*(operand.astype(np.longdouble) for operand in operands)))
    if (
        extended is not None
        and extended.dtype == np.longdouble
        and extended.shape == expected.shape
    ):
        yield "the same formula in extended precision", extended.astype(np.float64)
    for name, named in NAMED.items():
        if named.arity != len(operands) or named.mpmath is None:
            continue
        values = named.float64(*operands)
        both = np.isfinite(values) & np.isfinite(expected)
        size = np.max(np.abs([*operands, values]), axis=0, initial=1)
        ordinary = both & (size < 100) & (np.abs(values) > 0.01)
        if ordinary.any() and (np.abs(expected - values) <= _NOISE * size)[both].all():
            yield f"{name}, which it equals elsewhere,", values


def _overflows(reference: Callable[..., Any], operands: list[Array]) -> bool:
    try:
        with np.errstate(all="ignore", over="raise"):
            reference(*operands)
    except FloatingPointError:
        return True
    except Exception:  # it may insist on arrays of another length
        return False
    return False
