"""Where ReferenceUtil departs from XLA's C++, and the input that it refuses."""

import operator

import jax
import numpy as np
import pytest
from jax import lax

from literal import Array2D, Array3D, Array4D, assert_equal, dtypes
from refutil import ReferenceUtil as R

NCW = ("NCW", "OIW", "NCW")


@pytest.mark.parametrize("shape", [(2, 5), (5, 2)])
def test_non_square_matrices_are_covered_whole(shape):
    x = np.arange(10, dtype=np.float32).reshape(shape)
    assert_equal(x + x, R.ApplyElementwise2D(operator.add, x, x))
    assert_equal(x.astype(np.float64), R.Array2DF32ToF64(x))


def test_same_padding_uses_dilated_sizes():
    x, kernel = [[[1, 2, 3, 4, 5]]], [[[1, 1, 1]]]
    convolve = R.ConvArray3DGeneralDimensionsDilated
    assert_equal([[[4, 6, 9, 6, 8]]], convolve(x, kernel, 1, "SAME", 1, 2, NCW))
    assert_equal([[[1, 3, 2, 5, 3, 7, 4, 9, 5]]], convolve(x, kernel, 1, "SAME", 2, 1, NCW))


def test_same_padding_keeps_strides_with_their_axes_when_kernel_axes_descend():
    x = np.arange(35, dtype=np.float32).reshape(1, 1, 5, 7)
    kernel = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    descending = ((0, 1, 2, 3), (0, 1, 3, 2), (0, 1, 2, 3))
    result = R.ConvArray4DGeneralDimensions(x, kernel.swapaxes(2, 3), (1, 3), "SAME", descending)
    assert_equal(lax.conv(x, kernel, (1, 3), "SAME"), result)


def test_windows_skip_padding():
    options = [2], [1], [(1, 1)]
    assert_equal([11, 13, 15, 13], R.ReduceWindow1DAdd([1, 2, 3], 10, *options))
    assert_equal([11, 13, 15, 13], R.ReduceWindow1DGeneric([1, 2, 3], 10, operator.add, *options))
    divided = R.ReduceWindow1DGeneric([1.0, 2.0], 8, operator.truediv, *options)
    assert_equal([8, 4, 4], divided)


def test_reducing_with_an_empty_kept_axis_gives_nothing():
    assert R.Reduce4DTo1D(Array4D(2, 2, 2, 0), 7, (0, 1, 2), max).shape == (0,)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_sums_round_once(dtype):
    big = 1 / dtypes.unit_roundoff(dtypes.element_type(dtype))  # big + 1 rounds back to big
    row = np.asarray(Array2D([[big, 1, 1]], dtype=dtype))
    expected = np.array([big + 2], row.dtype)
    assert_equal(expected, R.MatmulArray2D(row, np.ones_like(row).T).data())
    assert_equal(expected, R.ConvArray3D([row], [np.ones_like(row)], 1, "VALID").data())
    assert_equal(expected, R.ReduceWindow1DAdd(row[0], 0, [3], [1], "VALID"))
    for add in np.add, operator.add:
        assert_equal(expected, R.ReduceToColArray2D(row, 0, add))


def test_float32_results_are_xlas_float64_results_rounded():
    random = np.random.default_rng(0)
    x, kernel = (random.normal(size=s).astype(np.float32) for s in [(2, 16, 6, 7), (4, 16, 3, 3)])
    with jax.enable_x64(True):
        wide = lax.conv(x.astype(np.float64), kernel.astype(np.float64), (1, 1), "SAME")
    assert_equal(np.asarray(wide, np.float32), R.ConvArray4D(x, kernel, (1, 1), "SAME"))


@pytest.mark.parametrize(
    "dtype", [t for t in dtypes.ELEMENT_TYPES if "e8m0" not in t.name], ids=str
)
def test_every_element_type_is_kept(dtype):
    x = np.array([[0, -1 if dtype.name == "int1" else 1]]).astype(dtype)
    assert_equal(x.T, R.TransposeArray2D(x))
    assert_equal(x, R.MapArray2D(x, lambda value: value))
    assert_equal(x[:, 1], R.ReduceToColArray2D(x, 0, np.add))
    assert_equal(x[:, 1:], R.MatmulArray2D(x, x.T))
    assert_equal(x[:, [0, 0, 1]], R.PadArray2D(x, [(0, 0, 0), (1, 0, 0)], 0))


def test_scatter_gives_ties_to_the_first():
    result = R.SelectAndScatter4DGePlus(
        [[[[5, 5, 5, 9]]]], [[[[1, 2, 4]]]], 100, (1, 1, 1, 2), (1, 1, 1, 1), False
    )
    assert_equal([[[[101, 102, 100, 104]]]], result)


def test_results_share_no_memory_with_inputs():
    x = np.zeros((1, 1), np.float32)
    results = R.TransposeArray2D(x), R.Slice2D(x, (0, 0), (1, 1)), R.ClampSlice1D(x[0], 0, 1)
    assert not any(np.shares_memory(x, result) for result in results)


A, B = Array2D(2, 3), Array2D(3, 2)
A4, B4 = Array4D(1, 2, 3, 4), Array4D(1, 2, 3, 1)
ONES = (1, 1, 1, 1)


@pytest.mark.parametrize(
    ("helper", "arguments", "message"),
    [
        (R.Concat2D, (A, B, 0), "cannot concatenate"),
        (R.Concat2D, (A, A, 2), "concatenation axis"),
        (R.MapArray4D, (A4, B4, max), r"rhs has shape \(1, 2, 3, 1\)"),
        (R.MapWithIndexArray4D, (A4, B4, max), "rhs has shape"),
        (R.ApplyElementwise2D, (max, A, A, B), r"array3 has shape \(3, 2\), but array1"),
        (R.Broadcast1DTo4D, ([1, 2], (2, 2, 2, 2), 4), "broadcast axes"),
        (R.Broadcast1DTo4D, ([1], (2, 2, 2, 2), 0), "with 1 on axis 0"),
        (R.Broadcast1DTo4D, ([1, 2], (2, 2), 0), "four sizes"),
        (R.BatchNorm4D, (A4, A4, B4, A4, A4, 0.1), "var has shape"),
        (R.MatmulArray2D, (A, A), "cannot multiply"),
        (R.TransposeArray2D, (A4,), "operand must have rank 2"),
        (R.ConvArray4D, (A4, Array4D(1, 3, 1, 1), (1, 1), "SAME"), "2 features"),
        (R.ConvArray4D, (A4, B4, (1, 0), "SAME"), "strides must be at least 1"),
        (R.ConvArray4D, (A4, B4, (1, 1), "FULL"), "padding must be"),
        (R.ConvArray4D, (A4, B4, (1, 1), [(1, 1)]), "for each of 2 axes"),
        (R.ConvArray4DGeneralDimensions, (A4, B4, (1, 1), "SAME", ["NCHW"] * 3), "layout"),
        (R.SeparableConvArray4D, (A4, B4, B4, (1, 1), "SAME"), "pointwise_weights of shape"),
        (R.Reduce4DTo1D, (A4, 0, (0, 1, 1), max), "distinct"),
        (R.Reduce4DTo1D, (A4, 0, (0, 1), max), "list 3 of the 4"),
        (R.ReduceToRowArray2D, ([[1]], -np.inf, max), "init: int32 cannot hold -inf"),
        (R.ReduceWindow4DAdd, (A4, 0, (2, 2), ONES, "SAME"), "window must have 4"),
        (R.SelectAndScatter4DGePlus, (A4, B4, 0, ONES, ONES, True), "one value per window"),
        (R.WindowCount, (4, 0, 1, "SAME"), "at least 1"),
        (R.Slice2D, (A, (0, 0), (2, 4), (1, 1)), "cannot slice"),
        (R.Slice2D, (A, (-1, 0), (2, 3), (1, 1)), "at least 0"),
        (R.ClampSlice1D, ([1, 2], 0, 3), "does not fit"),
        (R.PadArray2D, (A, [(0, 0, -1)] * 2, 0), "interior"),
        (R.PadArray2D, (A, [(-2, -1, 0)] * 2, 0), "size of -1"),
        (R.PadArray2D, ([[1]], [(1, 0, 0)] * 2, 0.5), "pad: int32 cannot hold 0.5"),
        (R.PadArray3D, (Array3D(2, 2, 2), [(-1, 0, 0)] * 3, 0), "no negative padding"),
    ],
)
def test_bad_values_are_named(helper, arguments, message):
    with pytest.raises(ValueError, match=message):
        helper(*arguments)


@pytest.mark.parametrize(
    ("helper", "arguments", "message"),
    [
        (
            R.ApplyElementwise2D,
            (max, A, Array2D(2, 3, 1)),
            "array2 is int32, but array1 is float32",
        ),
        (R.MatmulArray2D, (A, np.zeros((3, 2))), "rhs is float64, but lhs is float32"),
        (R.Concat2D, (A, np.zeros((2, 3)), 0), "rhs is float64"),
        (R.MapArray2D, (max, A), "function last"),
        (R.BatchNorm4D, (*[Array4D(1, 1, 1, 1, 1)] * 5, 0), "needs floats"),
        (R.ConvArray3D, (A4[0], B4[0], (1,), "SAME"), "kernel_stride must be one integer"),
        (R.ConvArray4D, (A4, B4, 1, "SAME"), "strides must be a sequence"),
    ],
)
def test_bad_types_are_named(helper, arguments, message):
    with pytest.raises(TypeError, match=message):
        helper(*arguments)
