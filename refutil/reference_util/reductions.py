"""ReferenceUtil's reductions, over axes and over windows.

Each starts at `init` and applies f(accumulator, element) in row-major order, skipping padding.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.xla.arguments import array_of_rank, scalar
from literal.xla.arrays import Array2D, Array3D, Array4D
from refutil import ops
from refutil.ops import Padding
from refutil.reference_util.callbacks import Callback, fold
from refutil.reference_util.operands import of_rank

Ints = Sequence[int]


class Reductions:
    @staticmethod
    def ReduceToColArray2D(matrix: object, init: object, f: Callback) -> NDArray[Any]:
        """One result per row."""
        return _reduce(array_of_rank("matrix", matrix, 2), init, f, [1], 1)

    @staticmethod
    def ReduceToRowArray2D(matrix: object, init: object, f: Callback) -> NDArray[Any]:
        """One result per column."""
        return _reduce(array_of_rank("matrix", matrix, 2), init, f, [0], 1)

    @staticmethod
    def ReduceR2ToR1(
        input: object, dimension_to_reduce: int, init: object, f: Callback
    ) -> NDArray[Any]:
        return _reduce(array_of_rank("input", input, 2), init, f, [dimension_to_reduce], 1)

    @staticmethod
    def Reduce3DTo2D(array: object, init: object, dims: Ints, f: Callback) -> Array2D:
        """`dims` lists the one axis to remove."""
        return Array2D(_reduce(array_of_rank("array", array, 3), init, f, dims, 1))

    @staticmethod
    def Reduce4DTo1D(array: object, init: object, dims: Ints, f: Callback) -> NDArray[Any]:
        """`dims` lists the three axes to remove."""
        return _reduce(array_of_rank("array", array, 4), init, f, dims, 3)

    @staticmethod
    def WindowCount(unpadded_width: int, window_len: int, stride: int, padding: Padding) -> int:
        """How many places a window takes along one axis."""
        return ops.Window.over([unpadded_width], [window_len], [stride], padding).counts[0]

    @staticmethod
    def ReduceWindow1DAdd(
        operand: object, init: object, window: Ints, stride: Ints, padding: Padding
    ) -> NDArray[Any]:
        return _sum_windows(1, operand, init, window, stride, padding)

    @staticmethod
    def ReduceWindow3DAdd(
        operand: object, init: object, window: Ints, stride: Ints, padding: Padding
    ) -> Array3D:
        return Array3D(_sum_windows(3, operand, init, window, stride, padding))

    @staticmethod
    def ReduceWindow4DAdd(
        operand: object, init: object, window: Ints, stride: Ints, padding: Padding
    ) -> Array4D:
        return Array4D(_sum_windows(4, operand, init, window, stride, padding))

    @staticmethod
    def ReduceWindow1DGeneric(
        operand: object, init: object, f: Callback, window: Ints, stride: Ints, padding: Padding
    ) -> NDArray[Any]:
        reduction = partial(ops.reduce_window, window=window, strides=stride, padding=padding)
        return fold(f, array_of_rank("operand", operand, 1), init, reduction)

    @staticmethod
    def ReduceWindow4DGeneric(
        operand: object, init: object, f: Callback, window: Ints, stride: Ints, padding: Padding
    ) -> Array4D:
        reduction = partial(ops.reduce_window, window=window, strides=stride, padding=padding)
        return Array4D(fold(f, array_of_rank("operand", operand, 4), init, reduction))

    @staticmethod
    def SelectAndScatter4DGePlus(
        operand: object,
        source: object,
        init: object,
        window: Ints,
        stride: Ints,
        same_padding: bool | Padding,
    ) -> Array4D:
        """Adds each window's source value where its maximum lies; ties go to the first.

        `same_padding` is True for "SAME" and False for "VALID", or any padding itself.
        """
        operands = of_rank(4, operand=operand, source=source)
        start = dtypes.widen(scalar("init", init, ops.common_type(**operands)))
        if isinstance(same_padding, int | np.bool_):
            same_padding = "SAME" if same_padding else "VALID"
        options = start, np.greater_equal, np.add, window, stride, same_padding
        return Array4D(
            ops.in_wide_type(
                lambda x, values: ops.select_and_scatter(x, values, *options), **operands
            )
        )


def _reduce(array: NDArray[Any], init: object, f: Callback, dims: Ints, count: int) -> NDArray[Any]:
    if np.shape(dims) != (count,):
        raise ValueError(f"dims must list {count} of the {array.ndim} axes, got {dims!r}")
    return fold(f, array, init, partial(ops.reduce_axes, axes=dims))


def _sum_windows(
    rank: int, operand: object, init: object, window: Ints, stride: Ints, padding: Padding
) -> NDArray[Any]:
    array = array_of_rank("operand", operand, rank)
    add = partial(
        ops.reduce_window, function=np.add, window=window, strides=stride, padding=padding
    )
    return ops.in_wide_type(add, operand=array, init=scalar("init", init, array.dtype))
