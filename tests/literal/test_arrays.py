import copy

import jax.numpy as jnp
import numpy as np
import pytest

from literal import Array, Array2D, Array3D, Array4D, MakeLinspaceArray2D, assert_equal, dtypes


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (Array2D(), np.zeros((0, 0), np.float32)),
        (Array4D(), np.zeros((0, 0, 0, 0), np.float32)),
        (Array2D(2, 3), np.zeros((2, 3), np.float32)),
        (Array2D(1, 2, 7), np.int32([[7, 7]])),
        (Array3D(1, 1, 2, 0.5), np.float32([[[0.5, 0.5]]])),
        (Array4D(1, 1, 2, 1, [1.0, 2.0]), np.float32([[[[1], [2]]]])),
        (Array2D([[1, 2.5]]), np.float32([[1, 2.5]])),
        (Array2D([[True]]), np.array([[True]])),
        (Array2D(np.float64([[0.1]])), np.float64([[0.1]])),
        (Array2D([[0.1]], dtype="float64"), np.float64([[0.1]])),
        (Array2D(jnp.ones((1, 2), jnp.bfloat16)), np.ones((1, 2), jnp.bfloat16)),
        (Array([2, 3]), np.zeros((2, 3), np.float32)),
        (Array([2], 5), np.int32([5, 5])),
        (Array([2.0, 3.0]), np.float32([2, 3])),
        (Array(np.int8([2, 3])), np.int8([2, 3])),
    ],
)
def test_constructors(array, expected):
    assert_equal(expected, array)


def test_accessors():
    a = Array4D(2, 3, 4, 5)
    a[1, 2, 3, 4] = 9
    assert (a.n1(), a.n2(), a.n3(), a.n4()) == (2, 3, 4, 5) == a.dimensions()
    assert (a.planes(), a.depth(), a.height(), a.width()) == (2, 3, 4, 5)
    assert (a.dim(2), a.num_dimensions(), a.num_elements()) == (4, 4, 120)
    assert a(1, 2, 3, 4) == a.data()[-1] == 9
    assert (Array2D(2, 3).height(), Array2D(2, 3).width(), Array3D(2, 3, 4).n3()) == (2, 3, 4)
    for indices in (0, 0), (0, 0, 0, 5), (0, 0, 0, -1):
        with pytest.raises(IndexError):
            a(*indices)


def test_a_container_owns_its_values():
    source = np.zeros((2, 2))
    a = Array2D(source)
    others = copy.copy(a), a.Slice((0, 0), (2, 2)), np.array(a), source
    a.Fill(1)
    assert not any(np.any(other) for other in others)


def test_equality_is_numeric():
    assert Array2D([[0.0, 1.0]]) == Array2D([[-0.0, 1.0]]) == Array2D([[0, 1]])
    assert Array2D([[0.1]]) == [[0.1]]
    assert Array2D([[np.nan]]) != Array2D([[np.nan]])
    assert Array2D(1, 2) != Array2D(2, 1)
    assert Array2D([[1]]) != [[1.5]]
    assert Array2D([[np.inf]]) != [[1e300]]
    assert Array2D(np.int64([[2**53 + 1]])) != Array2D(np.float64([[2**53]]))


def test_text():
    assert Array2D([[0.1, 2], [3, 4]]).ToString() == "[[0.1, 2.0],\n [3.0, 4.0]]"
    assert Array2D(50, 50, 7).ToString().count("7") == 2500
    assert repr(Array2D(2, 0)) == "Array2D(2, 0, dtype='float32')"
    assert repr(Array2D([[1, 2]])) == "Array2D([[1, 2]], dtype='int32')"


def test_each():
    seen = []
    Array2D([[5, 6]]).Each(lambda *args: seen.append(args))
    Array3D([[[7]]]).Each(lambda *args: seen.append(args))
    assert seen == [(0, 0, 5), (0, 1, 6), ((0, 0, 0), 7)]


def test_slices_and_reshapes():
    a = Array2D([[1, 2, 3], [4, 5, 6]])
    assert a.Slice((0, 1), (2, 3)) == Array2D([[2, 3], [5, 6]])
    assert a.Slice((1, 2), (3, 4), 0) == [[6, 0], [0, 0]]
    a.UpdateSlice(Array2D([[8, 9]]), (1, 1))
    assert a == [[1, 2, 3], [4, 8, 9]]
    a.TransposeDimensions((1, 0))
    assert a.data().tolist() == [1, 4, 2, 8, 3, 9]
    a.Reshape((1, 6))
    a.SetValues(range(6))
    assert a == [[0, 1, 2, 3, 4, 5]]
    cube = Array3D(2, 3, 4)
    cube.TransposeDimensions((2, 0, 1))
    assert cube.shape == (4, 2, 3)


@pytest.mark.parametrize(
    ("array", "method", "arguments", "flat"),
    [
        (Array2D(1, 2), "Fill", [0.5], [0.5, 0.5]),
        (Array2D(2, 2), "FillIota", [1.5], [1.5, 2.5, 3.5, 4.5]),
        (Array2D(0, 2), "FillIota", [1], []),
        (Array2D(1, 3, dtype="int8"), "FillIota", [126], [126, 127, -128]),
        (Array2D(1, 3, dtype="int4"), "FillIota", [6], [6, 7, -8]),
        (Array2D(1, 4, dtype="bfloat16"), "FillIota", [255], [255, 256, 256, 256]),
        (Array2D(1, 4, dtype="float16"), "FillIota", [2047], [2047, 2048, 2048, 2048]),
        (Array2D(1, 5), "FillRepeatedIota", [10, 2], [10, 11, 10, 11, 10]),
        (Array2D(1, 3, dtype="uint8"), "FillWithMultiples", [200], [0, 200, 144]),
        (Array2D(2, 3), "FillUnique", [], [0, 1, 2, 4, 5, 6]),
        (Array2D(2, 1, dtype="uint64"), "FillUnique", [2**63], [2**63, 2**63 + 1]),
        (Array3D(1, 2, 4), "FillUnique", [], [0, 1, 2, 3, 4, 5, 6, 7]),  # XLA repeats 2 and 3
        (Array3D(2, 1, 3), "FillUnique", [10], [10, 11, 12, 14, 15, 16]),
        (Array4D(2, 1, 1, 2), "FillWithYX", [[[1, 2]]], [1, 2, 1, 2]),
        (Array4D(2, 2, 1, 2), "FillWithZY", [[[1], [2]]], [1, 1, 2, 2, 1, 1, 2, 2]),
        (Array4D(2, 1, 1, 2), "FillWithPZ", [[[1], [2]]], [1, 1, 2, 2]),
        (Array4D(2, 2, 1, 2), "FillWithMinorDimNum", [], [0, 0, 1, 1, 2, 2, 3, 3]),
    ],
)
def test_fills(array, method, arguments, flat):
    getattr(array, method)(*arguments)
    assert_equal(flat, array.data())


def filled(method, *arguments, dtype="float32", **options):
    array = Array2D(100, 100, dtype=dtype)
    getattr(array, method)(*arguments, **options)
    return array.data()


def test_random_fills():
    draws = filled("FillRandom", 2, 10, dtype="float64")
    assert (round(draws.mean()), round(draws.std())) == (10, 2)
    assert_equal(draws.astype(np.float32), filled("FillRandomDouble", 2, 10, 12345))
    assert_equal(draws.astype(np.int8), filled("FillRandom", 2, 10, dtype="int8"))
    assert_equal(draws > 10, filled("FillRandom", 2, dtype="bool"))
    assert not np.array_equal(filled("FillRandom", 1), filled("FillRandom", 1, seed=1))
    assert set(filled("FillRandomUniform", -8, 7, dtype="int4").tolist()) == set(range(-8, 8))
    assert filled("FillRandomUniform", 0, 2**64 - 1, dtype="uint64").max() > 2**63
    assert set(filled("FillRandomBool", dtype="bool").tolist()) == {False, True}


@pytest.mark.parametrize(
    ("start", "to", "dtype", "expected"),
    [
        (0, 1, "int32", [[0, 0, 0], [0, 0, 1]]),  # as in XLA's dot test
        (-3.5, 4, "int8", [[-3, -2, 0], [1, 2, 4]]),
        (9.9, -0.5, "uint4", [[9, 7, 5], [3, 1, 0]]),
    ],
)
def test_an_integer_linspace_truncates_each_value(start, to, dtype, expected):
    assert_equal(Array2D(expected, dtype=dtype), MakeLinspaceArray2D(start, to, 2, 3, dtype=dtype))


def test_an_integer_linspace_must_fit_its_type():
    with pytest.raises(ValueError, match="int8 cannot hold 200"):
        MakeLinspaceArray2D(0, 200, 1, 2, dtype="int8")


def test_linspace():
    assert_equal(np.float32([[1, 1.5, 2], [2.5, 3, 3.5]]), MakeLinspaceArray2D(1, 3.5, 2, 3))
    assert_equal([[9]], MakeLinspaceArray2D(1, 9, 1, 1))
    assert MakeLinspaceArray2D(1, 9, 0, 3).shape == (0, 3)


@pytest.mark.parametrize("dtype", dtypes.ELEMENT_TYPES, ids=str)
def test_every_element_type(dtype):
    one = -1 if dtype.name == "int1" else 1
    a = Array2D(1, 1, one, dtype=dtype)
    a.FillIota(one)
    assert (a.dtype, a(0, 0)) == (dtype, one)
    assert "1" in a.ToString() or "True" in a.ToString()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda a: Array2D([1, 2]), "must have rank 2"),
        (lambda a: Array2D([[1], [2, 3]]), "ragged"),
        (lambda a: Array2D(-1, 2), "negative"),
        (lambda a: Array2D([[2**31]]), "int32 cannot hold"),
        (lambda a: Array4D(1, 1, 2, 2, [1, 2, 3]), "needs 4 values"),
        (lambda a: a.Fill(128), "int8 cannot hold 128"),
        (lambda a: a.__setitem__((0, 0), 1.5), "int8 cannot hold 1.5"),
        (lambda a: a.FillUnique(126), "int8 cannot hold 129"),
        (lambda a: a.FillRandom(1e6), "int8 cannot hold"),
        (lambda a: a.FillRandomUniform(0, 128), "max_value: int8 cannot hold"),
        (lambda a: a.FillRandomUniform(2, 1), "exceeds"),
        (lambda a: a.FillRepeatedIota(0, 0), "at least 1"),
        (lambda a: a.SetValues([1]), "needs 4 values"),
        (lambda a: a.Slice((0, 0), (2, 3)), "no slice"),
        (lambda a: a.UpdateSlice([[1, 2]], (0, 1)), "no slice"),
        (lambda a: a.Reshape((4,)), "cannot reshape"),
        (lambda a: a.TransposeDimensions((0, 0)), "not a permutation"),
        (lambda a: Array4D(1, 1, 2, 2).FillWithYX([[1, 2]]), r"shape \(2, 2\)"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(action, message):
    a = Array2D(2, 2, 7, dtype="int8")
    with pytest.raises(ValueError, match=message):
        action(a)
    assert a == [[7, 7], [7, 7]]
