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

_BLOCK = 2**12  # elements that stay in cache, in every run
_ODD = np.random.default_rng(0).integers(2**31, size=MEMBERS, dtype=np.uint32) * 2 + 1
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # SplitMix64's


def held(values: ArrayLike, dtype: DType) -> Array:
    """Values of type `dtype` as runs hold them. Integers wrap, and floats are not rounded."""
    array = np.asarray(values)
    if not dtypes.is_inexact(dtype):
        array = dtypes.round_to(array, dtype) if array.dtype != dtype else array
    elif array.dtype.type in (np.longdouble, np.clongdouble):  # a run in extended precision
        return array.astype(np.clongdouble if dtypes.is_complex(dtype) else np.longdouble)
    return array if dtypes.is_bool(dtype) else array.astype(dtypes.wide_type(dtype), copy=False)


def blocks(size: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)]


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
    return root_mean_square(runs[1:] - runs[0]) if varies(runs) else np.zeros(runs.shape[1:])


def root_mean_square(values: Array) -> Array:
    """Along the first axis."""
    rows = values.reshape(len(values), -1)
    rows = np.abs(rows) if np.iscomplexobj(rows) else rows
    result = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    if (extreme := (result < 1e-150) | (result == np.inf)).any():  # the squares were out of range
        result[extreme] = np.hypot.reduce(rows[:, extreme], initial=0) / np.sqrt(len(rows))
    return np.asarray(result.reshape(values.shape[1:]))


def steadied(key: ArrayLike, unit: float) -> Array:
    """Rounds off the bits far below `unit`, which depend on the order in which BLAS adds."""
    numbers = np.asarray(key)
    if np.iscomplexobj(numbers):
        return np.asarray(steadied(numbers.real, unit) + 1j * steadied(numbers.imag, unit))
    step = max(int(min(unit, 2.0**-24) * 2**50), 1)
    bits = numbers.astype(np.float64, copy=False).view(np.int64)
    return np.asarray((bits + step // 2) & -step).view(np.float64)


def with_noise(
    runs: Runs,
    size: ArrayLike,
    key: ArrayLike,
    salt: int,
    coarse_key: ArrayLike | None = None,
    unit: float = 2.0**-24,
) -> Runs:
    """Adds uniform noise within `size` to each member, in place if it can.

    The noise is a hash of `key` and `salt`. Equal values round alike, so their errors add up where
    independent ones would average out; keyed by value, the noise does the same. Half of the members
    use `coarse_key` instead, if there is one.
    """
    shape = runs.shape[1:]
    source = np.ascontiguousarray(runs).reshape(len(runs), -1)
    noisy = source if varies(runs) else np.empty((RUNS, source.size), source.dtype)
    noisy[0] = source[0]
    key = steadied(key, unit)
    keys = [key] if coarse_key is None else [key, coarse_key]
    sizes, *flat_keys = (np.broadcast_to(each, shape).reshape(-1) for each in (size, *keys))
    for cut in blocks(sizes.size):
        noise = _uniform([each[cut] for each in flat_keys], 2 * salt)
        if np.iscomplexobj(noisy):
            noise = noise + 1j * _uniform([each[cut] for each in flat_keys], 2 * salt + 1)
        noise *= np.where(np.isfinite(source[0, cut]), sizes[cut], 0)
        np.add(source[-MEMBERS:, cut], noise, out=noisy[1:, cut])
    return noisy.reshape(RUNS, *shape)


def _uniform(keys: list[Array], salt: int) -> Array:
    """A number within 1 for each member and element. The members share out the keys."""
    numbers = np.array(keys, np.result_type(*keys, float))
    if np.iscomplexobj(numbers):
        numbers = numbers.real + np.pi * numbers.imag
    bits = numbers.view(np.uint64)
    bits += np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for mixer in _MIXERS:
        bits ^= bits >> 30
        bits *= mixer
    hashes = (bits >> 32).astype(np.uint32) | 1
    scrambled = _ODD.reshape(len(keys), -1, 1) * hashes[:, None]
    noise: Array = scrambled.view(np.int32).reshape(MEMBERS, -1).astype(np.float64)
    noise *= 2.0**-31
    return noise
