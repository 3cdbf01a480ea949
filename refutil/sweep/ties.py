"""At a tie both neighbours are half an ULP away, and only one is correctly rounded."""

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.sweep.inputs import Array
from refutil.sweep.multiprecision import mpmath_values
from refutil.sweep.references import NAMED


def correctly_rounded(
    name: str | None, operands: list[Array], expected: Array, dtype: DType
) -> Array:
    """The right results where `expected` lies just halfway between two values of `dtype`.

    A true tie goes to the even one. But a named reference's float64 may only have been rounded
    onto the tie, and then the true value decides.
    """
    if name is not None:
        side = _residual_sign(name, operands, expected)
        expected = np.where(side, np.nextafter(expected, np.copysign(np.inf, side)), expected)
    return dtypes.widen(dtypes.round_to(expected, dtype))


def _residual_sign(name: str, operands: list[Array], expected: Array) -> Array:
    """The sign of what float64 lost."""
    named = NAMED[name]
    if named.mpmath is None:
        return np.zeros_like(expected)
    # A product of float32 values is exact in float64, and one of longer floats is not.
    is_long = np.any(
        [(x.dtype.kind == "f") & (x.astype(np.float32) != x) for x in operands], axis=0
    )
    operands = [operand * 1.0 for operand in operands]
    side = np.full(expected.shape, np.sign(named.residual(*operands)), np.float64)
    unknown = np.flatnonzero(np.isnan(side) | is_long)
    precise = mpmath_values(name, [operand[unknown] for operand in operands])
    for row, value in zip(unknown, precise, strict=True):
        side[row] = 0 if value is None else int(value > expected[row]) - int(value < expected[row])
    return side
