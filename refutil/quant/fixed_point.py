"""The integer arithmetic that stands in for multiplying by a real number.

Everything here works on int64 arrays, so that a result that would overflow int32 stays right.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refutil.errors import NotApplicableError

Integers: TypeAlias = NDArray[np.int64]


def round_half_away(values: ArrayLike) -> NDArray[Any]:
    """C's `round`. Adding 0.5 and flooring would be wrong just below a half."""
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * np.subtract(values, whole)))


def quantize_multiplier(scale: ArrayLike) -> tuple[Integers, Integers]:
    """Writes each scale as multiplier * 2**(shift - 31), with the multiplier in [2**30, 2**31).

    A scale under 2**-32 becomes (0, 0). One scale gives two scalars.
    """
    real = np.asarray(scale, np.float64)
    if not (np.isfinite(real) & (real >= 0)).all():
        raise NotApplicableError(f"a scale must be finite and not negative, got {real}")
    fraction, exponent = np.frexp(real)
    multiplier = round_half_away(fraction * 2.0**31).astype(np.int64)
    carry = multiplier >> 31
    shift = exponent + carry
    survives = shift >= -31
    return (multiplier >> carry) * survives, shift * survives


def saturating_rounding_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Integers:
    """a * b / 2**(bits - 1), ties up, for integers of `bits` bits: Arm's SQRDMULH."""
    product = np.multiply(a, b, dtype=np.int64)
    return np.asarray(np.minimum(rounding_shift_right(product, bits - 1), 2 ** (bits - 1) - 1))


def rounding_divide_by_pot(values: ArrayLike, exponent: ArrayLike) -> Integers:
    """values / 2**exponent, ties away from zero."""
    return np.asarray(
        np.sign(values) * rounding_shift_right(np.abs(values, dtype=np.int64), exponent)
    )


def rounding_shift_right(values: ArrayLike, exponent: ArrayLike) -> Integers:
    """values / 2**exponent, ties up."""
    # Capped so that the half fits int64; a value under 2**61 then gives 0 all the same.
    shift = min(exponent, 62) if isinstance(exponent, int) else np.minimum(exponent, 62, dtype="i8")
    return np.asarray(np.add(values, 1 << shift >> 1, dtype=np.int64) >> shift)


def multiply_by_quantized_multiplier(
    values: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Integers:
    """values * multiplier * 2**(shift - 31), rounded twice as gemmlowp does."""
    shifted = np.left_shift(values, np.maximum(shift, 0), dtype=np.int64)
    high = saturating_rounding_doubling_high_mul(np.clip(shifted, -(2**31), 2**31 - 1), multiplier)
    return rounding_divide_by_pot(high, np.maximum(np.negative(shift), 0))
