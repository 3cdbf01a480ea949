"""Element types and broadcasting of an op's operands."""

from collections.abc import Callable

import numpy as np

from literal import dtypes
from refutil.ops._arguments import Array


def common_type(**operands: Array) -> dtypes.DType:
    """The one type that the operands share. Nothing is promoted, as in XLA."""
    (first_name, first), *rest = operands.items()
    for name, operand in rest:
        if operand.dtype != first.dtype:
            raise TypeError(f"{name} is {operand.dtype}, but {first_name} is {first.dtype}")
    return first.dtype


def in_wide_type(function: Callable[..., Array], /, **operands: Array) -> Array:
    """Calls `function` on the operands, in order, in 64 bits; then rounds once to their type."""
    dtype = common_type(**operands)
    with np.errstate(all="ignore"):
        wide = function(*map(dtypes.widen, operands.values()))
    return wide if wide.dtype == dtype else dtypes.round_to(wide, dtype)


def apply_binary(function: Callable[[Array, Array], Array], lhs: Array, rhs: Array) -> Array:
    """Applies an array function to two operands, broadcast against each other as in NumPy."""
    if lhs.shape != rhs.shape:
        try:
            lhs, rhs = np.broadcast_arrays(lhs, rhs)
        except ValueError:
            raise ValueError(
                f"shapes {lhs.shape} and {rhs.shape} do not broadcast: "
                "counting from the last axis, sizes must be equal or 1"
            ) from None
    with np.errstate(all="ignore"):
        return np.asarray(function(lhs, rhs))
