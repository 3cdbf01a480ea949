import numpy as np
import pytest
from jax import lax

from literal import assert_equal
from refutil import ops


def integers(*shape):
    return np.random.default_rng(shape).integers(-99, 99, shape, np.int32)


@pytest.mark.parametrize(
    "options",
    [
        ((2, 3), (2, 1), ((1, 1), (2, 0)), (2, 1), (1, 2)),
        ((2, 2), (1, 2), ((-1, 3), (0, -2)), (1, 3), (2, 1)),
        ((5, 6), (4, 4), ((1, 1), (1, 1)), (1, 2), (1, 2)),  # fewer windows than taps
    ],
)
@pytest.mark.parametrize("function", [np.maximum, lambda a, b: np.where(a > b, a, b)])
def test_dilated_windows_agree_with_xla(options, function):
    x, lowest = integers(5, 6), np.int32(-(2**31))
    expected = lax.reduce_window(x, lowest, lax.max, *options)
    assert_equal(expected, ops.reduce_window(x, lowest, function, *options))


def test_window_view_fills_padding_and_is_read_only():
    view = ops.window_view(np.array([1, 2, 3]), [2], [2], "SAME", fill=-1)
    assert_equal([[1, 2], [3, -1]], view)
    assert not view.flags.writeable


def test_a_scalar_is_its_own_window():
    assert_equal(5, ops.reduce_window(np.array(2), 3, np.add, ()))


def test_a_window_of_padding_scatters_nowhere():
    x, source = np.array([-1, -2]), np.array([10, 20, 30])
    result = ops.select_and_scatter(x, source, 0, np.greater_equal, np.add, [2], [1], [(2, 0)])
    assert_equal([50, 0], result)


def test_selection_among_nans_agrees_with_xla():
    x = np.float32([3, np.nan, 1, 2, np.nan, np.nan, 0])
    source = np.float32([1, 2, 4, 8, 16])
    options = {"window_dimensions": (3,), "window_strides": (1,), "padding": ((0, 0),)}
    expected = lax.select_and_scatter_add_p.bind(source, x, select_prim=lax.ge_p, **options)
    assert_equal(expected, ops.select_and_scatter(x, source, 0, np.greater_equal, np.add, [3]))


def test_selection_in_large_windows_is_the_same_fold():
    random = np.random.default_rng(0)
    window = ops.Window.over([9], [6], [5], [(6, 2)])
    for x in random.choice([0, 1, 2, np.nan], (100, 9)):
        stepwise = ops.select_in_windows(x, lambda a, b: a >= b, window)
        assert_equal(stepwise, ops.select_in_windows(x, np.greater_equal, window))


@pytest.mark.parametrize("config", [(-3, 2, 1), (-9, 5, 0), (6, -12, 1), (-1, -1, 2), (9, -10, 0)])
def test_cropping_agrees_with_xla(config):
    x = integers(4)
    assert_equal(lax.pad(x, np.int32(7), [config]), ops.pad(x, 7, [config]))


@pytest.mark.parametrize(
    ("lhs", "rhs", "numbers"),
    [
        ((2, 3, 4, 5), (5, 6, 3, 2), (((3, 0), (0, 3)), ((1,), (2,)))),
        ((2, 3), (4,), (((), ()), ((), ()))),
        ((2, 0), (0, 3), (((1,), (0,)), ((), ()))),
    ],
)
def test_dot_general_agrees_with_xla(lhs, rhs, numbers):
    x, y = integers(*lhs) << 20, integers(*rhs)
    expected = np.asarray(lax.dot_general(x, y, numbers))
    assert_equal(expected, ops.dot_general(x, y, numbers))
    terms = ops.dot_terms(x, y, numbers)(np.arange(expected.size))
    assert_equal(expected.ravel(), terms.sum(axis=1, dtype=x.dtype))


def test_dot_general_names_unequal_sizes():
    x, y = integers(2, 3), integers(3, 2)
    with pytest.raises(ValueError, match="contracting sizes differ"):
        ops.dot_general(x, y, (((0, 1), (0, 1)), ((), ())))
    with pytest.raises(ValueError, match="batch sizes differ"):
        ops.dot_general(x, y, (((), ()), ((0,), (0,))))


def test_broadcast_in_dim_may_reorder_axes():
    x = integers(2, 3)
    assert_equal(np.stack([x.T] * 4, axis=1), ops.broadcast_in_dim(x, (3, 4, 2), (2, 0)))


def test_apply_binary_broadcasts_or_says_why_not():
    column, row = np.array([[1], [2]]), np.array([10, 20, 30])
    assert_equal([[9, 19, 29], [8, 18, 28]], ops.apply_binary(np.subtract, row, column))
    with pytest.raises(ValueError, match=r"shapes \(3,\) and \(2,\) do not broadcast"):
        ops.apply_binary(np.add, row, column[:, 0])
