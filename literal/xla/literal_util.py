"""XLA's `LiteralUtil`: ways to make a Literal."""

from collections.abc import Callable, Sequence
from math import inf, nan
from operator import index
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from literal import dtypes
from literal.conversion import as_array
from literal.xla.arguments import (
    array_of_rank,
    callback_results,
    checked_index,
    checked_sizes,
    scalar,
)
from literal.xla.arrays import MakeLinspaceArray2D
from literal.xla.base_array import DEFAULT_SEED, Array, normal_draws
from literal.xla.literal import Literal

Type: TypeAlias = DTypeLike | None


class LiteralUtil:
    """Python floats become float32 and ints int32, an array keeps its type; `dtype` overrides."""

    @staticmethod
    def CreateR0(value: object, dtype: Type = None) -> Literal:
        return Literal(array_of_rank("value", value, 0, dtype))

    @staticmethod
    def CreateR1(values: object, dtype: Type = None) -> Literal:
        return Literal(array_of_rank("values", values, 1, dtype))

    @staticmethod
    def CreateR2(values: object, dtype: Type = None) -> Literal:
        return Literal(array_of_rank("values", values, 2, dtype))

    @staticmethod
    def CreateR3(values: object, dtype: Type = None) -> Literal:
        return Literal(array_of_rank("values", values, 3, dtype))

    @staticmethod
    def CreateR4(values: object, dtype: Type = None) -> Literal:
        return Literal(array_of_rank("values", values, 4, dtype))

    @staticmethod
    def CreateFromArray(values: object, dtype: Type = None) -> Literal:
        return Literal(as_array(values, dtype))

    CreateR2FromArray2D = CreateR2
    CreateR3FromArray3D = CreateR3
    CreateR4FromArray4D = CreateR4

    @staticmethod
    def Zero(dtype: DTypeLike) -> Literal:
        return Literal(scalar("Zero", 0, dtypes.element_type(dtype)))

    @staticmethod
    def One(dtype: DTypeLike) -> Literal:
        return Literal(1, dtype)

    @staticmethod
    def MinValue(dtype: DTypeLike) -> Literal:
        """Minus infinity if the type has it, or else its least value."""
        return Literal(-inf if _has_infinity(dtype) else _finite_range(dtype)[0], dtype)

    @staticmethod
    def MaxValue(dtype: DTypeLike) -> Literal:
        """Infinity if the type has it, or else its greatest value."""
        return Literal(inf if _has_infinity(dtype) else _finite_range(dtype)[1], dtype)

    @staticmethod
    def MaxFiniteValue(dtype: DTypeLike) -> Literal:
        return Literal(_finite_range(dtype)[1], dtype)

    @staticmethod
    def NanValue(dtype: DTypeLike) -> Literal:
        dtype = dtypes.element_type(dtype)
        value = complex(nan, nan) if dtypes.is_complex(dtype) else nan
        return Literal(scalar("NanValue", value, dtype))

    @staticmethod
    def CreateFull(dimensions: Sequence[int], value: object, dtype: Type = None) -> Literal:
        return Literal(Array(checked_sizes(dimensions), array_of_rank("value", value, 0, dtype)))

    CreateFullWithDescendingLayout = CreateFull

    @staticmethod
    def CreateFromDimensions(dtype: DTypeLike, dimensions: Sequence[int]) -> Literal:
        return LiteralUtil.CreateFull(dimensions, LiteralUtil.Zero(dtype))

    @staticmethod
    def CreateR1U8(string: str | bytes) -> Literal:
        """The bytes of `string`; text is encoded as UTF-8."""
        data = string.encode() if isinstance(string, str) else string
        return Literal(np.frombuffer(data, np.uint8))

    @staticmethod
    def CreateR2F32Linspace(start: float, to: float, rows: int, cols: int) -> Literal:
        return Literal(MakeLinspaceArray2D(start, to, rows, cols))

    @staticmethod
    def MakeIdentityR2(size: int, dtype: Type = None) -> Literal:
        return LiteralUtil.MakeScalarMatrixR2(size, 1.0, dtype)

    @staticmethod
    def MakeScalarMatrixR2(size: int, scalar: object, dtype: Type = None) -> Literal:
        """`scalar` on the diagonal, and zeros elsewhere."""
        return Literal(np.diag(np.asarray(LiteralUtil.CreateFull([size], scalar, dtype))))

    @staticmethod
    def CreateR3Projected(values: object, projection: int, dtype: Type = None) -> Literal:
        return _projected(values, [projection], dtype)

    @staticmethod
    def CreateR4Projected(
        values: object, projection_p: int, projection_z: int, dtype: Type = None
    ) -> Literal:
        return _projected(values, [projection_p, projection_z], dtype)

    @staticmethod
    def CreateLiteralWithGenerator(
        shape: Sequence[int], generator: Callable[[tuple[int, ...]], object], dtype: Type = None
    ) -> Literal:
        """Calls `generator` with each index, in row-major order."""
        sizes = checked_sizes(shape)
        return Literal(callback_results(list(map(generator, np.ndindex(sizes))), sizes, dtype))

    @staticmethod
    def CreateRandomLiteral(
        shape: Sequence[int],
        *args: Any,
        engine: int | np.random.Generator = DEFAULT_SEED,
        mean: float = 0.0,
        stddev: float = 1.0,
        dtype: DTypeLike = np.float32,
    ) -> Literal:
        """`(shape[, engine], mean, stddev)`: normal draws. The engine is a Generator or a seed."""
        if len(args) == 3:
            engine, mean, stddev = args
        elif len(args) == 2:
            mean, stddev = args
        elif args:
            raise TypeError("CreateRandomLiteral takes (shape[, engine], mean, stddev)")
        return Literal(normal_draws(shape, mean, stddev, engine, dtypes.element_type(dtype)))

    @staticmethod
    def MakeTuple(elements: Sequence[object]) -> Literal:
        if not isinstance(elements, list | tuple):
            raise TypeError(f"elements must be a list or tuple, got {type(elements).__name__}")
        return Literal(tuple(elements))

    @staticmethod
    def Convert(literal: object, from_type: DTypeLike, to_type: DTypeLike) -> Literal:
        """Converts the arrays of type `from_type`, and copies the others."""
        source, target = dtypes.element_type(from_type), dtypes.element_type(to_type)
        tree = Literal(literal).__literal_tree__()
        if isinstance(tree, tuple):
            return Literal(tuple(LiteralUtil.Convert(leaf, source, target) for leaf in tree))
        return Literal(tree, target if tree.dtype == source else None)

    @staticmethod
    def GetFirstScalarLiteral(literal: object) -> Literal:
        array = as_array(literal)
        return LiteralUtil.GetScalarLiteral(array, (0,) * array.ndim)

    @staticmethod
    def GetScalarLiteral(literal: object, multi_index: Sequence[int]) -> Literal:
        array = as_array(literal)
        return Literal(array[checked_index(multi_index, array.shape)])

    @staticmethod
    def SetScalarLiteral(literal: Literal, multi_index: Sequence[int], scalar: object) -> None:
        """Changes `literal` in place."""
        value = array_of_rank("scalar", scalar, 0, literal.dtype)
        literal[checked_index(multi_index, literal.shape)] = value

    @staticmethod
    def MaxElement(literal: object) -> Literal:
        """The greatest element, or NaN if there is one."""
        array = as_array(literal)
        _refuse_complex(array.dtype)
        if array.size == 0:
            raise ValueError(f"an array of shape {array.shape} has no greatest element")
        return Literal(array.flat[dtypes.widen(array).argmax()])

    @staticmethod
    def MultiIndexAsString(multi_index: Sequence[int]) -> str:
        return "{" + ",".join(str(index(i)) for i in multi_index) + "}"


def _projected(values: object, leading: Sequence[int], dtype: Type) -> Literal:
    matrix = array_of_rank("values", values, 2, dtype)
    return Literal(np.broadcast_to(matrix, checked_sizes(leading) + matrix.shape))


def _has_infinity(dtype: DTypeLike) -> bool:
    is_float = dtypes.is_float(dtypes.element_type(dtype))
    return is_float and dtypes.round_to(inf, dtype).item() == inf


def _finite_range(dtype: DTypeLike) -> tuple[float, float]:
    dtype = dtypes.element_type(dtype)
    _refuse_complex(dtype)
    if dtypes.is_float(dtype):
        return float(dtypes.finfo(dtype).min), float(dtypes.finfo(dtype).max)
    return dtypes.integer_range(dtype)


def _refuse_complex(dtype: dtypes.DType) -> None:
    if dtypes.is_complex(dtype):
        raise TypeError(f"{dtype} values have no order")
