"""The values in XLA's own reference_util_test.cc."""

import math
import operator

import numpy as np
import pytest

from literal import Array2D, Array3D, Array4D, ErrorSpec, LiteralTestUtil, LiteralUtil
from refutil import ReferenceUtil

SPEC = ErrorSpec(0.0001)
M = Array2D([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


def iota(container, *sizes, start=0):
    array = container(*sizes)
    array.FillIota(start)
    return array


def test_transpose():
    result = LiteralUtil.CreateR2FromArray2D(ReferenceUtil.TransposeArray2D(M))
    LiteralTestUtil.ExpectR2Near([[1, 4], [2, 5], [3, 6]], result, SPEC)


def test_matmul():
    result = ReferenceUtil.MatmulArray2D(M, Array2D([[7.0, 8.0], [9.0, 10.0], [11.0, 12.0]]))
    LiteralTestUtil.ExpectR2Near([[58, 64], [139, 154]], result, SPEC)


def test_float32_to_float64():
    expected = np.array([[1, 2, 3], [4, 5, 6]], np.float64)
    LiteralTestUtil.ExpectR2Equal(expected, ReferenceUtil.Array2DF32ToF64(M))


@pytest.mark.parametrize("add", [operator.add, np.add])
def test_reductions(add):
    LiteralTestUtil.ExpectR1Near([6, 15], ReferenceUtil.ReduceToColArray2D(M, 0, add), SPEC)
    LiteralTestUtil.ExpectR1Near([5, 7, 9], ReferenceUtil.ReduceToRowArray2D(M, 0, add), SPEC)
    empty = ReferenceUtil.Reduce4DTo1D(Array4D(1, 0, 1, 1), 0, (0, 1, 2), add)
    LiteralTestUtil.ExpectR1Equal([0], empty)


def test_maps():
    def round_trip(value):
        return math.log(math.exp(value))

    LiteralTestUtil.ExpectR2NearArray2D(M, ReferenceUtil.MapArray2D(M, round_trip), SPEC)
    cube = iota(Array3D, 2, 3, 4)
    LiteralTestUtil.ExpectR3NearArray3D(cube, ReferenceUtil.MapArray3D(cube, round_trip), SPEC)
    doubled = Array4D(2, 3, 4, 5)
    doubled.FillWithMultiples(2)
    result = ReferenceUtil.MapArray4D(iota(Array4D, 2, 3, 4, 5), lambda value: 2 * value)
    LiteralTestUtil.ExpectR4NearArray4D(doubled, result, SPEC)


def test_maps_with_index():
    result = ReferenceUtil.MapWithIndexArray2D(M, lambda value, row, col: value + row + col)
    LiteralTestUtil.ExpectR2Near([[1, 3, 5], [5, 7, 9]], result, SPEC)
    result = ReferenceUtil.MapWithIndexArray4D(
        iota(Array4D, 2, 3, 4, 5), lambda value, p, z, y, x: value - (60 * p + 20 * z + 5 * y + x)
    )
    LiteralTestUtil.ExpectR4NearArray4D(Array4D(2, 3, 4, 5), result, SPEC)


def test_slice_2d():
    result = ReferenceUtil.Slice2D(M, (0, 0), (2, 2), (1, 1))
    LiteralTestUtil.ExpectR2Near([[1, 2], [4, 5]], result, SPEC)
    result = ReferenceUtil.Slice2D(M, (0, 0), (2, 3), (1, 2))
    LiteralTestUtil.ExpectR2Near([[1, 3], [4, 6]], result, SPEC)


def test_slice_3d():
    cube = iota(Array3D, 2, 3, 4)
    result = ReferenceUtil.Slice3D(cube, (0, 0, 0), (2, 2, 2), (1, 1, 1))
    LiteralTestUtil.ExpectR3Near([[[0, 1], [4, 5]], [[12, 13], [16, 17]]], result, SPEC)
    result = ReferenceUtil.Slice3D(cube, (0, 0, 0), (2, 3, 4), (1, 2, 2))
    LiteralTestUtil.ExpectR3Near([[[0, 2], [8, 10]], [[12, 14], [20, 22]]], result, SPEC)


def test_slice_4d():
    array = iota(Array4D, 2, 3, 4, 5)
    result = ReferenceUtil.Slice4D(array, (1, 0, 0, 0), (2, 2, 2, 2), (1, 1, 1, 1))
    LiteralTestUtil.ExpectR4Near([[[[60, 61], [65, 66]], [[80, 81], [85, 86]]]], result, SPEC)
    result = ReferenceUtil.Slice4D(array, (1, 0, 0, 0), (2, 3, 4, 5), (1, 2, 2, 2))
    expected = [[[[60, 62, 64], [70, 72, 74]], [[100, 102, 104], [110, 112, 114]]]]
    LiteralTestUtil.ExpectR4Near(expected, result, SPEC)


@pytest.mark.parametrize(("padding", "row"), [("SAME", [17, 28, 39, 20]), ("VALID", [17, 28, 39])])
def test_convolution_3d(padding, row):
    result = ReferenceUtil.ConvArray3D([[[1.0, 2.0, 3.0, 4.0]]], [[[5.0, 6.0]]], 1, padding)
    LiteralTestUtil.ExpectR3Near([[row]], result, SPEC)


@pytest.mark.parametrize(("padding", "size"), [("SAME", 4), ("VALID", 3)])
def test_convolution_4d(padding, size):
    image, kernel = iota(Array4D, 1, 1, 4, 4, start=1), iota(Array4D, 1, 1, 2, 2, start=5)
    rows = [[100, 126, 152, 76], [204, 230, 256, 124], [308, 334, 360, 172], [149, 160, 171, 80]]
    result = ReferenceUtil.ConvArray4D(image, kernel, (1, 1), padding)
    LiteralTestUtil.ExpectR4Near([[[row[:size] for row in rows[:size]]]], result, SPEC)


def test_convolution_with_general_dimensions():
    image, kernel = iota(Array4D, 2, 3, 1, 4, start=1), iota(Array4D, 1, 3, 2, 3, start=1)
    convolve = ReferenceUtil.ConvArray4DGeneralDimensions
    result = convolve(image, kernel, (1, 1), "SAME", ("CHNW", "OHIW", "CHNW"))
    rows = [[1110, 1688, 1838, 1226], [1683, 2514, 2685, 1761], [878, 1280, 1358, 866]]
    LiteralTestUtil.ExpectR4Near([[[row] for row in rows]], result, SPEC)
    kernel.TransposeDimensions((0, 3, 2, 1))
    result = convolve(image, kernel, (1, 1), "VALID", ("CHNW", "OWIH", "CHNW"))
    LiteralTestUtil.ExpectR4Near([[[[2514, 2685]]]], result, SPEC)


def test_apply_elementwise():
    a = np.array([[1, 2], [3, 4]], np.float32)
    result = ReferenceUtil.ApplyElementwise2D(
        lambda x, y, z: 100 * x + 10 * y + z, a, 10 * a, 100 * a
    )
    LiteralTestUtil.ExpectR2Near([[300, 600], [900, 1200]], result, SPEC)
