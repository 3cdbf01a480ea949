"""ReferenceUtil's helpers that move elements. They keep every bit, and always copy."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from literal.xla.arguments import array_of_rank, scalar
from literal.xla.arrays import Array2D, Array3D, Array4D
from refutil import ops
from refutil.reference_util.operands import of_rank

Ints = Sequence[int]


class Shapes:
    @staticmethod
    def TransposeArray2D(operand: object) -> Array2D:
        return Array2D(array_of_rank("operand", operand, 2).T)

    @staticmethod
    def Broadcast1DTo4D(array: object, bounds: Ints, broadcast_from_dim: int) -> Array4D:
        """The vector runs along axis `broadcast_from_dim`, whose bound must be its length."""
        vector = array_of_rank("array", array, 1)
        result = ops.broadcast_in_dim(vector, bounds, [broadcast_from_dim])
        if result.ndim != 4 or result.shape[broadcast_from_dim] != len(vector):
            raise ValueError(
                f"bounds must be four sizes, with {len(vector)} on axis {broadcast_from_dim}; "
                f"got {bounds}"
            )
        return Array4D(result)

    @staticmethod
    def Concat2D(lhs: object, rhs: object, concatenate_dimension: int) -> Array2D:
        return Array2D(_concatenate(2, lhs, rhs, concatenate_dimension))

    @staticmethod
    def Concat3D(lhs: object, rhs: object, concatenate_dimension: int) -> Array3D:
        return Array3D(_concatenate(3, lhs, rhs, concatenate_dimension))

    @staticmethod
    def Concat4D(lhs: object, rhs: object, concatenate_dimension: int) -> Array4D:
        return Array4D(_concatenate(4, lhs, rhs, concatenate_dimension))

    @staticmethod
    def Slice2D(input: object, starts: Ints, limits: Ints, strides: Ints | None = None) -> Array2D:
        return Array2D(ops.strided_slice(array_of_rank("input", input, 2), starts, limits, strides))

    @staticmethod
    def Slice3D(input: object, starts: Ints, limits: Ints, strides: Ints | None = None) -> Array3D:
        return Array3D(ops.strided_slice(array_of_rank("input", input, 3), starts, limits, strides))

    @staticmethod
    def Slice4D(input: object, starts: Ints, limits: Ints, strides: Ints | None = None) -> Array4D:
        return Array4D(ops.strided_slice(array_of_rank("input", input, 4), starts, limits, strides))

    @staticmethod
    def ClampSlice1D(input: object, start: int, size: int) -> NDArray[Any]:
        """`size` elements, from `start` clamped so that they fit."""
        return ops.clamped_slice(array_of_rank("input", input, 1), [start], [size]).copy()

    @staticmethod
    def PadArray2D(operand: object, padding: Sequence[Ints], pad: object) -> Array2D:
        """`padding` is (low, high, interior) per axis. A negative edge crops."""
        return Array2D(_pad(2, operand, padding, pad))

    @staticmethod
    def PadArray3D(operand: object, padding: Sequence[Ints], pad: object) -> Array3D:
        """`padding` is (low, high, interior) per axis. As in XLA, none may be negative."""
        result = _pad(3, operand, padding, pad)
        if min(map(min, padding)) < 0:
            raise ValueError(f"PadArray3D takes no negative padding, got {padding}")
        return Array3D(result)

    @staticmethod
    def PadArray4D(operand: object, padding: Sequence[Ints], pad: object) -> Array4D:
        """`padding` is (low, high, interior) per axis. A negative edge crops."""
        return Array4D(_pad(4, operand, padding, pad))


def _concatenate(rank: int, lhs: object, rhs: object, axis: int) -> NDArray[Any]:
    operands = of_rank(rank, lhs=lhs, rhs=rhs)
    ops.common_type(**operands)
    return ops.concatenate(list(operands.values()), axis)


def _pad(rank: int, operand: object, padding: Sequence[Ints], pad: object) -> NDArray[Any]:
    array = array_of_rank("operand", operand, rank)
    return ops.pad(array, scalar("pad", pad, array.dtype), padding)
