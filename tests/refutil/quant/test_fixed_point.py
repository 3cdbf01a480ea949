import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from refutil import quant

INT32 = st.integers(-(2**31), 2**31 - 1)


def up(value):
    return math.floor(value + Fraction(1, 2))


def away(value):
    return up(value) if value >= 0 else -up(-value)


@given(st.floats(-1e18, 1e18))
@example(0.49999999999999994)
@example(-2.5)
@example(2.0**52 + 1)
def test_round_half_away(value):
    assert quant.round_half_away(value) == away(Fraction(value))


@given(INT32, INT32)
@example(-(2**31), -(2**31))
@example(-1, 2**30)
def test_high_mul_rounds_ties_up_and_saturates(a, b):
    expected = min(up(Fraction(a * b, 2**31)), 2**31 - 1)
    assert quant.saturating_rounding_doubling_high_mul(a, b) == expected


@given(INT32, st.integers(0, 70))
@example(-6, 2)
@example(-(2**31), 31)
def test_right_shifts(value, exponent):
    exact = Fraction(value, 2**exponent)
    for shift in exponent, np.int32([exponent]):
        assert quant.rounding_divide_by_pot(np.int32(value), shift) == away(exact)
        assert quant.rounding_shift_right(np.int32(value), shift) == up(exact)


@given(st.floats(2**-32, 2**29))
@example(1 - 2**-40)
def test_a_multiplier_is_normalized_and_nearest(scale):
    multiplier, shift = map(int, quant.quantize_multiplier(scale))
    step = Fraction(2) ** (shift - 31)
    assert 2**30 <= multiplier < 2**31
    assert abs(multiplier * step - Fraction(scale)) <= step / 2


def test_multipliers_of_known_scales():
    scale = 0.5416631102561951 * 0.003441296052187681 / 0.1264280378818512
    assert quant.quantize_multiplier(scale) == (2026365287, -6)
    assert quant.multiply_by_quantized_multiplier(5523, 2026365287, -6) == 81
    multipliers, shifts = quant.quantize_multiplier([0, 2**-33, 1, 1 - 2**-40])
    assert multipliers.tolist() == [0, 0, 2**30, 2**30]
    assert shifts.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("scale", [-1, math.nan, math.inf, [1, -1]])
def test_a_scale_with_no_multiplier_is_refused(scale):
    with pytest.raises(ValueError, match="finite and not negative"):
        quant.quantize_multiplier(scale)


def test_a_left_shift_saturates_as_arms_does():
    result = quant.multiply_by_quantized_multiplier([2**30, -(2**30)], 2**31 - 1, 4)
    assert result.tolist() == [2**31 - 2, 1 - 2**31]
