"""Samples of float64, which take a reference more precise than float64."""

import json
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

from literal import dtypes
from refutil import extended_precision, sweep
from refutil.cli import main
from refutil.sweep import Kind
from refutil.sweep.float64 import scores_in_float64
from refutil.sweep.inputs import Inputs
from refutil.sweep.multiprecision import mpmath_values, nearest_float64
from refutil.sweep.references import NAMED
from refutil.sweep.scoring import UlpSpec
from refutil.sweep.ties import correctly_rounded
from tests.support.functions import multiprecision

FLOAT64 = np.dtype(np.float64)
needs_long_doubles = pytest.mark.skipif(
    not extended_precision.IS_AVAILABLE, reason="no long doubles"
)


def check(function, max_ulp=0.5, sample=5000, **options):
    return sweep.check(function, "float64", max_ulp=max_ulp, sample=sample, workers=1, **options)


def visited(arity, sample):
    inputs = Inputs(FLOAT64, arity, sample)
    blocks = [block for chunk in inputs.chunks() for block in inputs.blocks(chunk)]
    return np.array(inputs.operands(np.concatenate(blocks)))


@pytest.mark.parametrize("function", [np.sqrt, np.add])
def test_every_input_is_too_many(function):
    with pytest.raises(ValueError, match=r"2\^(64 values|128 pairs): take a sample .* --sample N"):
        check(function, sample=None)


@pytest.mark.parametrize("arity", [1, 2])
def test_a_sample_has_the_special_values_and_varies_every_bit(arity):
    special = dtypes.bits(visited(1, 1))[0]
    assert {0.0, 5e-324, -1.0, 1 - 2**-53, np.finfo(float).max, -np.inf} < {*special.view(float)}
    bits = dtypes.bits(visited(arity, 20_000))
    assert len({*map(tuple, bits.T)}) == 20_000
    is_special = np.isin(bits, special).all(axis=0)
    assert is_special.sum() == len(special) ** arity
    shares = ((bits[:, ~is_special, None] >> np.arange(64, dtype=np.uint64)) & 1).mean(axis=1)
    np.testing.assert_allclose(shares, 0.5, atol=0.02)


@pytest.mark.parametrize(
    "function", [np.sqrt, np.reciprocal, np.floor, np.add, np.multiply, np.divide]
)
def test_ieee_arithmetic_is_correctly_rounded(function):
    result = check(function)
    assert result.ok, result
    assert (result.count, result.exhaustive) == (5000, False)


@pytest.mark.parametrize("has_long_doubles", [True, False])
def test_errors_are_those_of_fractions(has_long_doubles, monkeypatch):
    if not has_long_doubles:
        monkeypatch.setattr(extended_precision, "IS_AVAILABLE", False)
    result = check(np.reciprocal)
    assert 0.49 < result.max_ulp <= 0.5
    result = check(lambda x: 3 * (1 / (3 * x)), reference="reciprocal")
    measured = [case for case in result.worst if case.kind is Kind.MEASURED]
    assert not result.ok
    assert len(measured) == 10
    for case in measured:
        error = abs(Fraction(case.actual) - 1 / Fraction(case.input))
        assert case.confirmed
        assert case.ulp == pytest.approx(error / Fraction(np.spacing(abs(case.expected))), 1e-12)


def test_one_result_that_is_one_ulp_off_is_found():
    target = visited(1, 5000)[0, 1234]
    result = check(
        lambda x: np.where(x == target, np.nextafter(np.sqrt(x), 0), np.sqrt(x)), reference="sqrt"
    )
    assert (result.failures, result.worst[0].input) == (1, target)
    assert {f"{target:.17g}", f"0x{target.view(np.uint64):016x}"} < set(str(result).split())


@pytest.mark.parametrize(
    ("x", "y", "actual", "error", "kind"),
    [
        (1, 2**-53, 1, 0.5, Kind.MEASURED),
        (1, 2**-53, 1 + 2**-52, 0.5, Kind.TIE),
        (1, 2**-53 + 2**-100, 1, 0.5 + 2**-48, Kind.MEASURED),  # a tie in long doubles
        (1, 2**-53 + 2**-100, 1 + 2**-52, 0.5 - 2**-48, Kind.MEASURED),
        (1, -(2**-55), 1, 0.25, Kind.MEASURED),  # the ULP is that below 1
        (1, 2**-54, 1 - 2**-53, 0.75, Kind.MEASURED),
        (0.5, 0.5, 1 - 2**-53, 1, Kind.MEASURED),
        (5e-324, 5e-324, 0, 2, Kind.FLUSHED_RESULT),
        (1e308, 1e308, np.inf, 0, Kind.MEASURED),
        (1e308, 1e308, 1e308, np.inf, Kind.INFINITY),
    ],
)
def test_scores_of_sums(x, y, actual, error, kind):
    x, y, actual = np.float64([[x], [y], [actual]])
    with np.errstate(all="ignore"):
        expected = x.astype(np.longdouble) + y
        scores = scores_in_float64("add", UlpSpec(FLOAT64, 0.5), [x, y], expected, actual)
    assert scores.errors[0] == error
    assert scores.of_kind(kind)[0]


def test_mpmath_is_rounded_once_to_a_subnormal():
    mp = multiprecision()
    assert nearest_float64(mp.ldexp(2.5 + mp.mpf(2) ** -80, -1074)) == (3 * 5e-324, -0.5)
    assert nearest_float64(mp.ldexp(2.5, -1074)) == (2 * 5e-324, 0.5)


@needs_long_doubles
@pytest.mark.parametrize("name", [name for name in NAMED if NAMED[name].mpmath])
def test_each_named_reference_is_good_to_a_small_part_of_a_ulp(name):
    named, rng = NAMED[name], np.random.default_rng(0)
    sizes = np.r_[np.geomspace(1e-300, 1e300, 20), np.geomspace(0.01, 740, 80)]
    operands = [rng.permutation(np.r_[sizes, -sizes]) for _ in range(named.arity)]
    with np.errstate(all="ignore"):
        precise = mpmath_values(name, operands)
        known = [value is not None for value in precise]
        operands = [each[known] for each in operands]
        right, lost = np.array([nearest_float64(each) for each in precise if each is not None]).T
        expected = named.float64(*(each.astype(np.longdouble) for each in operands))
        scores = scores_in_float64(name, UlpSpec(FLOAT64, 4), operands, expected, right)
    assert len(right) > 30
    np.testing.assert_allclose(scores.errors, abs(lost) * np.isfinite(right), atol=2**-7)


@pytest.mark.parametrize(
    "reference", [lambda x: np.sqrt(x), lambda x: np.sqrt(x.astype(np.float64)), np.sqrt]
)
def test_a_reference_of_one_s_own_is_not_rounded(reference):
    result = check(np.sqrt, reference=reference)
    assert result.ok
    assert not result.trusted
    assert result.histogram[0.5] > 2000


def test_a_reference_that_refuses_long_doubles_runs_in_mpmath():
    own, named = (check(scipy.special.erf, 4, 500, reference=x) for x in (scipy.special.erf, "erf"))
    assert own.max_ulp == pytest.approx(named.max_ulp)
    assert own.max_ulp > 0.4


@needs_long_doubles
def test_a_reference_that_cancels_is_refused():
    with pytest.raises(ValueError, match="too inaccurate to judge float64"):
        check(np.expm1, 4, reference=lambda x: np.exp(x) - 1)


def test_a_black_box_is_taken_on_trust_and_may_be_matched_bit_for_bit():
    result = check(np.sin, 0, reference=lambda x: np.sin(np.asarray(x, np.float64)))
    assert result.ok
    assert result.trusted


def test_casts_from_and_to_float64():
    options = {"reference": "identity", "result_dtype": "float32"}
    assert check(lambda x: x.astype(np.float32), **options).ok
    assert not check(lambda x: np.float32(x.astype(np.float16)), **options).ok
    options = {"max_ulp": 0.5, "reference": "sqrt", "result_dtype": "float64"}
    assert sweep.check(lambda x: np.sqrt(x.astype(float)), "uint8", **options).ok
    assert not sweep.check(lambda x: np.sqrt(np.float32(x)).astype(float), "uint8", **options).ok


def test_a_product_that_only_float64_puts_on_a_float32_tie_goes_the_true_way():
    x, y = np.float64([[1 + 2**-24 - 2**-52], [1 + 2**-52]])
    assert x * y == 1 + 2**-24
    rounded = correctly_rounded("multiply", [x, y], x * y, np.dtype(np.float32))
    assert rounded.tolist() == [1 + 2**-23]


@pytest.mark.parametrize(("name", "total"), [("sqrt", 2**64), ("divide", 2**128)])
def test_the_command(name, total, capsys, tmp_path):
    command = f"sweep numpy:{name} --dtype float64 --max-ulp 0.5 --workers 1 --json".split()
    assert main(command) == 2
    assert "--sample" in capsys.readouterr().err
    assert main([*command, "--sample", "3000", "--plot", str(tmp_path / "errors.png")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["dtype"], report["count"], report["total"]) == ("float64", 3000, total)
    assert (tmp_path / "errors.png").stat().st_size
