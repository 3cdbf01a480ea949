"""Checks on the arguments that XLA's classes take."""

from collections.abc import Sequence
from operator import index
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import dtypes
from literal.conversion import LossyConversionError, as_array, convert, exact_array, has_type


def array_of_rank(
    name: str, values: object, rank: int | None, dtype: DTypeLike | None = None
) -> NDArray[Any]:
    """`as_array`, insisting on `rank` unless that is None."""
    array = as_array(values, dtype)
    if rank is not None and array.ndim != rank:
        raise ValueError(f"{name} must have rank {rank}, got shape {array.shape}")
    return array


def scalar(name: str, value: object, dtype: dtypes.DType) -> NDArray[Any]:
    """One value as `dtype`. It may round, but not wrap, truncate or overflow."""
    array = as_array(value) if has_type(value) else exact_array(value)
    if array.ndim:
        raise ValueError(f"{name} must be a scalar, got shape {array.shape}")
    try:
        return convert(array, dtype, keep_finite=True)
    except LossyConversionError as error:
        raise LossyConversionError(f"{name}: {error}") from None


def real_number(name: str, value: object) -> float:
    return float(scalar(name, value, np.dtype(np.float64)))


def checked_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    try:
        found = tuple(map(index, sizes))
    except TypeError:
        raise TypeError(f"sizes must be a sequence of integers, got {sizes!r}") from None
    if any(size < 0 for size in found):
        raise ValueError(f"sizes must not be negative, got {found}")
    return found


def checked_index(indices: Sequence[int], shape: tuple[int, ...]) -> tuple[int, ...]:
    """One element's index. As in XLA, it does not count from the end."""
    try:
        found = tuple(map(index, indices))
    except TypeError:
        raise TypeError(f"an index must be a sequence of integers, got {indices!r}") from None
    if len(found) != len(shape) or not all(0 <= i < n for i, n in zip(found, shape, strict=True)):
        raise IndexError(f"index {found} is outside shape {shape}")
    return found


def callback_results(
    results: list[Any], shape: tuple[int, ...], dtype: DTypeLike | None
) -> NDArray[Any]:
    """What a callback returned, in row-major order, as an array of `shape`."""
    for kind in set(map(type, results)) - {bool, int, float, complex}:
        sample: Any = next(result for result in results if type(result) is kind)
        if not has_type(sample) or np.ndim(sample):
            raise TypeError(f"the callback must return one number, got {sample!r}")
    if dtype is None:
        return as_array(results).reshape(shape)
    return convert(exact_array(results).reshape(shape), dtypes.element_type(dtype))
