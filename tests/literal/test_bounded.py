"""The verdicts that `compare` gives against a Bounded."""

import numpy as np
import pytest

from literal import Bounded, LiteralTestUtil, assert_near, compare, golden

F32 = np.float32
VALUES = np.linspace(1, 2, 100)
SIGNS = np.resize([1, -1], 100)


def verdict(expected, actual):
    result = compare(expected, np.asarray(actual, expected.dtype))
    assert result.ok == (result.verdict == "match")
    return result.verdict


def test_each_element_has_its_own_tolerance():
    expected = Bounded([8, 8], [0.5, 0.125], F32)
    assert verdict(expected, [8.5, 8.125]) == "match"
    assert verdict(expected, [8.125, 8.5]) == "mismatch"


def test_the_value_is_not_rounded_to_the_declared_type():
    assert verdict(Bounded(np.float64(0.1), 1e-10, F32), 0.1) == "mismatch"


def test_the_declared_type_and_the_shape_must_match():
    expected = Bounded([1, 2], 0.01, F32)
    assert "types differ" in str(compare(expected, np.float64([1, 2])))
    assert "shapes differ" in str(compare(expected, F32([[1, 2]])))


def test_the_report_is_in_multiples_of_the_tolerance():
    lines = str(compare(Bounded([8, 8], [0.5, 0.125], F32), F32([9, 8.5]))).splitlines()
    first = lines.index("Worst in multiples of the tolerance:") + 2
    assert [(line.split()[0], line.split()[-1]) for line in lines[first : first + 2]] == [
        ("[1]", "4"),
        ("[0]", "2"),
    ]


def test_errors_that_are_each_allowed_can_fail_together():
    expected = Bounded(VALUES, 0.01, F32, rms_limit=0.25)
    assert verdict(expected, VALUES + 0.002 * SIGNS) == "match"
    assert "the RMS error is 0.3 of it" in str(compare(expected, F32(VALUES + 0.003 * SIGNS)))


@pytest.mark.parametrize(("shift", "way"), [(0.002, "large"), (-0.002, "small")])
def test_a_bias_fails_where_scatter_of_its_size_passes(shift, way):
    expected = Bounded(VALUES * SIGNS, 0.01, F32, bias_limit=0.1)
    assert verdict(expected, VALUES * SIGNS + shift) == "match"
    assert f"too {way} by 0.2" in str(compare(expected, F32((VALUES + shift) * SIGNS)))


@pytest.mark.parametrize(
    ("expected", "actual", "reason"),
    [
        (Bounded(VALUES, 0.6, F32), VALUES, "too wide"),
        (Bounded(VALUES, 1.1, F32, rms_limit=0.01), VALUES, "too wide"),
        (Bounded([1, 1, 1], [0.01, 0.01, 2], F32), [1, 1, 0.7], "far off"),
        (Bounded([1, 2], [0.01, np.inf], F32), [1, np.nan], "no tolerance"),
        (Bounded([np.nan] * 2, 0, F32), [np.nan] * 2, "NaN throughout"),
        (Bounded([1, 1, 1], [0.01, 0.01, 2], F32), [1, 1, 0], "far off"),
        (Bounded([1, 1], 0, np.int32, alternatives=[[0, 0]]), [1, 1], "all zeros would pass"),
        (Bounded([1, 5], 0, np.int32, alternatives=[[1, 6]]), [1, 7], "near-ties"),
    ],
)
def test_what_proves_nothing_is_inconclusive_and_fails(expected, actual, reason):
    assert verdict(expected, actual) == "inconclusive"
    with pytest.raises(AssertionError, match=f"Inconclusive: .*{reason}"):
        assert_near(expected, np.asarray(actual, expected.dtype))


def test_a_mismatch_outranks_an_inconclusive_leaf():
    expected = Bounded(1, 9, F32), Bounded(1, 0.01, F32)
    assert compare(expected, (F32(1), F32(2))).verdict == "mismatch"


def test_a_near_tie_may_fall_either_way_but_only_there():
    expected = Bounded([3, 7], 0, np.int32, alternatives=[[3, 9]])
    assert verdict(expected, [3, 7]) == verdict(expected, [3, 9]) == "match"
    assert verdict(expected, [9, 7]) == verdict(expected, [9, 8]) == "mismatch"


def test_overflow_passes_only_where_the_tolerance_reaches_it():
    assert verdict(Bounded([65500, 1], [100, 0], np.float16), [np.inf, 1]) == "match"
    assert verdict(Bounded(65500, 100, np.float16), -np.inf) == "mismatch"
    assert verdict(Bounded(65000, 100, np.float16), np.inf) == "mismatch"
    assert verdict(Bounded(65000, 100, np.float16), np.nan) == "mismatch"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": -1}, "0 or more"),
        ({"tolerance": np.nan}, "0 or more"),
        ({"tolerance": [1, 1, 1]}, "does not broadcast"),
        ({"rms_limit": 0}, "rms_limit"),
        ({"bias_limit": 2}, "bias_limit"),
        ({"distinct_axis": 1}, "no axis"),
        ({"scale": np.inf}, "scale"),
        ({"alternatives": [1, 2]}, "stack of arrays"),
    ],
)
def test_bad_fields_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Bounded(**{"value": [1, 2], "tolerance": 0.1, "dtype": F32} | options)


def test_a_near_tie_may_fall_on_an_infinity():
    expected = Bounded([1, -np.inf, 1], 0.01, F32, alternatives=[[-np.inf, 2, 1]])
    assert verdict(expected, [-np.inf, 2.005, 1]) == verdict(expected, [1, -np.inf, 1]) == "match"
    assert verdict(expected, [1, -np.inf, -np.inf]) == "mismatch"


def test_reordered_indices_may_not_repeat_even_from_a_golden(tmp_path):
    made = Bounded([[4, 3], [3, 4]], 0, np.int32, alternatives=[[[3, 4], [3, 4]]], distinct_axis=1)
    golden.save(tmp_path / "g.safetensors", {"y": made})
    for expected in made, golden.load(tmp_path / "g.safetensors")["y"]:
        assert verdict(expected, [[3, 4], [3, 4]]) == "match"
        assert "3 appears twice along axis 1" in str(compare(expected, np.int32([[3, 3], [3, 4]])))


def test_equal_takes_no_tolerance():
    with pytest.raises(TypeError, match="has a tolerance"):
        LiteralTestUtil.Equal(Bounded([1], 0.01, F32), F32([1.005]))


def test_an_inconclusive_truth_is_not_exported(cli, tmp_path):
    golden.save(tmp_path / "g.safetensors", {"y": Bounded(VALUES, 9, F32)})
    done = cli("export", tmp_path / "g.safetensors", "--format", "c", "--out", tmp_path / "g.h")
    assert (done.status, "too wide" in done.err, (tmp_path / "g.h").exists()) == (2, True, False)


def test_exact_and_infinite_elements_do_not_dilute_the_rms_error():
    value, tolerance = np.r_[VALUES, VALUES, [np.inf] * 100], np.repeat([0.01, 0, 0.01], 100)
    actual = F32(value + np.r_[0.003 * SIGNS, np.zeros(200)])
    expected = Bounded(np.r_[VALUES, actual[100:]], tolerance, F32, rms_limit=0.25)
    assert "the RMS error is 0.3 of it" in str(compare(expected, actual))
    assert verdict(expected, expected.value) == "match"


def test_equal_limits_still_apply():
    expected = Bounded(VALUES, 0.01, F32, rms_limit=0.25, bias_limit=0.25)
    assert verdict(expected, VALUES + 0.003 * SIGNS) == "mismatch"


@pytest.mark.parametrize(("wide", "outcome"), [(49, "match"), (50, "inconclusive")])
def test_half_of_the_tolerances_must_be_narrow(wide, outcome):
    tolerance = np.where(np.arange(100) < wide, 0.6, 0.01)
    assert verdict(Bounded(VALUES, tolerance, F32), VALUES) == outcome


def test_a_tolerance_is_wide_beside_the_typical_element_and_as_the_rms_limit_leaves_it():
    small = np.r_[VALUES * 1e-3, VALUES[:10]]
    assert verdict(Bounded(small, 0.1, F32, scale=1), small) == "match"
    assert verdict(Bounded(VALUES, 0.45, F32, rms_limit=0.2), VALUES) == "match"
    assert Bounded([0, 0, 0, np.inf, np.inf, 0.25, 0.5, 4], 0.1, F32).scale == 0.5
    assert Bounded([0], 0.1, F32).scale == 0


def test_some_nans_and_some_near_ties_beside_zero_leave_the_rest_to_prove_it():
    assert verdict(Bounded([np.nan, 1], 0.01, F32), [np.nan, 1]) == "match"
    assert verdict(Bounded([1, 5], 0, np.int32, alternatives=[[0, 5]]), [0, 5]) == "match"
    mostly_zero = Bounded([1, 0], 0, np.int32, alternatives=[[0, 0], [1, 0]])
    assert verdict(mostly_zero, [1, 0]) == "inconclusive"


def test_a_bool_may_be_either_only_where_its_tolerance_says_so():
    expected = Bounded([True, False, True], 0, bool, alternatives=[[True, True, True]])
    assert verdict(expected, [True, True, True]) == "match"
    assert "of bool[3] outside" in str(compare(expected, np.array([False, True, False])))
