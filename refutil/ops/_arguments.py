"""Checks on the sizes, axes and strides that ops take."""

from collections.abc import Iterable
from operator import index
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = tuple[int, ...]


def integers(
    name: str, values: Iterable[int], count: int | None = None, least: int | None = None
) -> Ints:
    """`values` as a tuple of `count` ints, none below `least`."""
    try:
        found = tuple(map(index, values))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, got {values!r}") from None
    if count is not None and len(found) != count:
        raise ValueError(f"{name} must have {count} entries, got {found}")
    if least is not None and found and min(found) < least:
        raise ValueError(f"{name} must be at least {least}, got {found}")
    return found


def steps(name: str, values: Iterable[int] | None, rank: int) -> Ints:
    """A stride or dilation for each axis, 1 by default."""
    return (1,) * rank if values is None else integers(name, values, rank, least=1)


def distinct_axes(name: str, values: Iterable[int], rank: int, count: int | None = None) -> Ints:
    axes = integers(name, values, count)
    if not all(0 <= axis < rank for axis in axes):
        raise ValueError(f"{name} must name axes of an array of rank {rank}, got {axes}")
    if len(set(axes)) != len(axes):
        raise ValueError(f"{name} must name distinct axes, got {axes}")
    return axes


def per_axis(name: str, rows: Iterable[Iterable[int]], rank: int, *fields: str) -> tuple[Ints, ...]:
    """One tuple of ints for each axis, such as (low, high)."""
    wanted = f"{name} must have one ({', '.join(fields)}) for each of {rank} axes, got {rows!r}"
    try:
        found = tuple(tuple(map(index, row)) for row in rows)
    except TypeError:
        raise TypeError(wanted) from None
    if len(found) != rank or any(len(row) != len(fields) for row in found):
        raise ValueError(wanted)
    return found
