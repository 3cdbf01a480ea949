"""The innermost loops, for Numba. Each has a NumPy twin, in the file that calls it.

They work on a block of elements at a time, so that every run passes through the cache just once.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

_BLOCK = 1024
_MAGNITUDE, _INFINITY = 2**63 - 1, 0x7FF0000000000000


def _array(element: Any, rank: int = 1, *, written: bool = False) -> Any:
    return types.Array(element, rank, "C", readonly=not written)


def _compiled(*parameters: Any, **options: Any) -> Callable[..., Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Any:
        jit: Any = numba.njit
        try:
            return jit([parameters], nogil=True, cache=True, error_model="numpy", **options)(
                function
            )
        except (RuntimeError, OSError):  # there is nowhere to keep the machine code
            return jit([parameters], nogil=True, error_model="numpy", **options)(function)

    return decorate


_LINE, _RUNS, _WORDS = _array(types.float64), _array(types.float64, 2), _array(types.uint64)
_OUT_LINE, _OUT_RUNS = _array(types.float64, written=True), _array(types.float64, 2, written=True)


@_compiled(_OUT_RUNS, types.boolean, _LINE, _WORDS, _WORDS, _WORDS, _array(types.uint32))
def add_noise(
    runs: NDArray[Any],
    is_fresh: bool,
    sizes: NDArray[Any],
    fine: NDArray[Any],
    coarse: NDArray[Any],
    constants: NDArray[Any],
    odd: NDArray[Any],
) -> None:
    """If `is_fresh`, the members are yet to be filled in from the clean run."""
    half, fine_mask, coarse_mask, seed, first_mixer, second_mixer = constants
    hashes, scales = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    for start in range(0, len(sizes), _BLOCK):
        cut = slice(start, start + _BLOCK)
        clean, size = runs[0, cut], sizes[cut]
        for i in range(len(clean)):
            scales[i] = size[i] if abs(clean[i]) < np.inf else 0.0
        for member in range(len(odd)):
            if member % (len(odd) // 2) == 0:
                keys, mask = (coarse[cut], coarse_mask) if member else (fine[cut], fine_mask)
                for i in range(len(clean)):
                    bits = ((keys[i] + half) & mask) + seed
                    bits = (bits ^ (bits >> np.uint64(30))) * first_mixer
                    bits = (bits ^ (bits >> np.uint64(30))) * second_mixer
                    hashes[i] = (bits >> np.uint64(32)) | np.uint64(1)
            row, factor = runs[1 + member, cut], odd[member]
            if is_fresh:
                for i in range(len(clean)):
                    row[i] = clean[i] + np.int32(factor * hashes[i]) * 2.0**-31 * scales[i]
            else:
                for i in range(len(clean)):
                    row[i] += np.int32(factor * hashes[i]) * 2.0**-31 * scales[i]


@_compiled(_OUT_RUNS, _LINE, _LINE)
def subtract_outer(members: NDArray[Any], shares: NDArray[Any], losses: NDArray[Any]) -> None:
    for start in range(0, len(losses), _BLOCK):
        loss = losses[start : start + _BLOCK]
        for member in range(len(shares)):
            row, share = members[member, start : start + _BLOCK], shares[member]
            for i in range(len(loss)):
                row[i] -= share * loss[i]


@_compiled(_RUNS, _OUT_LINE, _OUT_LINE)
def add_distances(runs: NDArray[Any], squares: NDArray[Any], sizes: NDArray[Any]) -> None:
    """Adds up the members' distances from the clean run, and their squares."""
    for start in range(0, len(squares), _BLOCK):
        cut = slice(start, start + _BLOCK)
        clean, square, size = runs[0, cut], squares[cut], sizes[cut]
        for member in range(1, len(runs)):
            row = runs[member, cut]
            for i in range(len(clean)):
                distance = row[i] - clean[i]
                square[i] += distance * distance
                size[i] += abs(distance)


@_compiled(_RUNS, _LINE, _OUT_RUNS, fastmath={"reassoc"})
def add_error_sums(runs: NDArray[Any], weights: NDArray[Any], sums: NDArray[Any]) -> None:
    for start in range(0, len(weights), _BLOCK):
        cut = slice(start, start + _BLOCK)
        clean, weight = runs[0, cut], weights[cut]
        for member in range(1, len(runs)):
            row, squares, bias = runs[member, cut], 0.0, 0.0
            for i in range(len(clean)):
                share = (row[i] - clean[i]) * weight[i]
                share = share if abs(share) < np.inf else 0.0
                squares += share * share
                bias += share
            sums[0, member - 1] += squares
            sums[1, member - 1] += bias


@_compiled(_LINE)
def magnitude_range(values: NDArray[Any]) -> tuple[float, float]:
    """Bit patterns sort as magnitudes do, and their extremes can be found in vectors."""
    patterns, least, largest = values.view(np.int64), _INFINITY, 0
    for i in range(len(patterns)):
        bits = patterns[i] & _MAGNITUDE
        least = min(least, bits if bits else _INFINITY)
        largest = max(largest, bits if bits < _INFINITY else 0)
    ends = np.array([least, largest]).view(np.float64)
    return ends[0], ends[1]
