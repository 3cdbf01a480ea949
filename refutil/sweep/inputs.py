"""Which inputs a sweep visits, and how they are cut into chunks and blocks.

An input is known by its pattern: its operands' bits side by side, the first operand highest.
Two float64 operands do not fit, so their pattern has the high half of each, and decides the rest.
The cuts depend on the inputs alone, so a function sees the same arrays whoever runs them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType

Array: TypeAlias = NDArray[Any]

MOST_INPUTS = 2**32
_MOST_CHUNKS = 1024
_SMALLEST_BLOCK = 2**12
_LARGEST_BLOCK = 2**16  # larger blocks fall out of the cache


@dataclass(frozen=True)
class Inputs:
    dtype: DType
    arity: int
    sample: int | None = None

    @property
    def pattern_bits(self) -> int:
        return min(8 * self.dtype.itemsize * self.arity, 64)

    @property
    def total(self) -> int:
        """How many inputs exist."""
        return 1 << (8 * self.dtype.itemsize * self.arity)

    @cached_property
    def count(self) -> int:
        """How many inputs are visited."""
        if self.sample is None:
            return self.total
        return min(self.total, max(self.sample, len(self._special_patterns)))

    @property
    def exhaustive(self) -> bool:
        return self.count == self.total

    def chunks(self) -> list[range]:
        """The units of work, as ranges of positions in the order of visiting."""
        blocks_each = -(-self.count // (self._block_size * _MOST_CHUNKS))
        return _cut(range(self.count), blocks_each * self._block_size)

    def blocks(self, chunk: range) -> Iterator[Array]:
        """The patterns in `chunk`, in ascending order within each array."""
        for block in _cut(chunk, self._block_size):
            yield self._offsets + block.start if self.exhaustive else self._sampled(block)

    def operands(self, patterns: Array) -> list[Array]:
        """New arrays, which the caller may overwrite."""
        if self._is_abridged:
            return self._unabridged(patterns)
        width = 8 * self.dtype.itemsize
        shifts = range(self.pattern_bits - width, -1, -width)
        unsigned = f"u{self.dtype.itemsize}"
        return [(patterns >> by).astype(unsigned, copy=False).view(self.dtype) for by in shifts]

    @property
    def _is_abridged(self) -> bool:
        return self.total > 1 << self.pattern_bits

    def _unabridged(self, patterns: Array) -> list[Array]:
        """The low halves are a hash of the pattern, except in a pair of special values."""
        values, is_special = _special_values(self.dtype), np.isin(patterns, self._special_patterns)
        operands, mixed = [], patterns
        for half in patterns >> 32, patterns & 0xFFFFFFFF:
            mixed = (mixed ^ (mixed >> 31)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (half << 32) | (mixed >> 32)
            bits[is_special] = values[np.searchsorted(_abridged(values), half[is_special])]
            operands.append(bits.view(self.dtype))
        return operands

    @property
    def _block_size(self) -> int:
        return min(max(self.count // 64, _SMALLEST_BLOCK), _LARGEST_BLOCK, self.count)

    @cached_property
    def _offsets(self) -> Array:
        return np.arange(self._block_size, dtype=np.uint32)

    @cached_property
    def _special_patterns(self) -> Array:
        one: Array = _special_values(self.dtype).astype(np.uint64)
        if self.arity == 1:
            return one
        one = _abridged(one) if self._is_abridged else one
        return np.ravel((one[:, None] << (self.pattern_bits // 2)) | one)

    def _sampled(self, block: range) -> Array:
        """The special inputs come first; the others are cut into equal strata, one draw in each."""
        special = self._special_patterns
        strata = self.count - len(special)
        first, last = max(block.start - len(special), 0), block.stop - len(special)
        numbers: Array = np.arange(first, last + 1, dtype=np.uint64)
        width, left_over = divmod((1 << self.pattern_bits) - len(special), max(strata, 1))
        edges: Array = numbers * width + numbers * left_over // max(strata, 1)
        ranks = np.random.default_rng(block.start).integers(edges[:-1], edges[1:], dtype=np.uint64)
        ordinary_before = special - np.arange(len(special), dtype=np.uint64)
        drawn = ranks + np.searchsorted(ordinary_before, ranks, side="right").astype(np.uint64)
        return np.sort(np.concatenate([special[block.start : block.stop], drawn]))


def _cut(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _abridged(special: Array) -> Array:
    """The high half of each one's bits, with the last two, which tell neighbours apart."""
    return np.asarray((special >> 34 << 2) | (special & 3))


def _special_values(dtype: DType) -> Array:
    """The bits of the landmarks of a type and of their neighbours, with both signs."""
    landmarks: list[float]
    if dtypes.is_integer(dtype):
        landmarks = [0, 1, *dtypes.integer_range(dtype)]
    else:
        info = dtypes.finfo(dtype)
        landmarks = [0, info.smallest_normal, 0.5, 1, 2, info.max, np.inf, np.nan]
    centres = dtypes.bits(dtypes.round_to(np.array(landmarks, dtypes.wide_type(dtype)), dtype))
    near = np.concatenate([centres - 1, centres, centres + 1])
    return np.union1d(near, near ^ (1 << (8 * dtype.itemsize - 1)))
