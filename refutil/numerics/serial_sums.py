"""The errors that sums really have in float32, when their terms are added one after another.

Noise stands for roundings that are independent. Those of a regular sequence are not: a ramp, a few
repeated values or the squares of short numbers can round the same way at every step. No formula
covers all such data, so the sums are carried out in the orders that kernels commonly take.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from refutil.numerics.ensemble import Array
from refutil.numerics.summation import Sum

Terms: TypeAlias = Callable[[Array], Array]
"""Takes flat positions in a result, and gives the terms of each along the further axes."""
LazyTerms: TypeAlias = Callable[[], Terms]
"""Laying them out may copy an operand, which only a backend that sums serially calls for."""

_LANES = (4, 8, 16)
_BLOCK = 2**18  # terms that are summed at once, and that stand for more


def excess_errors(sums: Sum, terms: Terms, noise: Array) -> list[Array]:
    """For each order, the part of each sum's error that noise of this half-width does not cover."""
    size, count = sums.result.size, int(sums.count)
    if size * count > _BLOCK:
        sample = np.random.default_rng(0).integers(size, size=_BLOCK // count + 1)
        signed = np.copysign(noise.flat[sample], sums.result.flat[sample])
        if _fit_chance(np.nan_to_num(_errors(sums, terms, sample) / signed)):
            return []
    blocks = np.array_split(np.arange(size), min(size * count // _BLOCK + 1, size))
    errors = np.hstack([_errors(sums, terms, block) for block in blocks]).reshape(-1, *noise.shape)
    return list(np.copysign(np.maximum(np.abs(errors) - noise / 4, 0), errors))


def _fit_chance(shares: Array) -> bool:
    """Uniform noise has an RMS of 0.58 half-widths, and a mean near 0."""
    rms, mean = np.sqrt(np.square(shares).mean(axis=1)), np.abs(shares.mean(axis=1))
    is_biased = mean > 0.1 + 3 * rms / np.sqrt(shares.shape[1])
    return bool(rms.max() < 0.58 and np.abs(shares).max() < 3 and not is_biased.any())


def _errors(sums: Sum, terms: Terms, positions: Array) -> Array:
    start = sums.start
    if start is not None:
        start = np.broadcast_to(start, sums.result.shape).flat[positions]
    columns = np.moveaxis(terms(positions), 0, -1).astype(np.float32, order="C")
    totals = list(_in_each_order(columns, start))
    if sums.is_of_mean:
        share = np.float32(1 / sums.count)
        totals += [each / share for each in _in_each_order(columns * share, start)]
    errors = np.array(totals) - sums.result.flat[positions]
    return np.asarray(np.nan_to_num(errors, posinf=0, neginf=0))


def _in_each_order(terms: Array, start: Array | None) -> Iterator[Array]:
    """The last axis of `terms` counts the sums."""
    rows = terms.reshape(-1, terms.shape[-1])
    yield _in_order(rows)
    yield _in_order(rows[::-1])
    if sum(size > 1 for size in terms.shape[:-1]) > 1:  # with the loops nested the other way
        yield _in_order(np.moveaxis(terms.T, 0, -1).reshape(rows.shape))
    if start is not None:
        yield _in_order(np.vstack([start.astype(np.float32), rows])) - start
    for lanes in _LANES:
        if len(rows) > 2 * lanes:
            whole = rows[: len(rows) // lanes * lanes]
            tail = rows[len(whole) :].sum(axis=0, dtype=np.float64)
            yield _in_order(whole.reshape(-1, lanes, rows.shape[1])).sum(axis=0) + tail


def _in_order(rows: Array) -> Array:
    # NumPy adds row by row, unless the rows' axis is the fastest in memory: then it takes a tree.
    total = np.ascontiguousarray(rows).sum(axis=0) if rows[0].size > 1 else np.cumsum(rows, 0)[-1]
    return np.asarray(total, np.float64)
