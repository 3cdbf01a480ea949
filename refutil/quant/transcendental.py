"""exp, log, logistic, tanh and reciprocals in fixed point, rounded as gemmlowp and TFLite do.

The order of the operations decides the last bit, so none may be rearranged.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from refutil.quant.fixed_point import (
    Integers,
    rounding_divide_by_pot,
    saturating_rounding_doubling_high_mul,
)


@dataclass(frozen=True, eq=False)
class Fixed:
    """Signed numbers of `bits` bits, with `integer_bits` of them before the binary point.

    Arithmetic saturates. A product has the integer bits of both factors; a float that is added or
    subtracted takes the format of the other term.
    """

    raw: Integers
    integer_bits: int = 0
    bits: int = 32

    @property
    def fraction_bits(self) -> int:
        return self.bits - 1 - self.integer_bits

    def with_raw(self, raw: ArrayLike) -> "Fixed":
        limit = 2 ** (self.bits - 1)
        return Fixed(np.maximum(np.minimum(raw, limit - 1), -limit), self.integer_bits, self.bits)

    def constant(self, real: float, integer_bits: int = 0) -> "Fixed":
        """The nearest number of this width to `real`. With no integer bits, 1 is just under 1."""
        result = Fixed(self.raw, integer_bits, self.bits)
        return result.with_raw(round(real * 2**result.fraction_bits))

    def __add__(self, other: "Fixed | float") -> "Fixed":
        return self.with_raw(self.raw + self._term(other))

    def __sub__(self, other: "Fixed | float") -> "Fixed":
        return self.with_raw(self.raw - self._term(other))

    def __rsub__(self, other: float) -> "Fixed":
        return self.with_raw(self._term(other) - self.raw)

    def __mul__(self, other: "Fixed") -> "Fixed":
        raw = saturating_rounding_doubling_high_mul(self.raw, other.raw, self.bits)
        return Fixed(raw, self.integer_bits + other.integer_bits, self.bits)

    def __lshift__(self, count: int | Integers) -> "Fixed":
        return self.with_raw(self.raw << count)

    def __rshift__(self, count: int) -> "Fixed":
        return self.with_raw(rounding_divide_by_pot(self.raw, count))

    def rescaled(self, integer_bits: int) -> "Fixed":
        """The same numbers, in a format with another number of integer bits."""
        gained = integer_bits - self.integer_bits
        return replace(self >> gained if gained > 0 else self << -gained, integer_bits=integer_bits)

    def times_power_of_two(self, exponent: int) -> "Fixed":
        """Exact, as only the binary point moves."""
        return replace(self, integer_bits=self.integer_bits + exponent)

    def mean(self, other: "Fixed | float") -> "Fixed":
        return self.with_raw(rounding_divide_by_pot(self.raw + self._term(other), 1))

    def _term(self, other: "Fixed | float") -> Integers:
        term = other if isinstance(other, Fixed) else self.constant(other, self.integer_bits)
        assert (term.integer_bits, term.bits) == (self.integer_bits, self.bits)
        return term.raw


def bit_length(values: Integers) -> Integers:
    """`int.bit_length`, for values under 2**53."""
    return np.asarray(np.frexp(values)[1], np.int64)


def exp(x: Fixed) -> Fixed:
    """exp(x) for x in [-32, 0]: a series for the last quarter, times a constant per bit above."""
    quarter = 2 ** (x.fraction_bits - 2)
    quarters, rest = np.divmod(x.raw, quarter)
    result = _exp_of_last_quarter(x.with_raw(rest - quarter).rescaled(0))
    for bit in range(x.integer_bits + 2):
        product = result * x.constant(math.exp(-(2**bit) / 4))
        result = _where((-quarters - 1) >> bit & 1, product, result)
    return _where(x.raw == 0, x.constant(1), result)


def one_over_one_plus(x: Fixed) -> Fixed:
    """1 / (1 + x) for x in [0, 1]."""
    return _two_over_one_plus(x).times_power_of_two(-1).rescaled(0)


def logistic(x: Fixed) -> Fixed:
    """1 / (1 + exp(-x))."""
    upper = one_over_one_plus(exp(x.with_raw(-np.abs(x.raw))))
    return _where(x.raw == 0, x.constant(0.5), _where(x.raw > 0, upper, 1 - upper))


def tanh(x: Fixed) -> Fixed:
    """2 / (1 + exp(-2x)) - 1."""
    decay = exp(x.with_raw(-np.abs(x.raw)).times_power_of_two(1))
    magnitude = (_two_over_one_plus(decay) - 1).rescaled(0)
    return magnitude.with_raw(np.sign(x.raw) * magnitude.raw)


def log(x: Fixed) -> Fixed:
    """log(x) for a 32-bit x of 1 or more, with 5 integer bits. x may have outgrown its format."""
    excess = np.maximum(bit_length(x.raw) - 31, 0)
    fraction = Fixed(x.raw >> excess)
    root_half = x.constant(math.sqrt(0.5))

    # x = r * 2**(quarters / 4 - 1 / 4), with r in [sqrt(1/2), 1]. Of these two ways to find r,
    # the one that does not apply saturates.
    headroom = 31 - bit_length(fraction.raw)
    lower = ((fraction << headroom) * root_half) << 1
    upper_headroom = 31 - bit_length((fraction * root_half).raw)
    upper = fraction << upper_headroom
    r = _where(lower.raw < upper.raw, lower, upper)
    quarters = 4 * (x.integer_bits + excess) - np.minimum(4 * headroom + 3, 4 * upper_headroom + 1)

    exponent = Fixed(quarters << 23, integer_bits=6)
    return (exponent * x.constant(math.log(2)) + _log_about_centre(r)).rescaled(5)


def inverse_square_root(values: Integers) -> tuple[Integers, Integers]:
    """A multiplier and a shift: 1 / sqrt(value) = multiplier * 2**(shift - 31). 0 counts as 1."""
    # Multiplying by a power of 4 brings each value into [2**27, 2**29), which stands for [1/4, 1).
    pairs = (29 - bit_length(values)) // 2
    scaled = values << np.maximum(2 * pairs, 0) >> np.maximum(-2 * pairs, 0)
    half = Fixed(scaled >> 1, integer_bits=3) >> 1
    estimate = half.constant(1, 3)
    for _ in range(5):  # Newton's method
        cube = (estimate * estimate * estimate).rescaled(3)
        estimate = (half.constant(1.5, 3) * estimate - half * cube).rescaled(3)
    multiplier, shift = (estimate * half.constant(math.sqrt(0.5))).raw, pairs - 11
    multiplier = np.where(values > 1, multiplier << np.maximum(shift, 0), 2**31 - 1)
    return multiplier, np.minimum(shift, 0)


def _exp_of_last_quarter(x: Fixed) -> Fixed:
    """exp(x) for x in [-1/4, 0), by five terms of the Taylor series about -1/8."""
    t = x + 1 / 8
    square = t * t
    tail = ((((square * square) >> 2) + square * t) * x.constant(1 / 3) + square) >> 1
    centre = x.constant(math.exp(-1 / 8))
    return centre + centre * (t + tail)


def _two_over_one_plus(x: Fixed) -> Fixed:
    """Three steps of Newton's method, from the best straight line."""
    divisor = x.mean(1)
    estimate = divisor * x.constant(-32 / 17, 2) + 48 / 17
    for _ in range(3):
        estimate += (estimate * (1 - divisor * estimate)).rescaled(2)
    return estimate


def _log_about_centre(r: Fixed) -> Fixed:
    """log(r * 2**(1/4)) for r in [sqrt(1/2), 1], as a rational function, with 6 integer bits."""
    root = 2**0.25
    mean, gap = r.mean(1 / root), (r - 1 / root) << 1
    square = gap * gap
    numerator = gap * r + gap * square * r.constant(11 / 240 * root)
    bracket = gap + (2 / root - root) + r.constant(root / 20) * square
    return numerator.rescaled(6) * one_over_one_plus(mean * bracket + r.constant(root / 4) * gap)


def _where(condition: ArrayLike, if_true: Fixed, if_false: Fixed) -> Fixed:
    return replace(if_true, raw=np.where(condition, if_true.raw, if_false.raw))
