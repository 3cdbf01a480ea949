"""The verdict on each element, against a slow and obvious one in fractions."""

import math
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from literal import ErrorSpec, LowPrecisionFPErrorSpec, compare, dtypes
from literal.comparison.elementwise import BLOCK
from tests.support.values import FLOAT_TYPES, REAL_TYPES, corner_values, every_type

F32, F64 = np.float32, np.float64
INF, NAN = math.inf, math.nan


def steps_from_zero(value, dtype):
    """Counts a float type's steps binade by binade; a wider value ends between two."""
    info = ml_dtypes.finfo(dtype)
    size, least = abs(Fraction(value)), math.frexp(float(info.smallest_normal))[1] - 1
    greatest = math.frexp(float(info.max))[1] - 1
    exponent = min(max(math.frexp(value)[1] - 1, least), greatest) if value else least
    steps = (exponent - least) * 2**info.nmant + size / Fraction(2) ** (exponent - info.nmant)
    return -steps if value < 0 else steps


def oracle(e, a, spec, expected_type, dtype):
    if dtypes.is_complex(dtype):
        part = dtypes.part_type(dtype)
        return oracle(e.real, a.real, spec, part, part) and oracle(e.imag, a.imag, spec, part, part)
    if not (math.isfinite(e) and math.isfinite(a)):
        return e == a or (math.isnan(e) and math.isnan(a))
    error = abs(Fraction(a) - Fraction(e))
    if np.bool_ in (dtype, expected_type):
        return error == 0
    if error <= spec.abs:
        return True
    if not (dtypes.is_float(dtype) and dtypes.is_float(expected_type)):
        return False
    if spec.rel == INF or error <= Fraction(spec.rel) * abs(Fraction(e)):
        return True
    return abs(steps_from_zero(a, dtype) - steps_from_zero(e, dtype)) <= spec.ulp


def failing(expected, actual, spec):
    result = compare(expected, actual, spec, check_dtype=False)
    assert result.ok == (result.mismatch_count == 0)
    return [] if result.ok else result.failures[0].flat_indices.tolist()


def assert_agrees_with_oracle(expected, actual, spec):
    values = zip(dtypes.widen(expected).tolist(), dtypes.widen(actual).tolist(), strict=True)
    wrong = [
        i for i, (e, a) in enumerate(values) if not oracle(e, a, spec, expected.dtype, actual.dtype)
    ]
    assert failing(expected, actual, spec) == wrong, spec


def all_pairs(first, second):
    return np.repeat(first, second.size), np.tile(second, first.size)


def neighbours(values, seed):
    """Each value moved by a few steps."""
    if dtypes.is_complex(values.dtype):
        return neighbours(values.view(values.real.dtype), seed).view(values.dtype)
    steps = np.random.default_rng(seed).integers(-3, 4, values.size)
    if not dtypes.is_float(values.dtype):
        return np.add(dtypes.widen(values), steps, dtype=np.int64, casting="unsafe").astype(
            values.dtype
        )
    pattern = dtypes.bits(values)
    mask = pattern.dtype.type(2 ** dtypes.finfo(values.dtype).bits - 1)
    return ((pattern + steps.astype(pattern.dtype)) & mask).view(values.dtype)


def around(bound):
    """The floats next to an exact bound."""
    nearest = float(min(bound, Fraction(np.finfo(F64).max)))
    return [math.nextafter(nearest, 0), nearest, math.nextafter(nearest, INF)]


SPECS = [
    ErrorSpec(),
    ErrorSpec(1),
    ErrorSpec(2.0**64),
    ErrorSpec(INF),
    ErrorSpec(rel=1.0),
    ErrorSpec(rel=2.0),
    ErrorSpec(rel=INF),
    ErrorSpec(ulp=2),
    ErrorSpec(1e-3, 1e-7, ulp=1),
]


@every_type
def test_every_type_agrees_with_fractions(dtype):
    corners, random = corner_values(dtype, 16), corner_values(dtype, 100)
    expected, actual = all_pairs(corners, corners)
    expected = np.concatenate([expected, random])
    actual = np.concatenate([actual, neighbours(random, 1)])
    for spec in SPECS:
        assert_agrees_with_oracle(expected, actual, spec)


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=str)
def test_bounds_on_either_side_of_the_true_error(dtype):
    expected = corner_values(dtype, 30)
    for actual in neighbours(expected, 2), np.roll(expected, 5):
        for e, a in zip(expected[:, None], actual[:, None], strict=True):
            want, got = dtypes.widen(e).item(), dtypes.widen(a).item()
            if not (math.isfinite(want) and math.isfinite(got)):
                continue
            error = abs(Fraction(got) - Fraction(want))
            specs = [ErrorSpec(bound) for bound in around(error)]
            if want and dtypes.is_float(dtype):
                specs += [ErrorSpec(rel=bound) for bound in around(error / abs(Fraction(want)))]
            for spec in specs:
                assert_agrees_with_oracle(e, a, spec)


MIXED = ["bool", "int8", "int64", "uint64", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize(("wide", "narrow"), [p for p in product(MIXED, MIXED) if p[0] != p[1]])
def test_differing_types_agree_with_fractions(wide, narrow):
    wide, narrow = dtypes.element_type(wide), dtypes.element_type(narrow)
    corners = corner_values(wide, 16)
    expected, actual = all_pairs(corners, corner_values(narrow, 16))
    expected = np.concatenate([expected, corners])
    actual = np.concatenate([actual, dtypes.round_to(corners, narrow)])
    for spec in ErrorSpec(), ErrorSpec(1), ErrorSpec(2**63 + 1), ErrorSpec(rel=1.0, ulp=1):
        assert_agrees_with_oracle(expected, actual, spec)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_integer_that_float64_would_round(sign):
    assert failing(F64([sign * 2**53]), np.int64([sign * (2**53 + 1)]), ErrorSpec()) == [0]


@pytest.mark.parametrize("dtype", FLOAT_TYPES[:-1], ids=str)
def test_a_wider_reference_lies_a_fraction_of_a_step_away(dtype):
    values = corner_values(dtype, 120)
    with np.errstate(invalid="ignore"):
        wide = dtypes.widen(values)
        expected = wide + dtypes.ulp_size(wide, dtype) * np.resize([0.5, -0.25, 0.75, -0.5, 2], 120)
    if float(dtypes.finfo(dtype).min) > 0:  # it has no zero to count steps from
        expected = np.maximum(expected, float(dtypes.finfo(dtype).min))
    for ulp, actual in product([0.25, 0.5, 1, 2.5], [values, neighbours(values, 3)]):
        assert_agrees_with_oracle(expected, actual, ErrorSpec(ulp=ulp))


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(finite, finite), min_size=1, max_size=8))
def test_float64_at_the_very_bound(values):
    expected, actual = np.array(values).T
    for want, got in values:
        error = abs(Fraction(got) - Fraction(want))
        for bound in around(error):
            assert_agrees_with_oracle(expected, actual, ErrorSpec(bound))
        for bound in around(error / abs(Fraction(want))) if want else ():
            assert_agrees_with_oracle(expected, actual, ErrorSpec(rel=bound))


@pytest.mark.parametrize("dtype", [F32, F64])
def test_a_rounded_tie_is_decided_by_what_rounding_lost(dtype):
    rng = np.random.default_rng(0)
    for rel in rng.uniform(0.5, 40, 6).tolist():
        expected = rng.uniform(-2, 2, 150).astype(dtype)
        actual = (expected.astype(F64) * (1 + rng.choice([-rel, rel], 150))).astype(dtype)
        assert_agrees_with_oracle(expected, actual, ErrorSpec(rel=rel))


def test_a_relative_bound_missed_or_met_in_the_last_of_106_bits():
    rng = np.random.default_rng(0)
    for size in rng.integers(2**52, 2**53, 200).tolist():
        size |= 1
        for miss in -1, 0, 1:
            # The error is actual + size. Solve for the rel at which actual needs no low bits.
            rel = (1 - miss * pow(size, -1, 2**53)) % 2**53
            actual = rel * size + miss - size
            assert float(actual) == actual
            assert compare(F64(-size), F64(actual), ErrorSpec(rel=float(rel))).ok is (miss <= 0)


@pytest.mark.parametrize(
    ("expected", "actual", "spec", "ok"),
    [
        (F32(1), F32(1.5), ErrorSpec(0.3, 0.3), False),  # bounds are never summed
        (F32(1), F32(1.5), ErrorSpec(0.5, 0.1), True),
        (F32(2), F32(1), ErrorSpec(rel=0.5), True),  # relative to expected
        (F32(1), F32(2), ErrorSpec(rel=0.5), False),
        (F32(0), F32(1e-45), ErrorSpec(rel=1e30), False),
        (F32(0), F32(-0.0), ErrorSpec(), True),
        (F32(1), F32(-1e-30), ErrorSpec(1), False),  # float32 and float64 both round this to 1
        (F64(1), F64(1e-300), ErrorSpec(rel=1), True),
        (F64(1e308), F64(-5e-324), ErrorSpec(rel=1), False),
        (np.float16(60000), np.float16(-60000), ErrorSpec(120000), True),
        (F64(1.7e308), F64(-1.7e308), ErrorSpec(rel=2), True),
        (F64(1.7e308), F64(-1.7e308), ErrorSpec(1.79e308, 1.999), False),
        (np.int64(2**53), np.int64(2**53 + 1), ErrorSpec(), False),
        (np.int64(-(2**63)), np.int64(2**63 - 1), ErrorSpec(2**64 - 1), True),
        (np.int64(-(2**63)), np.int64(2**63 - 1), ErrorSpec(2**64 - 2), False),
        (np.int8(-128), np.int8(127), ErrorSpec(1), False),
        (F64(-3), F64(3 * (2**53 - 4)), ErrorSpec(rel=2.0**53 - 3), True),  # equal, past float64
        (F64(-3), F64(3 * (2**53 - 4)), ErrorSpec(rel=2.0**53 - 4), False),
        (np.uint8(3), np.uint8(2), ErrorSpec(1), True),  # abs applies to integers
        (np.int32(1000), np.int32(1001), ErrorSpec(0.99, 1, ulp=5), False),  # nothing else does
        (np.int8(3), np.int8(4), ErrorSpec(allow_integer_rounding_difference=True), True),
        (np.int8(3), np.int8(5), ErrorSpec(allow_integer_rounding_difference=True), False),
        (np.int8(3), np.int8(5), ErrorSpec(2, allow_integer_rounding_difference=True), True),
        (F32(3), F32(4), ErrorSpec(allow_integer_rounding_difference=True), False),
        (np.True_, np.False_, ErrorSpec(INF, allow_integer_rounding_difference=True), False),
        (F32(NAN), F32(1), ErrorSpec(relaxed_nans=True), True),
        (F32(NAN), F32(INF), ErrorSpec(relaxed_nans=True), True),
        (F32(1), F32(NAN), ErrorSpec(relaxed_nans=True), False),
        (F32(INF), F32(1), ErrorSpec(relaxed_nans=True), False),
        (F32(3.4e38), F32(INF), ErrorSpec(rel=0.01, fewer_infs_ok=True), True),
        (F32(-3.4e38), F32(-INF), ErrorSpec(rel=0.01, fewer_infs_ok=True), True),
        (F32(3.4e38), F32(-INF), ErrorSpec(rel=0.01, fewer_infs_ok=True), False),
        (F32(1), F32(INF), ErrorSpec(rel=0.01, fewer_infs_ok=True), False),
        (F32(INF), F32(3.4e38), ErrorSpec(rel=0.01, fewer_infs_ok=True), False),
        (F32(INF), F32(INF), ErrorSpec(fewer_infs_ok=True), True),
        (np.complex64(100 + 1j), np.complex64(100 + 2j), ErrorSpec(rel=0.1), False),
        (np.complex64(1 + 1j), np.complex64(2 + 2j), ErrorSpec(1), True),
    ],
)
def test_verdict(expected, actual, spec, ok):
    assert compare(expected, actual, spec).ok is ok


BF16_STEP = LowPrecisionFPErrorSpec("bfloat16", 1)


@pytest.mark.parametrize(
    "spec",
    [
        ErrorSpec(INF),
        ErrorSpec(rel=INF),
        ErrorSpec(ulp=INF),
        ErrorSpec(low_precision_fp_error_spec=LowPrecisionFPErrorSpec("bfloat16", 2**20)),
    ],
    ids=repr,
)
def test_no_bound_excuses_a_nan_or_an_infinity(spec):
    values = F32([1, INF, -INF, NAN])
    assert failing(*all_pairs(values, values), spec) == [i for i in range(16) if i % 5]


def test_nans_with_other_bits_differ_only_on_request():
    first, second = np.uint32([0x7FC00000, 0x7FC00001]).view(F32)
    assert compare(first, second, ErrorSpec())
    assert compare(first, first, ErrorSpec(all_nans_are_equivalent=False))
    assert not compare(first, second, ErrorSpec(all_nans_are_equivalent=False))
    assert not compare(first, second, ErrorSpec(relaxed_nans=True, all_nans_are_equivalent=False))


def test_low_precision_steps():
    spec = ErrorSpec(low_precision_fp_error_spec=BF16_STEP)
    assert failing(F32([1, 1, 0, 1]), F32([1.01, 1.012, -0.0, 0.997]), spec) == [1]
    assert compare(F32(1), F32(2), ErrorSpec(1, low_precision_fp_error_spec=BF16_STEP))


@pytest.mark.parametrize("narrow", ["float16", "float8_e4m3fn", "float4_e2m1fn"])
def test_values_that_overflow_the_low_precision_type_are_not_near(narrow):
    spec = ErrorSpec(low_precision_fp_error_spec=LowPrecisionFPErrorSpec(narrow, 1))
    largest = float(dtypes.finfo(dtypes.element_type(narrow)).max)
    assert failing(F32([1e6, largest, 1e6]), F32([1e9, 1e9, largest]), spec) == [0, 1, 2]


@every_type
def test_equality_is_bitwise(dtype):
    values = corner_values(dtype, 16)
    expected, actual = all_pairs(values, values)
    wrong = [i for i in range(256) if expected[i : i + 1].tobytes() != actual[i : i + 1].tobytes()]
    assert failing(expected, actual, None) == wrong


def test_equality_across_types_compares_values_and_the_sign_of_zero():
    expected, actual = F64([0.5, NAN, 0.0, 0.1, INF, -0.0]), F32([0.5, -NAN, -0.0, 0.1, INF, -0.0])
    assert failing(expected, actual, None) == [2, 3]
    assert failing(np.complex64([1, 1 + 1j]), F32([1, 1]), None) == [1]
    assert failing(F32([1, 1]), np.complex64([1, 1 + 1j]), ErrorSpec(0.5)) == [1]


def test_an_array_bounds_each_element():
    zeros, ones = np.zeros((2, 3), F32), np.ones((2, 3), F32)
    assert failing(zeros, ones, ErrorSpec([[1, 2, 0.5], [0, 1, 1]])) == [2, 3]
    assert failing(zeros, ones, ErrorSpec(np.array([1, 0, 1]))) == [1, 4]
    assert failing(zeros.astype(int), ones.astype(int), ErrorSpec([1.5, 0.5, INF])) == [1, 4]
    assert failing(F32([1]), F32([-1e-30]), ErrorSpec([1.0])) == [0]  # the error rounds to 1
    with pytest.raises(ValueError, match=r"shape \(2,\), which does not broadcast to \(2, 3\)"):
        compare(zeros, zeros, ErrorSpec([1, 1]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16", "complex64"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: x[::-1].copy()[::-1]])
def test_every_block_is_read_whatever_the_strides(dtype, layout):
    expected = np.ones((3, BLOCK + 5), dtypes.element_type(dtype))
    wrong = [0, BLOCK - 1, BLOCK, 2 * BLOCK + 7, expected.size - 1]
    actual = expected.copy()
    actual.reshape(-1)[wrong] = 4
    for spec in None, ErrorSpec(1), ErrorSpec(np.ones(BLOCK + 5)):
        assert failing(expected, layout(actual), spec) == wrong


def test_a_mismatch_is_found_among_many_suspects_that_pass():
    expected = np.zeros(3 * BLOCK, F32)
    actual = np.ones_like(expected)
    actual[[5, -2]] = 2
    assert failing(expected, actual, ErrorSpec(1)) == [5, expected.size - 2]
