"""The vectorised scoring against a slow one that works from a list of each type's values."""

import bisect
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from literal import dtypes
from refutil.sweep.scoring import Kind, UlpSpec

SMALL_FLOATS = [
    dtype
    for dtype in dtypes.ELEMENT_TYPES
    if dtypes.is_float(dtype) and dtypes.finfo(dtype).bits in (8, 16)
]
FLOAT32 = np.dtype(np.float32)
MAX, TINY, STEP = float(np.finfo(np.float32).max), 2.0**-126, 2.0**-149


def score(expected, actual, dtype=FLOAT32, max_ulp=1.0, **options):
    with np.errstate(all="ignore"):
        spec = UlpSpec(np.dtype(dtype), max_ulp, **options)
        scores = spec.score(np.array([expected], np.float64), np.array([actual], np.float64))
    return Kind(0 if scores.kinds is None else scores.kinds[0]), scores.errors[0]


def slow_score(expected, actual, sizes, dtype, max_ulp):
    rounded = float(dtypes.round_to(expected, dtype))
    if math.isnan(rounded) or math.isnan(actual):
        both = math.isnan(rounded) and math.isnan(actual)
        return (Kind.MEASURED, 0) if both else (Kind.NAN, math.inf)
    if math.isinf(rounded) or math.isinf(actual):
        return (Kind.MEASURED, 0) if rounded == actual else (Kind.INFINITY, math.inf)
    find = bisect.bisect_left if abs(actual) < abs(expected) else bisect.bisect_right
    above = min(max(find(sizes, abs(expected)), 1), len(sizes) - 1)
    error = float(
        abs(Fraction(actual) - Fraction(expected)) / Fraction(sizes[above] - sizes[above - 1])
    )
    if actual == 0 and abs(expected) < float(dtypes.finfo(dtype).smallest_normal):
        if "fnuz" not in dtype.name and math.copysign(1, actual) != math.copysign(1, expected):
            return Kind.ZERO_SIGN, error
        if rounded != 0 and (error >= 1 or error > max_ulp):
            return Kind.FLUSHED_RESULT, error
    return Kind.MEASURED, error


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_agrees_with_the_slow_scoring(dtype):
    random = np.random.default_rng(0)
    unsigned = f"u{dtype.itemsize}"
    values = dtypes.widen(np.arange(256**dtype.itemsize).astype(unsigned).view(dtype))
    sizes = np.unique(np.abs(values[np.isfinite(values)])).tolist()
    if dtype == ml_dtypes.float8_e8m0fnu:
        sizes.append(2 * sizes[-1])  # its last binade holds one value, so it shows no spacing
    edges = [*sizes[:4], *sizes[-2:], 1.0, dtypes.finfo(dtype).smallest_normal, np.inf, np.nan]
    centres = np.r_[np.repeat(np.array(edges, np.float64), 40), random.choice(sizes, 200)]
    expected = centres * random.choice([1, 1, 1, 0.3, 0.7, 0.999, 1.001, 1.03, 1.1], len(centres))
    expected *= random.choice([1, -1], len(centres))
    moves = random.choice([0, 0, 1, -1, 3, 128 * 256 ** (dtype.itemsize - 1)], len(centres))
    actual = values[(dtypes.bits(dtypes.round_to(expected, dtype)) + moves) % len(values)]
    if sizes[0] == 0:
        actual[::7] = dtypes.widen(dtypes.round_to(np.copysign(0, expected[::7]), dtype))

    with np.errstate(all="ignore"):
        together = UlpSpec(dtype, 0.75).score(expected, actual)
    for row, pair in enumerate(zip(expected.tolist(), actual.tolist(), strict=True)):
        kind, error = slow_score(*pair, sizes, dtype, 0.75)
        wanted = kind, pytest.approx(error, rel=1e-15)
        assert (together.kinds[row], together.errors[row]) == wanted, pair
        assert score(*pair, dtype, 0.75) == wanted, pair  # alone, it may take the fast path


@pytest.mark.parametrize(
    ("expected", "actual", "kind", "error"),
    [
        (1 + 2.0**-25, 1, Kind.MEASURED, 0.25),
        (1, 1 + 2.0**-23, Kind.MEASURED, 1),
        (1, 1 - 2.0**-24, Kind.MEASURED, 1),  # not 0.5, which would pass as correctly rounded
        (MAX + 2.0**102, MAX, Kind.MEASURED, 0.25),
        (MAX + 2.0**102, np.inf, Kind.INFINITY, np.inf),
        (MAX + 2.0**103, MAX, Kind.INFINITY, np.inf),  # the tie rounds to infinity
        (MAX + 2.0**103, np.inf, Kind.MEASURED, 0),
        (1e300, -np.inf, Kind.INFINITY, np.inf),
        (np.inf, np.nan, Kind.NAN, np.inf),
        (np.nan, 0, Kind.NAN, np.inf),
        (np.nan, -np.nan, Kind.MEASURED, 0),
        (-0.0, 0.0, Kind.ZERO_SIGN, 0),
        (-STEP / 4, 0.0, Kind.ZERO_SIGN, 0.25),
        (-8 * STEP, 0.0, Kind.ZERO_SIGN, 8),
        (STEP * 0.75, 0, Kind.MEASURED, 0.75),
        (STEP, 0, Kind.FLUSHED_RESULT, 1),
        (TINY - STEP, 0, Kind.FLUSHED_RESULT, 2**23 - 1),
        (TINY, 0, Kind.MEASURED, 2**23),  # a normal number is not a flush
    ],
)
def test_float32_edges(expected, actual, kind, error):
    assert score(expected, actual) == (kind, error)


def test_a_zero_of_either_sign_is_still_scored():
    assert score(-0.0, 0.0, ignore_zero_sign=True) == (Kind.MEASURED, 0)
    assert score(-8 * STEP, 0.0, ignore_zero_sign=True) == (Kind.FLUSHED_RESULT, 8)


def test_an_integer_result_is_scored_in_units():
    assert score(126.25, 127, np.int8) == (Kind.MEASURED, 0.75)
    assert score(128, -128, np.int8) == (Kind.MEASURED, 256)
    assert score(-0.0, 0, np.int8) == (Kind.MEASURED, 0)
    assert score(np.nan, 0, np.int8) == (Kind.NAN, np.inf)
    assert score(np.inf, 127, np.int8) == (Kind.INFINITY, np.inf)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("ends", [(1.25, 1.75), (1, 1.5), (1.5, 2), (1.5, 2.5)])
def test_a_block_is_scored_as_each_of_its_inputs_is_alone(ends, sign):
    spec = UlpSpec(np.dtype(np.float32), 1)
    expected = sign * np.repeat(np.float64(ends), 2)
    actual = expected + np.tile([-(2.0**-22), 2.0**-22], 2)
    alone = np.abs(actual - expected) / spec.ulps(expected, actual)
    assert spec.score(expected, actual).errors.tolist() == alone.tolist()
