"""Reads ReferenceUtil's array arguments."""

from typing import Any

from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import cast
from literal.xla.arguments import array_of_rank


def of_rank(rank: int, **operands: object) -> dict[str, NDArray[Any]]:
    """The operands as arrays, under the names that errors will call them."""
    return {name: array_of_rank(name, values, rank) for name, values in operands.items()}


def widened(dtype: dtypes.DType, **operands: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """The operands in `dtype`, which must hold every value of their types."""
    for name, operand in operands.items():
        if not dtypes.holds(dtype, operand.dtype):
            raise TypeError(f"{name} is {operand.dtype}, which does not widen to {dtype}")
    return {name: cast(operand, dtype) for name, operand in operands.items()}
