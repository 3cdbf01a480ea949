"""XLA's containers of fixed rank.

Each takes values (an array or nested lists, which it copies), or its sizes and an optional value
or flat list of values. Sizes alone give float32 zeros.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from literal import dtypes
from literal.xla.arguments import array_of_rank, checked_sizes, real_number, scalar
from literal.xla.base_array import Array


class _FixedRank(Array):
    def n1(self) -> int:
        return self.shape[0]

    def n2(self) -> int:
        return self.shape[1]

    def _fill_unique(self, start_value: object) -> None:
        """Gives each axis its own field of bits, so that a value tells where it came from."""
        codes = np.zeros((), np.int64)
        for size in self.shape:
            codes = np.add.outer(codes << max(size - 1, 0).bit_length(), np.arange(size))
        start = scalar("start_value", start_value, self.dtype).item()
        if dtypes.is_inexact(self.dtype):
            self[...] = codes + start
        else:  # wrapping would repeat values, so the greatest must fit
            scalar("FillUnique", start + int(codes.max(initial=0)), self.dtype)
            self[...] = codes.astype(dtypes.wide_type(self.dtype)) + start


class Array2D(_FixedRank):
    """`Array2D(values)` or `Array2D(n1, n2[, value])`."""

    _rank = 2

    height = _FixedRank.n1
    width = _FixedRank.n2

    def Each(self, f: Callable[..., object]) -> None:
        """Calls f(row, column, value) for each element, in row-major order."""
        super().Each(lambda indices, value: f(*indices, value))

    def FillUnique(self, start_value: object = 0) -> None:
        """start_value + row * 2**ceil(log2(n2)) + column."""
        self._fill_unique(start_value)


class Array3D(_FixedRank):
    """`Array3D(values)` or `Array3D(n1, n2, n3[, value])`."""

    _rank = 3

    def n3(self) -> int:
        return self.shape[2]

    def FillUnique(self, start_value: object = 0) -> None:
        """As in Array2D, with a field of bits for each of the three axes."""
        self._fill_unique(start_value)


class Array4D(_FixedRank):
    """`Array4D(values)` or `Array4D(planes, depth, height, width[, value or flat values])`."""

    _rank = 4

    def n3(self) -> int:
        return self.shape[2]

    def n4(self) -> int:
        return self.shape[3]

    planes = _FixedRank.n1
    depth = _FixedRank.n2
    height = n3
    width = n4

    def FillWithYX(self, matrix: object) -> None:
        """Cell (p, z, y, x) gets matrix[y, x]."""
        self._repeat(matrix, first_axis=2)

    def FillWithZY(self, matrix: object) -> None:
        """Cell (p, z, y, x) gets matrix[z, y]."""
        self._repeat(matrix, first_axis=1)

    def FillWithPZ(self, matrix: object) -> None:
        """Cell (p, z, y, x) gets matrix[p, z]."""
        self._repeat(matrix, first_axis=0)

    def FillWithMinorDimNum(self) -> None:
        """Cell (p, z, y, x) gets p * depth + z."""
        self.FillWithPZ(np.arange(self.planes() * self.depth()).reshape(self.shape[:2]))

    def _repeat(self, matrix: object, first_axis: int) -> None:
        values = array_of_rank("matrix", matrix, 2, self.dtype)
        wanted = self.shape[first_axis : first_axis + 2]
        if values.shape != wanted:
            raise ValueError(f"matrix must have shape {wanted}, got {values.shape}")
        self[...] = values.reshape(wanted + (1,) * (2 - first_axis))


def MakeLinspaceArray2D(
    start: float, to: float, n1: int, n2: int, *, dtype: DTypeLike = np.float32
) -> Array2D:
    """Evenly spaced values in row-major order. The last is exactly `to`, even if it is alone.

    An integer type truncates each value towards zero, as C++ does.
    """
    n1, n2 = checked_sizes((n1, n2))
    start, to = real_number("start", start), real_number("to", to)
    values = np.linspace(start, to, n1 * n2)
    values[-1:] = to
    if dtypes.is_integer(dtypes.element_type(dtype)):
        values = np.trunc(values)
    return Array2D(values.reshape(n1, n2), dtype=dtype)
