import math
import operator

import numpy as np
import pytest

from literal import Array2D, Array4D, assert_equal
from refutil import ReferenceUtil as R


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("bool", bool), ("int4", int), ("uint64", int), ("bfloat16", float), ("complex64", complex)],
)
def test_callbacks_receive_python_scalars(dtype, kind):
    x, seen = Array2D(2, 3, 1, dtype=dtype), set()

    def record(*values):
        seen.update(map(type, values))
        return values[0]

    assert_equal(x, R.MapArray2D(x, x, record))
    assert_equal(x[0], R.ReduceToRowArray2D(x, 1, record))
    assert_equal(x[:, 0], R.ReduceToColArray2D(x, 1, record))
    assert seen == {kind}


@pytest.mark.parametrize("shape", [(2, 3, 2, 20), (2, 3, 4, 2)])
@pytest.mark.parametrize("f", [np.subtract, operator.sub])
def test_reductions_run_in_row_major_order_whatever_the_order_of_dims(shape, f):
    x = np.random.default_rng(0).normal(size=shape) * 10.0 ** np.arange(shape[-1])
    expected = np.full(shape[-1], 0.1)
    for row in x.reshape(-1, shape[-1]):
        expected -= row
    assert_equal(expected, R.Reduce4DTo1D(x, 0.1, (2, 0, 1), f))


def test_a_map_keeps_its_inputs_type():
    x = Array2D([[1, 4]], dtype="int8")
    assert_equal(Array2D([[1, 2]], dtype="int8"), R.MapArray2D(x, math.sqrt))
    assert_equal(Array2D([[1, 2]], dtype="int8"), R.MapArray2D(x, f=np.sqrt))
    assert_equal(Array2D([[0.0, 1.0]]), R.MapArray2D([[1.0, 3.0]], [[2.0, 2.0]], np.greater))
    assert_equal(Array2D([[1.0]])[0], R.ReduceToColArray2D([[0.0, 3.0]], 0, np.logical_or))
    assert_equal([[250]], R.MapArray2D(np.uint8([[5]]), np.invert))


@pytest.mark.parametrize(
    ("dtype", "x", "y", "functions"),
    [
        ("int8", 100, 100, (np.add, operator.add)),
        ("int32", 1, 2, (np.divide, operator.truediv)),
        ("uint8", 1, 2, (np.subtract, operator.sub)),
        ("uint64", 1, 2, (np.subtract, operator.sub)),
        ("int64", 2**63 - 1, 1, (np.add, operator.add)),
        ("int32", 2, 64, (np.power, operator.pow)),
        ("int32", 1, 64, (np.left_shift, operator.lshift)),
        ("int64", 2**32, 2**32, (np.multiply, operator.mul)),
    ],
)
def test_a_result_that_an_integer_type_cannot_hold_is_an_error(dtype, x, y, functions):
    lhs, rhs = Array2D([[x]], dtype=dtype), Array2D([[y]], dtype=dtype)
    for f in functions:
        with pytest.raises(ValueError, match=f"{dtype} cannot hold"):
            R.MapArray2D(lhs, rhs, f)
        with pytest.raises(ValueError, match=f"{dtype} cannot hold"):
            R.ReduceToColArray2D(rhs, x, f)


@pytest.mark.parametrize("add", [np.add, operator.add])
def test_large_integers_stay_exact(add):
    x = np.array([[2**63 + 1, 2**62 + 1]], np.uint64)
    assert_equal([2**63 + 2**62 + 2], R.ReduceToColArray2D(x, 0, add))
    assert_equal([[2**63 + 2, 2**62 + 2]], R.MapArray2D(x, np.ones_like(x), add))
    assert_equal([2**63 - 1], R.ReduceToColArray2D(np.int64([[2**63 - 1, 5, -5]]), 0, add))


@pytest.mark.parametrize("f", [np.floor_divide, np.remainder, operator.mod])
def test_integer_division_by_zero_is_an_error(f):
    with pytest.raises(ZeroDivisionError):
        R.MapArray2D([[1]], [[0]], f)


def test_a_ufunc_follows_ieee_without_warnings():
    assert_equal([[-np.inf, 0]], R.MapArray2D([[0.0, 1.0]], np.log))
    assert_equal([[np.inf]], R.MapArray2D([[100.0]], np.exp))


def test_a_ufunc_never_takes_an_operand_for_its_output():
    x, y = np.full((1, 1), 4.0), np.zeros((1, 1))
    with pytest.raises(TypeError, match="sqrt is not a function from 2"):
        R.MapArray2D(x, y, np.sqrt)
    assert y[0, 0] == 0


@pytest.mark.parametrize("result", [None, "1", [1], np.ones(1)])
def test_a_callback_must_return_a_number(result):
    with pytest.raises(TypeError, match="must return one number"):
        R.MapArray2D([[1.0]], lambda value: result)


def test_an_empty_array_never_calls_back():
    assert R.MapArray4D(Array4D(2, 0, 3, 1), pytest.fail).shape == (2, 0, 3, 1)


def test_any_number_of_arrays():
    arrays = [Array2D(1, 2, n) for n in range(100)]
    assert_equal([[4950, 4950]], R.ApplyElementwise2D(lambda *values: sum(values), *arrays))
