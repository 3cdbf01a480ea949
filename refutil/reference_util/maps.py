"""ReferenceUtil's elementwise helpers. A callback receives Python scalars, unless it is a ufunc."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import has_type
from literal.xla.arguments import array_of_rank, scalar
from literal.xla.arrays import Array2D, Array3D, Array4D
from refutil import ops
from refutil.reference_util.callbacks import Callback, check_same_shape, map_elements
from refutil.reference_util.operands import of_rank


class Maps:
    @staticmethod
    def MapArray2D(*arrays: Any, f: Callback | None = None) -> Array2D:
        """`(array, f)` or `(lhs, rhs, f)`."""
        return Array2D(_map(2, arrays, f))

    @staticmethod
    def MapArray3D(*arrays: Any, f: Callback | None = None) -> Array3D:
        """`(array, f)` or `(lhs, rhs, f)`."""
        return Array3D(_map(3, arrays, f))

    @staticmethod
    def MapArray4D(*arrays: Any, f: Callback | None = None) -> Array4D:
        """`(array, f)` or `(lhs, rhs, f)`."""
        return Array4D(_map(4, arrays, f))

    @staticmethod
    def MapWithIndexArray2D(matrix: object, f: Callback) -> Array2D:
        """Calls f(value, row, column)."""
        return Array2D(map_elements(f, of_rank(2, matrix=matrix), with_index=True))

    @staticmethod
    def MapWithIndexArray4D(*arrays: Any, f: Callback | None = None) -> Array4D:
        """`(array, f)` or `(lhs, rhs, f)`; f receives the values, then four indices."""
        return Array4D(_map(4, arrays, f, with_index=True))

    @staticmethod
    def ApplyElementwise2D(f: Callback, array1: object, *arrays: object) -> Array2D:
        """Maps `f` over any number of arrays of one shape and type."""
        named = {f"array{n}": array for n, array in enumerate((array1, *arrays), start=1)}
        return Array2D(map_elements(f, of_rank(2, **named)))

    @staticmethod
    def Array2DF32ToF64(input: object) -> Array2D:
        return Array2D(array_of_rank("input", input, 2), dtype=np.float64)

    @staticmethod
    def BatchNorm4D(
        input: object, mean: object, var: object, scale: object, offset: object, epsilon: float
    ) -> Array4D:
        """(input - mean) / sqrt(var + epsilon) * scale + offset, on five arrays of one shape."""
        operands = of_rank(4, input=input, mean=mean, var=var, scale=scale, offset=offset)
        check_same_shape(operands)
        if not dtypes.is_inexact(dtype := ops.common_type(**operands)):
            raise TypeError(f"BatchNorm4D takes a square root, so it needs floats; got {dtype}")
        floor = scalar("epsilon", epsilon, np.dtype(np.float64))
        return Array4D(
            ops.in_wide_type(lambda x, m, v, s, o: (x - m) / np.sqrt(v + floor) * s + o, **operands)
        )


def _map(
    rank: int, arrays: tuple[Any, ...], f: Callback | None, with_index: bool = False
) -> NDArray[Any]:
    if f is None and arrays:
        arrays, f = arrays[:-1], arrays[-1]
    # A container is callable too, as a(i, j).
    if len(arrays) not in (1, 2) or not callable(f) or has_type(f):
        raise TypeError("a map takes (array, f) or (lhs, rhs, f), with the function last")
    names = ["array"] if len(arrays) == 1 else ["lhs", "rhs"]
    return map_elements(f, of_rank(rank, **dict(zip(names, arrays, strict=True))), with_index)
