"""XLA's `Array`: a mutable, row-major container of any rank."""

from collections.abc import Callable, Sequence
from math import prod
from operator import index
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import dtypes
from literal.conversion import LossyConversionError, as_array, convert, exact_array, has_type
from literal.xla.arguments import array_of_rank, checked_index, checked_sizes, real_number, scalar

DEFAULT_SEED = 12345


class Array:
    """`Array(sizes[, value])`, or `Array(values)` from an array or nested lists, which it copies.

    A flat list of ints is read as sizes.
    """

    _rank: ClassVar[int | None] = None

    def __init__(self, *args: Any, dtype: DTypeLike | None = None) -> None:
        sizes, contents = self._split_arguments(args)
        if sizes is None:
            values = array_of_rank(type(self).__name__, contents[0], self._rank, dtype)
            self._values: NDArray[Any] = np.array(values, order="C")
            return
        values = as_array(contents[0] if contents else 0.0, dtype)
        self._values = np.empty(checked_sizes(sizes), values.dtype)
        if values.ndim:
            self.SetValues(values)
        else:
            self._values[...] = values

    def _split_arguments(self, args: tuple[Any, ...]) -> tuple[Sequence[int] | None, Sequence[Any]]:
        """The sizes, if any were given, and the other arguments."""
        rank = self._rank
        if not args:
            return (0,) * (rank or 1), ()
        if rank is None and len(args) <= 2:
            are_sizes = isinstance(args[0], list | tuple) and all(map(_is_size, args[0]))
            return (args[0], args[1:]) if are_sizes or len(args) == 2 else (None, args)
        if len(args) == 1:
            return None, args
        if rank is not None and len(args) - rank in (0, 1):
            return args[:rank], args[rank:]
        raise TypeError(
            f"{type(self).__name__} takes values, or {rank or 'a list of'} sizes and an optional "
            f"value; got {len(args)} arguments"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values.view(), dtype=dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self._values.dtype

    def __call__(self, *indices: int) -> Any:
        """One element, as a Python scalar."""
        return self._values[checked_index(indices, self.shape)].item()

    def __getitem__(self, key: Any) -> Any:
        return self._values[key]

    def __setitem__(self, key: Any, values: object) -> None:
        self._values[key] = as_array(values, self.dtype)

    def __eq__(self, other: object) -> bool:
        """Compares shapes and numeric values: +0 equals -0, and NaN equals nothing."""
        if not isinstance(other, list) and not has_type(other):
            return NotImplemented
        try:
            if has_type(other):
                values = as_array(other)
            else:
                values = convert(exact_array(other), self.dtype, keep_finite=True)
        except LossyConversionError:
            return False
        mine, theirs = dtypes.widen(self._values), dtypes.widen(values)
        if mine.dtype != theirs.dtype:  # NumPy would round an int64 to compare it with a float
            mine, theirs = mine.astype(object), theirs.astype(object)
        return bool(np.array_equal(mine, theirs))

    def __copy__(self) -> Self:
        return type(self)(self._values)

    def __repr__(self) -> str:
        opening = f"{type(self).__name__}("
        values = np.array2string(self._values, separator=", ", prefix=opening)
        if self._values.size == 0:
            values = ", ".join(map(str, self.shape)) if self._rank else str(list(self.shape))
        return f"{opening}{values}, dtype={self.dtype.name!r})"

    def ToString(self) -> str:
        """Every element, however many, with enough digits to tell it from its neighbours."""
        return np.array2string(
            self._values, separator=", ", threshold=self._values.size, formatter={"all": str}
        )

    def dim(self, n: int) -> int:
        return self.shape[checked_index([n], (self._values.ndim,))[0]]

    def dimensions(self) -> tuple[int, ...]:
        return self.shape

    def num_dimensions(self) -> int:
        return self._values.ndim

    def num_elements(self) -> int:
        return self._values.size

    def data(self) -> NDArray[Any]:
        """The elements in row-major order, as a writable view."""
        return self._values.reshape(-1)

    def Each(self, f: Callable[..., object]) -> None:
        """Calls f(indices, value) for each element, in row-major order."""
        for indices, value in zip(np.ndindex(self.shape), self.data().tolist(), strict=True):
            f(indices, value)

    def Slice(
        self, starts: Sequence[int], limits: Sequence[int], out_of_bounds_value: object = None
    ) -> Self:
        """A copy. Limits may pass the end only if there is a value to put there."""
        part = self._values[self._region(starts, limits, clip=out_of_bounds_value is not None)]
        if out_of_bounds_value is None:
            return type(self)(part)
        fill = scalar("out_of_bounds_value", out_of_bounds_value, self.dtype)
        result = np.full([b - a for a, b in zip(starts, limits, strict=True)], fill)
        result[tuple(map(slice, part.shape))] = part
        return type(self)(result)

    def UpdateSlice(self, source: object, start_indices: Sequence[int]) -> None:
        values = array_of_rank("source", source, self._values.ndim, self.dtype)
        limits = [start + size for start, size in zip(start_indices, values.shape, strict=False)]
        self._values[self._region(start_indices, limits, clip=False)] = values

    def _region(self, starts: Sequence[int], limits: Sequence[int], clip: bool) -> Any:
        if not len(starts) == len(limits) == self._values.ndim or not all(
            0 <= start <= limit and (clip or limit <= size)
            for start, limit, size in zip(starts, limits, self.shape, strict=True)
        ):
            raise ValueError(f"shape {self.shape} has no slice from {starts} to {limits}")
        return (*map(slice, starts, limits), ...)

    def Reshape(self, new_dimensions: Sequence[int]) -> None:
        sizes = checked_sizes(new_dimensions)
        if prod(sizes) != self._values.size or self._rank not in (None, len(sizes)):
            raise ValueError(f"cannot reshape {type(self).__name__} from {self.shape} to {sizes}")
        self._values = self._values.reshape(sizes)

    def TransposeDimensions(self, permutation: Sequence[int]) -> None:
        """Axis i of the result is axis `permutation[i]` of the original."""
        if sorted(permutation) != list(range(self._values.ndim)):
            raise ValueError(f"{permutation} is not a permutation of {self._values.ndim} axes")
        self._values = self._values.transpose(permutation).copy()

    def SetValues(self, flat: object) -> None:
        values = as_array(list(flat) if isinstance(flat, range) else flat, self.dtype)
        if values.shape != (self._values.size,):
            raise ValueError(
                f"shape {self.shape} needs {self._values.size} values in a flat sequence, "
                f"got shape {values.shape}"
            )
        self.data()[:] = values

    def Fill(self, value: object) -> None:
        self._values[...] = scalar("value", value, self.dtype)

    def FillIota(self, value: object) -> None:
        """Counts up in the element type, so integers wrap and bfloat16 stops at 256."""
        steps = np.ones(self._values.size, self.dtype)
        steps[:1] = scalar("value", value, self.dtype)
        with np.errstate(all="ignore"):
            self.data()[:] = np.add.accumulate(steps, dtype=self.dtype)

    def FillRepeatedIota(self, value: object, length: int) -> None:
        if index(length) < 1:
            raise ValueError(f"length must be at least 1, got {length}")
        self._fill_with(np.add, np.arange(self._values.size) % length, "value", value)

    def FillWithMultiples(self, multiplier: object) -> None:
        counts = dtypes.round_to(np.arange(self._values.size), self.dtype)
        self._fill_with(np.multiply, counts, "multiplier", multiplier)

    def _fill_with(self, op: np.ufunc, counts: NDArray[Any], name: str, value: object) -> None:
        wide = dtypes.widen(scalar(name, value, self.dtype))
        with np.errstate(all="ignore"):
            self.data()[:] = dtypes.round_to(op(counts.astype(wide.dtype), wide), self.dtype)

    def FillRandom(self, stddev: float, mean: float = 0.0, seed: int = DEFAULT_SEED) -> None:
        """Normal draws. An integer type truncates them, and a bool is draw > 0."""
        self._values[...] = normal_draws(self.shape, mean, stddev, seed, self.dtype)

    FillRandomDouble = FillRandom

    def FillRandomUniform(self, min_value: int, max_value: int, seed: int = DEFAULT_SEED) -> None:
        """Whole numbers, both ends included."""
        whole = np.uint64 if self.dtype == np.uint64 else np.int64
        low, high = as_array([min_value, max_value], whole).tolist()
        if low > high:
            raise ValueError(f"min_value {min_value} exceeds max_value {max_value}")
        scalar("min_value", low, self.dtype)
        scalar("max_value", high, self.dtype)
        random = np.random.default_rng(seed)
        self[...] = random.integers(low, high, self.shape, np.dtype(whole), endpoint=True)

    def FillRandomBool(self, seed: int = DEFAULT_SEED) -> None:
        self.FillRandomUniform(0, 1, seed)


def normal_draws(
    shape: Sequence[int],
    mean: float,
    stddev: float,
    seed: int | np.random.Generator,
    dtype: dtypes.DType,
) -> NDArray[Any]:
    """Normal draws in float64, cast to `dtype` as C++ would."""
    mean, stddev = real_number("mean", mean), real_number("stddev", stddev)
    if not stddev >= 0:
        raise ValueError(f"stddev must be 0 or more, got {stddev}")
    draws = np.random.default_rng(seed).normal(mean, stddev, checked_sizes(shape))
    if dtypes.is_bool(dtype):
        return np.asarray(draws > 0)
    return as_array(np.trunc(draws) if dtypes.is_integer(dtype) else draws, dtype)


def _is_size(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)
