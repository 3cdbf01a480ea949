"""One value in every run of a program.

`Runs` is an array whose first axis counts the runs. Run 0 is clean, and the other `MEMBERS` have
rounding noise. A value that is the same in them all has a single run. Floats are held as float64,
and integers as 64-bit ones.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.dtypes import DType

Array: TypeAlias = NDArray[Any]
Runs: TypeAlias = NDArray[Any]

MEMBERS = 16
RUNS = 1 + MEMBERS

_BLOCK = 2**11  # elements whose noise, for every member, stays in cache
_ODD = np.random.default_rng(0).integers(2**31, size=MEMBERS, dtype=np.uint32) * 2 + 1
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # SplitMix64's


def held(values: ArrayLike, dtype: DType) -> Array:
    """Values of type `dtype` as runs hold them. Integers wrap, and floats are not rounded."""
    array = np.asarray(values)
    if not dtypes.is_inexact(dtype):
        array = dtypes.round_to(array, dtype) if array.dtype != dtype else array
    return array if dtypes.is_bool(dtype) else array.astype(dtypes.wide_type(dtype), copy=False)


def varies(*operands: Runs) -> bool:
    return any(len(operand) > 1 for operand in operands)


def in_full(runs: Runs) -> Runs:
    """A view with a row for every run."""
    return np.broadcast_to(runs, (RUNS, *runs.shape[1:]))


def collapsed(runs: Runs) -> Runs:
    """A single run, if they are all equal."""
    return runs[:1].copy() if len(runs) > 1 and (runs == runs[0]).all() else runs


def aligned(*operands: Runs) -> list[Runs]:
    """Gives scalars the rank of the other operands, so that they broadcast run by run."""
    rank = max(operand.ndim for operand in operands)
    return [each.reshape(each.shape + (1,) * (rank - each.ndim)) for each in operands]


def per_run(function: Callable[..., ArrayLike], *operands: Runs) -> Runs:
    """Calls `function` on each run's arrays. The result shares no memory with them."""

    def result(run: int) -> Array:
        return np.asarray(function(*(each[run % len(each), ...] for each in operands)))

    first = result(0)
    results = np.empty((RUNS if varies(*operands) else 1, *first.shape), first.dtype)
    results[0] = first
    for run in range(1, len(results)):
        results[run] = result(run)
    return results


def spread(runs: Runs) -> Array:
    """The members' RMS deviation from the clean run."""
    return (
        root_mean_square(np.abs(runs[1:] - runs[0])) if varies(runs) else np.zeros(runs.shape[1:])
    )


def root_mean_square(sizes: Array) -> Array:
    """Along the first axis, with no square that could overflow or vanish."""
    largest = sizes.max(axis=0)
    shares = sizes / np.where(largest > 0, largest, 1)
    return np.asarray(largest * np.sqrt(np.einsum("i...,i...->...", shares, shares) / len(sizes)))


def with_noise(
    runs: Runs, size: ArrayLike, key: ArrayLike, salt: int, coarse_key: ArrayLike | None = None
) -> Runs:
    """Adds uniform noise within `size` to each member, in place if it can.

    The noise is a hash of `key` and `salt`. Equal values round alike, so their errors add up where
    independent ones would average out; keyed by value, the noise does the same. Half of the members
    use `coarse_key` instead, if there is one.
    """
    noisy = np.ascontiguousarray(runs) if varies(runs) else in_full(runs).copy()
    sizes = np.where(np.isfinite(noisy[0]), np.multiply(size, 2.0**-31), 0).reshape(-1)
    keys = [key] if coarse_key is None else [key, coarse_key]
    members = noisy[1:].reshape(len(keys), MEMBERS // len(keys), -1)
    factors = _ODD.reshape(*members.shape[:2], 1)
    parts = (members.real, members.imag) if np.iscomplexobj(members) else (members,)
    for index, part in enumerate(parts):
        hashes = _hashed(keys, noisy.shape[1:], 2 * salt + index).reshape(len(keys), 1, -1)
        for start in range(0, sizes.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            part[..., block] += (factors * hashes[..., block]).view(np.int32) * sizes[block]
    return noisy


def _hashed(keys: list[ArrayLike], shape: tuple[int, ...], salt: int) -> Array:
    numbers = np.empty((len(keys), *shape))
    for position, key in enumerate(map(np.asarray, keys)):
        numbers[position] = key.real + np.pi * key.imag if np.iscomplexobj(key) else key
    bits = numbers.view(np.uint64)
    bits += np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for mixer in _MIXERS:
        bits ^= bits >> 30
        bits *= mixer
    return (bits >> 32).astype(np.uint32) | 1
