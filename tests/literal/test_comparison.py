import json
import subprocess
import sys
from collections import namedtuple

import jax.numpy as jnp
import numpy as np
import pytest

from literal import Bounded, ErrorSpec, assert_equal, assert_near, compare

F32 = np.float32
LOOSE = ErrorSpec(1e30)


@pytest.mark.parametrize(
    ("expected", "actual", "words"),
    [
        (3, [], "shapes differ"),
        ([], 3, "shapes differ"),
        (F32([1, 1]), F32(1), r"expected float32\[2\], actual float32\[\]"),
        (F32([[1, 1]]), F32([1, 1]), "shapes differ"),
        (np.zeros((0, 2)), np.zeros((0, 3)), "shapes differ"),
        (np.float64([1]), F32([1]), r"types differ: expected float64\[1\], actual float32\[1\]"),
        (np.int32([1]), F32([1]), "types differ"),
        ([np.float64([1])], [F32([1])], r"at \[0\]: the types differ"),
        ([1.5], np.int32([1]), "int32 cannot hold 1.5"),
        ([0, 256], np.uint8([0, 0]), r"uint8 cannot hold 256 \(at index \[1\]\)"),
        (np.uint8([255]), [-1], "actual takes the other side's type, but uint8 cannot hold -1"),
        ([2**70], np.int64([0]), "int64 cannot hold"),
        ([1e39], F32([np.inf]), "float32 cannot hold 1e"),
        ([10**400], np.float64([np.inf]), "float64 cannot hold"),
        ([np.inf], jnp.array([np.nan], jnp.float8_e4m3fn), "cannot hold inf"),
        ([100], jnp.array([6], jnp.float4_e2m1fn), "cannot hold 100"),
        ([2], np.array([True]), "bool cannot hold 2"),
        ([1 + 1j], F32([1]), "float32 cannot hold"),
        ((1.0, 2.0), F32([1, 2]), "expected a tuple of 2, but actual is an array"),
        ((1, 2), (1, 2, 3), "a tuple of 2, but actual is a tuple of 3"),
        ([F32([1])], [], "a list of 1, but actual is a list of 0"),
        ({"a": 1}, {}, r"at \['a'\]: expected has this entry"),
        ({}, {"a": 1}, r"at \['a'\]: actual has this entry"),
        (F32(1), None, "actual is None"),
        ({}, (), "expected a dict"),
    ],
)
def test_a_differing_form_fails_under_any_bound(expected, actual, words):
    with pytest.raises(AssertionError, match=words):
        assert_near(expected, actual, LOOSE)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (2**53, 2**53 + 1),
        ([2**53 + 1, 1.0], np.int64([2**53, 1])),
        ([2**63 + 1, 1], np.uint64([2**63, 1])),
        ([2**53 + 1], [2.0**53]),
        ([2**63 + 1, 1], [2**63, 1]),
        (1.0, 1.0 + 1e-12),
    ],
)
def test_python_numbers_are_not_rounded_into_agreement(expected, actual):
    assert not compare(expected, actual, ErrorSpec())
    assert compare(expected, actual, ErrorSpec(1))


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        ([0.1, 2], F32([0.1, 2])),
        (jnp.array([0.1], jnp.bfloat16), [0.1]),
        ([1, 0], np.array([True, False])),
        ([3.0], np.int8([3])),
        ([1, 2], [1.0, 2.0]),
        ([1e300, np.nan], [1e300, np.nan]),
        ([], np.zeros(0, np.int8)),
        (np.array([1.5], ">f4"), np.array([1.5], "<f4")),
        (np.arange(6).reshape(2, 3).T, np.array([[0, 3], [1, 4], [2, 5]])),
        ({"a": (F32(1), None), "b": [F32([1])]}, {"b": [jnp.ones(1)], "a": (1, None)}),
    ],
)
def test_equal(expected, actual):
    assert assert_equal(expected, actual) is None


def test_a_wider_reference_is_admitted_on_request_and_not_rounded():
    assert compare(np.float64(0.1), F32(0.1), ErrorSpec(2e-9), check_dtype=False)
    assert not compare(np.float64(0.1), F32(0.1), ErrorSpec(1e-9), check_dtype=False)
    assert not compare(np.ones(2), F32(1), LOOSE, check_dtype=False)


def test_a_failure_names_its_path():
    State = namedtuple("State", "step weights")
    result = compare(
        {"opt": State(1, [F32([1]), F32([2])]), "x": 1},
        {"opt": State(1, [F32([1]), F32([3])]), "x": 2},
    )
    assert [failure.path for failure in result.failures] == ["['opt'].weights[1]", "['x']"]
    assert str(result).startswith("Mismatch at ['opt'].weights[1]: 1 of 1")
    assert (result.element_count, result.mismatch_count) == (4, 2)


def test_named_tuples_must_have_the_same_fields():
    first, second = namedtuple("First", "a b"), namedtuple("Second", "b a")
    assert not compare(first(1, 2), second(1, 2))
    assert compare(first(1, 2), (1, 2))


MASKED = np.ma.array([1.0, 2.0], mask=[False, True])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.ones(2), MASKED), "masked"),
        ((MASKED, np.ones(2)), "masked"),
        (([MASKED], np.ones((1, 2))), "masked"),
        ((None, None), "nothing to compare"),
        (("a", "a"), "cannot compare a str"),
        ((np.array(["a"]), np.array(["a"])), "not an element type"),
        (([None], np.ones(1)), "expected a number, got NoneType"),
        ((1.0, 1.0, 1e-3), "must be an ErrorSpec"),
        ((F32(1), Bounded(1, 0, F32)), "pass it first"),
        ((Bounded(1, 0, F32), F32(1), LOOSE), "brings its own tolerance"),
    ],
)
def test_misuse_is_a_type_error(arguments, words):
    with pytest.raises(TypeError, match=words):
        compare(*arguments)


def test_equality_never_takes_a_tolerance():
    with pytest.raises(TypeError, match="use assert_near"):
        assert_equal({"a": Bounded(1, 0.1, F32)}, {"a": F32(1.01)})


def test_ragged_or_endless_values_are_refused():
    with pytest.raises(ValueError, match="ragged"):
        compare([[1], [1, 2]], np.ones((2, 2)))
    endless_list, endless_dict = [], {}
    endless_list += [endless_list, endless_list]
    endless_dict.update(a=endless_dict, b=endless_dict)
    for sides in (endless_list,) * 2, (endless_list, np.ones(1)), (endless_dict,) * 2:
        with pytest.raises(ValueError, match="nested more than 64 deep"):
            compare(*sides)


def test_the_result_is_true_only_for_a_match():
    match, mismatch = compare([1, 2], [1, 2]), compare([1, 2], [1, 3])
    assert (bool(match), match.ok, match.verdict) == (True, True, "match")
    assert (bool(mismatch), mismatch.ok, mismatch.verdict) == (False, False, "mismatch")
    assert str(match) == "Match: 2 elements"


def test_json_is_strict():
    expected = {"x": F32([1, np.inf, 0]), "z": np.complex64(1), "n": 1}
    actual = {"x": F32([np.nan, 1, 1]), "z": np.complex64(1j), "n": [1]}
    result = json.loads(
        json.dumps(compare(expected, actual, ErrorSpec()).to_json(), allow_nan=False)
    )
    assert (result["ok"], result["mismatches"]) == (False, 4)
    x, z, n = result["failures"]
    assert [(w["expected"], w["actual"]) for w in x["worst"]] == [(1, "nan"), ("inf", 1), (0, 1)]
    assert z["worst"][0]["actual"] == [0, 1]
    assert "shapes differ" in n["reason"]


def test_inputs_are_left_alone_and_may_be_reused():
    expected, actual = F32([1, 2, 3]), F32([1, 5, 3])
    expected.flags.writeable = False
    result = compare(expected, actual, ErrorSpec(0.1, 0.1))
    assert actual.tolist() == [1, 5, 3]
    actual[:] = expected
    assert result.to_json()["failures"][0]["worst"][0]["actual"] == 5


def test_importing_loads_no_extra():
    code = (
        "import sys, literal, refutil.cli; "
        "print({'jax', 'pytest', 'matplotlib', 'scipy', 'ai_edge_litert'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("empty", [{}, (), [], {"a": {}}, [[], []], (None,)], ids=repr)
def test_two_empty_collections_prove_nothing(empty):
    result = compare(empty, empty)
    assert (result.ok, result.verdict) == (False, "inconclusive")
    assert "nothing was compared" in str(result)
    assert compare((empty, 1), (empty, 1))
    assert compare(np.zeros((0, 2)), np.zeros((0, 2)))
