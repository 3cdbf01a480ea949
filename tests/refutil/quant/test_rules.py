import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refutil import quant

SCALES = st.one_of(st.floats(2**-34, 2**20), st.integers(-34, 20).map(lambda power: 2.0**power))


def up(value):
    return math.floor(value + Fraction(1, 2))


def away(value):
    return up(value) if value >= 0 else -up(-value)


def slow(rule, value, scale):
    """Each integer rule as it is defined, in fractions."""
    multiplier, shift = map(int, quant.quantize_multiplier(scale))
    if rule == quant.SINGLE_ROUNDING:
        return up(value * multiplier * Fraction(2) ** (shift - 31))
    if rule == quant.SINGLE_ROUNDING_16:
        return up(value * min(up(Fraction(multiplier, 2**16)), 32767) * Fraction(2) ** (shift - 15))
    high = up(Fraction(value * 2 ** max(shift, 0) * multiplier, 2**31))
    return (away if rule == quant.DOUBLE_ROUNDING_AWAY else up)(Fraction(high, 2 ** max(-shift, 0)))


def test_the_five_rules_differ_on_quarters():
    assert {rule.name: rule([1, -2, 2], 0.25).tolist() for rule in quant.REQUANTIZATIONS} == {
        "double-rounding-away": [1, -1, 1],
        "double-rounding-up": [1, 0, 1],
        "single-rounding": [0, 0, 1],
        "float32-even": [0, 0, 0],
        "float64-away": [0, -1, 1],
    }


def test_values_from_public_reports():
    scales = 0.5416631102561951, 0.003441296052187681, 0.1264280378818512
    assert quant.DOUBLE_ROUNDING_AWAY(5523, *scales) == 81
    assert quant.DOUBLE_ROUNDING_AWAY.parameters(*scales) == {
        "output_multiplier": 2026365287,
        "output_shift": -6,
    }
    scales = 0.05296124517917633, 0.024093778803944588, 0.11484327912330627
    results = [rule(585, *scales) - 126 for rule in quant.REQUANTIZATIONS[:4]]
    assert results == [-119, -119, -119, -120]


@pytest.mark.parametrize("rule", [*quant.REQUANTIZATIONS[:3], quant.SINGLE_ROUNDING_16], ids=str)
@given(data=st.data(), scale=SCALES, bits=st.sampled_from([3, 12, 31, 47, 62]))
def test_integer_rules_follow_their_definitions_and_never_overflow(rule, data, scale, bits):
    scale = min(scale, 2**13) if rule == quant.SINGLE_ROUNDING_16 else scale
    values = data.draw(st.lists(st.integers(-(2**bits), 2**bits - 1), min_size=1, max_size=8))
    expected = [max(min(slow(rule, value, scale), 2**62), -(2**62)) for value in values]
    assert rule(values, scale).tolist() == expected
    assert rule(values[0], scale) == expected[0]
    if bits <= 31:
        assert rule.prepare(scale)(np.int32(values)).tolist() == expected


def test_the_folded_rule_is_the_primitives_composed():
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**20), 2**20, (2000, 40))
    scales = 2.0 ** np.r_[rng.uniform(-20, 8, 20), np.arange(-16, 4)]
    composed = quant.multiply_by_quantized_multiplier(values, *quant.quantize_multiplier(scales))
    assert np.array_equal(quant.DOUBLE_ROUNDING_AWAY(values, scales), composed)


def test_huge_accumulators_broadcast_against_the_scales():
    assert quant.DOUBLE_ROUNDING_AWAY(2**40, [0.5, 0.25]).tolist() == [2**39, 2**38]


def test_precision_changes_the_multiplier_and_the_name():
    rule = quant.DOUBLE_ROUNDING_AWAY
    variants = [rule.with_precision(each) for each in ("float64", "float32-product", "float32")]
    assert variants[0] is rule
    assert len(set(variants)) == 3
    assert len({each.parameters(0.1, 0.3, 0.7)["output_multiplier"] for each in variants}) == 3


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match=r"cannot hold 1\.5"):
        quant.SINGLE_ROUNDING([1.5], 0.25)
    for scale in -1, math.nan, 2.0**29 + 1, [1, -1]:
        with pytest.raises(ValueError, match="scale from input to output"):
            quant.FLOAT64_AWAY([1], scale)


def test_one_scale_alone_is_the_scale():
    assert quant.SINGLE_ROUNDING.scale(0.25) == 0.25
    assert quant.SINGLE_ROUNDING.parameters(0.25)["output_shift"] == -1
    assert quant.SINGLE_ROUNDING([7, 7], [0, 2**29]).tolist() == [0, 7 * 2**29]


def test_a_dead_channel_does_not_hide_anothers_overflow():
    assert quant.DOUBLE_ROUNDING_AWAY(2**40, [0, 0.5]).tolist() == [0, 2**39]


def test_a_16_bit_multiplier_stops_short_of_one():
    assert quant.SINGLE_ROUNDING_16(2**15, 1 - 2**-20) == 2**15 - 1
    with pytest.raises(ValueError, match=r"under 2\*\*14"):
        quant.SINGLE_ROUNDING_16(1, [1, 2**14])


def test_a_product_that_fits_int64_may_not_leave_room_for_its_rounding():
    assert quant.SINGLE_ROUNDING(2**32 - 1, (1 - 2**-30) * 2**-31) == 2
