from collections import namedtuple

import numpy as np
import pytest

from literal import Bounded, ErrorSpec, golden
from literal.testing import golden_paths
from literal.testing.recording import Goldens

F32 = np.float32


@pytest.fixture
def run(tmp_path):
    """Each call stands for one run of a test."""
    return lambda record=False, test="test_x": Goldens(
        tmp_path / "test_a.py", test, record, "--rec"
    )


def test_a_missing_golden_fails_and_says_how_to_create_it(run, tmp_path):
    with pytest.raises(AssertionError, match=r"No golden at .*goldens/test_a/test_x-.*\n.*--rec"):
        run().assert_matches([1])
    assert not list(tmp_path.iterdir())


def test_with_no_spec_it_tests_equality_whatever_was_recorded(run):
    run(record=True).assert_matches(F32([1, 2]), ErrorSpec(0.5))
    run().assert_matches(F32([1, 2.25]), ErrorSpec(0.5))
    with pytest.raises(AssertionError, match=r"(?s)1 of 2 elements.*run with --rec"):
        run().assert_matches(F32([1, 2.25]))


def test_recording_stores_the_reference_and_still_checks(run):
    with pytest.raises(AssertionError, match="1 of 1 elements"):
        run(record=True).assert_matches(F32([3]), reference=lambda: [0.1])
    run().assert_matches(F32([0.1]), reference=lambda: pytest.fail("only recording needs it"))


def test_a_bounded_reference_keeps_its_tolerance(run):
    truth = Bounded([0.1, 0.2], 1e-6, F32)
    run(record=True).assert_matches((F32([0.1, 0.2]),), reference=lambda: (truth,))
    run().assert_matches((F32([0.1000005, 0.2]),))
    with pytest.raises(AssertionError, match="outside their tolerance"):
        run().assert_matches((F32([0.10001, 0.2]),))


def test_nested_values_are_stored_by_path(run, tmp_path):
    value = {"loss": 0.1, "grads": (F32([1]), {"w": np.int8(2)})}
    run(record=True).assert_matches(value)
    (path,) = tmp_path.rglob("*.safetensors")
    assert list(golden.load(path)) == ["grads.0", "grads.1.w", "loss"]
    assert str(tmp_path).encode() not in path.read_bytes()
    for wrong in value | {"loss": 0.1 + 1e-12}, {"loss": 0.1}, value | {"more": 1}:
        with pytest.raises(AssertionError):
            run().assert_matches(wrong)


def test_recording_lists_what_changed_and_by_how_much(run, tmp_path):
    def changes(*arguments):
        goldens = run(record=True)
        goldens.assert_matches(*arguments)
        return [change.partition(": ")[2] for change in goldens.changes]

    assert changes(F32([1, 2])) == ["new"]
    assert changes(F32([1, 2])) == []
    assert changes(F32([1, 3])) == [
        "['value'] changed in 1 of 2 elements, by up to 1 (relative 0.5)"
    ]
    assert changes(F32([1])) == ["['value'] the shapes differ: old float32[2], new float32[1]"]
    assert changes(F32([1]), ErrorSpec(1)) == ["the spec changed from None to ErrorSpec(abs=1)"]
    next(tmp_path.rglob("*.safetensors")).write_bytes(b"?")
    assert changes(F32([1])) == ["replaced a file that could not be read"]


def test_a_change_of_structure_is_listed_as_old_against_new(run):
    matrix = F32([[1, 2, 3], [4, 5, 6]])
    run(record=True).assert_matches({"actual": matrix, "gone": 1, "type": F32(1)})
    (goldens := run(record=True)).assert_matches({"actual": matrix.T, "more": 1, "type": 1})
    assert goldens.changes[0].partition(": ")[2] == (
        "['actual'] the shapes differ: old float32[2,3], new float32[3,2]; new is transposed; "
        "['gone'] old has this entry, but new lacks it; "
        "['type'] the types differ: old float32[], new int64[]; "
        "['more'] new has this entry, but old lacks it"
    )


def test_stored_names_stay_as_earlier_releases_spelled_them(run, tmp_path):
    point = namedtuple("Point", "x y")(1, 2)
    run(record=True).assert_matches({"a[0]": 1, "it's": 1, 2: point, (3, 4): 1})
    (path,) = tmp_path.rglob("*.safetensors")
    assert list(golden.load(path)) == ['"it\'s"', "(3, 4)", "2.x", "2.y", "a[0']"]


def test_no_two_goldens_share_a_file(run, tmp_path):
    tests = ["t[a]", "t[A]", "t[a/b]", "t[a_b]", "t[../..]", "t[é]", "t[è]"]
    tests += [f"t[{'x' * 300}{end}]" for end in "12"]
    for test in tests:
        goldens = run(record=True, test=test)
        for name in None, None, "2", "n", "N":
            goldens.assert_matches(1, name=name)
    paths = list((tmp_path / "goldens" / "test_a").iterdir())
    assert len({path.name.lower() for path in paths}) == 5 * len(tests)


def test_misuse(run):
    goldens = run(record=True)
    goldens.assert_matches(1, name="n")
    with pytest.raises(ValueError, match="already has a golden named 'n'"):
        goldens.assert_matches(2, name="n")
    with pytest.raises(TypeError, match="must be a function"):
        goldens.assert_matches(1, reference=np.ones(1))
    with pytest.raises(ValueError, match="would check nothing"):
        goldens.assert_matches({})
    with pytest.raises(ValueError, match=r"both be stored as 'a\.b'"):
        goldens.assert_matches({"a.b": 1, "a": {"b": 2}})
    with pytest.raises(AssertionError, match="lacks it"):
        goldens.assert_matches({"a": 1}, reference=lambda: {"a": 1, "b": 2})


@pytest.mark.parametrize(
    "value",
    [F32([np.nan] * 3), {"loss": np.nan, "w": F32([1])}, F32([np.inf, np.nan]), [], F32([])],
    ids=repr,
)
def test_a_result_with_no_number_needs_a_reference(value, run, tmp_path):
    with pytest.raises(AssertionError, match=r"cannot be recorded.*`reference`"):
        run(record=True).assert_matches(value)
    assert not list(tmp_path.iterdir())


def test_an_all_nan_golden_holds_only_if_a_reference_gave_it(run, tmp_path):
    nans = F32([np.nan, np.nan])
    run(record=True).assert_matches(nans, reference=lambda: nans)
    run().assert_matches(nans)
    (path,) = tmp_path.rglob("*.safetensors")
    golden.save(path, {"value": nans}, provenance={"source": "the code under test"})
    with pytest.raises(AssertionError, match="proves nothing: 'value' is all NaN"):
        run().assert_matches(nans)


@pytest.mark.parametrize("dropped", [None, "2", "a b", "é?"])
def test_a_golden_that_its_test_no_longer_checks_is_named(dropped, run, tmp_path):
    def check(goldens, names):
        for name in names:
            goldens.assert_matches(1, name=name)
        return goldens.unchecked_message()

    names = [None, None, "2", "a b", "é?"]
    assert not check(run(record=True), names)
    assert not check(run(record=True, test="test_x_2"), [None])
    assert not check(run(), names)
    names.remove(dropped)
    assert check(run(), names).count(str(tmp_path)) == 1


def test_goldens_of_earlier_releases_are_known_by_their_file_names(run, tmp_path):
    test_file = tmp_path / "test_a.py"
    paths = [golden_paths.path_of(test_file, "test_x", label) for label in (1, 3, "a b", "a+b")]
    for path in paths:
        golden.save(path, {"value": 1}, provenance={"source": "the code under test"})
    assert set(golden_paths.recorded_for(test_file, "test_x")) == set(paths[:3])
    assert golden_paths.orphans(test_file, ["test_x"]) == []
    assert set(golden_paths.orphans(test_file, ["test_y"])) == set(paths)
