"""One value in every run of a program.

`Runs` is an array whose first axis counts the runs. Run 0 is clean, and the other `MEMBERS` have
rounding noise. A value that is the same in them all has a single run. Floats are held as float64,
and integers as 64-bit ones.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics import compiled

Array: TypeAlias = NDArray[Any]
Runs: TypeAlias = NDArray[Any]

MEMBERS = 16
RUNS = 1 + MEMBERS

_BLOCK = 2**12  # elements that stay in cache, in every run
_ODD = np.random.default_rng(0).integers(2**31, size=MEMBERS, dtype=np.uint32) * 2 + 1
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # SplitMix64's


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
    return max(map(len, operands), default=1) > 1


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
    if not varies(*operands) and not any(np.may_share_memory(first, x) for x in operands):
        return np.require(first, requirements=["C", "W"])[None]
    results = np.empty((RUNS if varies(*operands) else 1, *first.shape), first.dtype)
    results[0] = first
    for run in range(1, len(results)):
        results[run] = result(run)
    return results


def spread(runs: Runs) -> Array:
    """The members' RMS deviation from the clean run."""
    if not varies(runs):
        return np.zeros(runs.shape[1:])
    rows = runs.reshape(RUNS, -1)
    squares, sizes = np.zeros((2, rows.shape[1]))
    if loops := compiled.loops_for(rows):
        loops.add_distances(rows, squares, sizes)
    else:
        for cut in blocks(rows.shape[1]):
            distances = np.abs(rows[1:, cut] - rows[0, cut]).astype(np.float64, copy=False)
            sizes[cut] = distances.sum(axis=0)
            squares[cut] = np.square(distances, out=distances).sum(axis=0)
    result = np.sqrt(squares / MEMBERS)
    if (extreme := _is_out_of_range(result) & (sizes > 0)).any():
        result[extreme] = root_mean_square(rows[1:, extreme] - rows[0, extreme])
    return np.asarray(result.reshape(runs.shape[1:]))


def root_mean_square(values: Array) -> Array:
    """Along the first axis."""
    rows = values.reshape(len(values), -1)
    rows = np.abs(rows) if np.iscomplexobj(rows) else rows
    result = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    if (extreme := _is_out_of_range(result)).any():
        result[extreme] = np.hypot.reduce(rows[:, extreme], initial=0) / np.sqrt(len(rows))
    return np.asarray(result.reshape(values.shape[1:]))


def _is_out_of_range(root: Array) -> Array:
    """Whether the squares may have underflowed or overflowed."""
    return np.asarray((root < 1e-150) | (root == np.inf))


def in_quadrature(first: ArrayLike, second: ArrayLike) -> Array:
    """The size of two independent errors. It is several times quicker than `np.hypot`."""
    root = np.asarray(np.sqrt(np.square(first) + np.square(second)))
    if (extreme := _is_out_of_range(root)).any():
        first, second = np.abs(first), np.abs(second)
        return np.where(extreme, np.maximum(first, second), root)
    return root


def magnitude_range(values: Array) -> tuple[float, float]:
    """The least magnitude other than zero, and the largest finite one."""
    if loops := compiled.loops_for(values):
        least, largest = loops.magnitude_range(values.ravel())
        return least, largest
    sizes = np.abs(values)
    least, largest = sizes.min(initial=np.inf), sizes.max(initial=0)
    if not least > 0:
        least = np.where(sizes > 0, sizes, np.inf).min()
    return least, largest if largest < np.inf else np.where(sizes < np.inf, sizes, 0).max()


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
    use `coarse_key` instead, if there is one, cut to a format with roundoff `unit`.

    Bits far below that, and below float32's, depend on the order in which BLAS adds. They are
    rounded off, so that the noise does not.
    """
    shape = runs.shape[1:]
    is_fresh = not varies(runs)
    source = (runs if runs.flags.carray or is_fresh else runs.copy()).reshape(len(runs), -1)
    noisy = np.empty((RUNS, source.size), source.dtype) if is_fresh else source
    if is_fresh:
        noisy[0] = source[0]
    sizes, fine = _flat(size, shape), _bits(key, shape)
    coarse = fine if coarse_key is None else _bits(coarse_key, shape)
    constants = _hash_constants(2 * salt, unit, coarse_key is not None)
    if (loops := compiled.loops_for(noisy)) and sizes.dtype == np.float64:
        loops.add_noise(noisy, is_fresh, sizes, fine, coarse, constants, _ODD)
        return noisy.reshape(RUNS, *shape)
    for cut in blocks(sizes.size):
        keys = np.array([fine[cut], coarse[cut]])
        noise = _integers(keys, constants)
        if np.iscomplexobj(noisy):
            others = _hash_constants(2 * salt + 1, unit, coarse_key is not None)
            noise = noise + 1j * _integers(keys, others)
        noise *= 2.0**-31  # first, as a tiny size times this would underflow
        noise *= np.where(np.isfinite(source[0, cut]), sizes[cut], 0)
        np.add(source[-MEMBERS:, cut], noise, out=noisy[1:, cut])
    return noisy.reshape(RUNS, *shape)


@lru_cache(maxsize=4096)
def _hash_constants(salt: int, unit: float, has_coarse_key: bool) -> Array:
    """Half a step of the keys, a mask for each key, the seed and the two mixers."""
    step = max(int(min(unit, 2.0**-24) * 2**50), 1)
    coarse_step = int(unit * 2**53) if has_coarse_key else step
    numbers = step // 2, -step, -coarse_step, (salt + 1) * 0x9E3779B97F4A7C15, *_MIXERS
    return np.array([each % 2**64 for each in numbers], np.uint64)


def _flat(values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values)
    return (array if array.shape == shape else np.broadcast_to(array, shape)).ravel()


def _bits(key: ArrayLike, shape: tuple[int, ...]) -> Array:
    numbers = np.asarray(key)
    if numbers.dtype.kind == "c":
        numbers = numbers.real + np.pi * numbers.imag
    return _flat(np.asarray(numbers, np.float64), shape).view(np.uint64)


def _integers(keys: Array, constants: Array) -> Array:
    """A number within 2^31 for each member and element. The members share out the two keys."""
    bits = ((keys + constants[0]) & constants[1:3, None]) + constants[3]
    for mixer in constants[4:]:
        bits ^= bits >> 30
        bits *= mixer
    hashes = (bits >> 32).astype(np.uint32) | 1
    scrambled = _ODD.reshape(len(keys), -1, 1) * hashes[:, None]
    return np.asarray(scrambled.view(np.int32).reshape(MEMBERS, -1).astype(np.float64))
