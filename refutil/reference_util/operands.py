"""Reads ReferenceUtil's array arguments."""

from typing import Any

from numpy.typing import NDArray

from literal.xla.arguments import array_of_rank


def of_rank(rank: int, **operands: object) -> dict[str, NDArray[Any]]:
    """The operands as arrays, under the names that errors will call them."""
    return {name: array_of_rank(name, values, rank) for name, values in operands.items()}
