"""How far rounding can move a sum, whatever the order of its terms.

Each addition rounds a partial sum. So the error grows with the size of the partial sums, and with
the square root of their number, or with the number itself where the terms all round one way.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from refutil.numerics.ensemble import Array, magnitude_range
from refutil.numerics.pieces.decisions import anywhere

_LARGE = 2**12  # sums
CHECKPOINTS = 8  # partial sums that stand for all those of one order


@dataclass(frozen=True)
class Sum:
    """`total(*factors)` is `result`: sums of `count` products of the factors' elements.

    `axes` gives each factor's summed axes, where it has such. The running sum may begin at
    `start`, which `result` leaves out. If it `is_of_mean`, its terms may be divided first.
    """

    total: Callable[..., Array]
    factors: Sequence[Array]
    result: Array
    count: int | Array
    axes: Sequence[Sequence[int]] = ()
    start: Array | None = None
    is_of_mean: bool = False
    most: int = 0  # a bound on `count`, if that differs from one piece of the result to another

    @cached_property
    def rough_factors(self) -> Sequence[Array]:
        """For the sizes of errors. Large products take half the time in float32, if it will do."""
        if len(self.factors) < 2 or self.result.size < _LARGE or self.result.dtype != np.float64:
            return self.factors
        with np.errstate(over="raise", under="raise"), suppress(FloatingPointError):
            rough = [each.astype(np.float32) for each in self.factors]
            ranges = map(magnitude_range, rough)
            if all(least > 2.0**-30 and largest < 2.0**24 for least, largest in ranges):
                return rough
        return self.factors

    def error(self, unit: float, partials: ArrayLike, group: int | None = None) -> Array | None:
        """The half-width of noise like that of summing at precision `unit`; None if it is exact.

        `partials` is the mean square of the partial sums in the orders that a backend is likely to
        take. With `group`, the terms are summed that many at a time, then those sums, and so on.
        """
        squares = self.total(*map(squared, self.rough_factors)).astype(np.float64, copy=False)
        if not self.is_of_mean and not anywhere(
            "inexact sum", lambda: not self._is_exact(squares, unit)
        ):
            return None
        weight = rounding_steps(self.count, group)
        resolution = unit * min(
            self.most or float(np.max(self.count, initial=1)), group or math.inf
        )
        if self._may_repeat(resolution):
            drifting = self._alike(resolution) * (weight / np.maximum(self.count, 1))
            weight = np.maximum(weight, np.square(drifting) / 2)
        lost = 0 if group else self._absorbed(unit)
        random_order = (2 * squared(self.result) + squares) / 6
        partials = np.maximum(partials, random_order)
        if self.start is not None:
            partials = np.square(np.sqrt(partials) + np.abs(self.start))
            is_swamped = squares < self.count * np.square(2 * unit * self.start)
            lost = lost + np.where(is_swamped, np.abs(self.result), 0)
        error = np.sqrt(weight * partials + squares)
        if (is_tiny := error < 1e-150).any():  # the squares may have underflowed
            largest = np.sqrt(weight / 3) * self.total(*map(np.abs, self.factors))
            error = np.where(is_tiny, np.maximum(error, largest), error)
        return np.asarray(unit * error + 2 * lost)

    def partials_along_axes(self) -> ArrayLike:
        """The worst mean square of summing along an axis, in order or in interleaved lanes."""
        worst: ArrayLike = 0.0
        for axes in zip(*self.axes, strict=True):
            size = self.factors[0].shape[axes[0]]
            for cuts in (even_cuts(size), [slice(0, None, 2), slice(1, None, 2)]):
                if size > 2:
                    pieces = (self._piece(axes, cut) for cut in cuts[:-1])
                    worst = np.maximum(worst, self.partials(pieces))
        return worst

    def partials(self, pieces: Iterable[Array]) -> Array:
        """The mean square of the running sum, given the sum of each piece but the last."""
        running, squares, count = np.zeros_like(self.result), squared(self.result) / 2, 1
        for piece in pieces:
            running += piece
            squares += squared(running)
            count += 1
        return np.asarray(squares / count)

    def worst_partials(self) -> Array:
        """The mean square of the running sum when terms of one sign all come first."""
        return np.asarray(np.square(self.total(*map(np.abs, self.factors))) / 3)

    def _piece(self, axes: Sequence[int], cut: slice) -> Array:
        pairs = zip(self.rough_factors, axes, strict=True)
        return self.total(*(factor[(slice(None),) * axis + (cut,)] for factor, axis in pairs))

    def _is_exact(self, squares: Array, unit: float) -> bool:
        """Small whole numbers add up exactly in any order."""
        terms = list(self.factors)
        if self.start is not None:
            terms, squares = [*terms, self.start], 2 * (squares + squared(self.start))
        return all(map(_is_whole, terms)) and bool((self.count * squares <= unit**-2).all())

    def _may_repeat(self, resolution: float) -> bool:
        """A quick no for a dot: products are seldom equal unless a factor has a common value."""
        if len(self.axes) < 2:
            return True
        common = max(math.isqrt(int(self.count)), 2)

        def has_common_value(factor: Array, axes: Sequence[int]) -> bool:
            lines = np.moveaxis(factor, axes, range(-len(axes), 0))
            lines = np.abs(lines, out=np.empty(lines.shape, np.float32), casting="same_kind")
            lines = lines.reshape(-1, max(int(self.count), 1))
            lines.sort()
            ratio = 1 + 2 * resolution + 2.0**-22
            return bool((lines[:, common:] < lines[:, :-common] * ratio).any())

        return any(
            anywhere("equal terms", partial(has_common_value, *pair), operand)
            for operand, pair in enumerate(zip(self.factors, self.axes, strict=True))
        )

    def _alike(self, resolution: float) -> Array:
        """How many terms are equal to within `resolution`, and so round the same way.

        Each term becomes a unit vector that turns once as the term grows by twice `resolution`.
        Equal terms line up, and others cancel to about the square root of their number. Two
        groups of equal terms may happen to point opposite ways, but then not at twice the rate.
        """
        if len(self.factors) == 1 and not np.iscomplexobj(self.factors[0]):
            (terms,) = self.factors
            angles = _angles(terms, resolution)
            cos, sin = np.cos(angles), np.sin(angles)
            sign = ((terms > 0).view(np.int8) - (terms < 0).view(np.int8)).astype(np.float32)
            x, y = sign * cos, sign * sin
            parts = map(self.total, (x, y, x * cos - y * sin, 2 * x * sin))
            first, second, third, fourth = (np.square(each, dtype=float) for each in parts)
            return np.asarray(np.sqrt(np.maximum(first + second, third + fourth)))
        once, twice = zip(*(_phasors(each, resolution) for each in self.factors), strict=True)
        return np.asarray(np.maximum(np.abs(self.total(*once)), np.abs(self.total(*twice))))

    def _absorbed(self, unit: float) -> Array | float:
        """The sum of the terms that are too small to move the running sum, and so are all lost.

        What terms of mixed sign add up to by chance is left out: that is ordinary rounding noise.
        """

        def small_terms(position: int) -> tuple[Array, Array, Array]:
            sizes = np.abs(self.factors[position])
            step = unit * sizes.sum(tuple(self.axes[position]), keepdims=True)
            return sizes, sizes < step, step

        def exceed_noise(position: int) -> bool:
            sizes, small, step = small_terms(position)
            noise = step * (math.sqrt(np.max(self.count)) / 8)
            return bool(
                ((sizes * small).sum(tuple(self.axes[position]), keepdims=True) > noise).any()
            )

        lost: Array | float = 0.0
        for position, factor in enumerate(self.factors[: len(self.axes)]):
            if anywhere("lost terms", partial(exceed_noise, position), position):
                factors = list(self.factors)
                factors[position] = factor * small_terms(position)[1]
                by_chance = 4 * np.sqrt(self.total(*map(squared, factors)))
                lost = np.maximum(np.abs(self.total(*factors)) - by_chance, 0) + lost
        return lost


def rounding_steps(count: ArrayLike, group: int | None) -> Array:
    """How many roundings lie between a term and its sum."""
    if group is None:
        return np.asarray(count, np.float64)
    full_levels = np.floor(np.log(np.maximum(count, 1)) / np.log(group))
    return np.asarray(group * full_levels + np.divide(count, group**full_levels))


def squared(values: Array) -> Array:
    return np.asarray(np.square(np.abs(values) if np.iscomplexobj(values) else values))


def even_cuts(size: int) -> list[slice]:
    edges = np.linspace(0, size, min(size, CHECKPOINTS) + 1).astype(int)
    return [slice(*pair) for pair in pairwise(edges)]


def _is_whole(values: Array) -> bool:
    return all((np.round(part) == part).all() for part in (values.flat[:16], values))


def _angles(values: Array, resolution: float) -> Array:
    """A float's bit pattern is nearly its logarithm, and an integer product wraps as an angle."""
    rate = np.int64(2**11 * math.log(2) / resolution)
    turns = np.abs(values, dtype=np.float64).view(np.int64) * rate >> 32
    return np.asarray(turns.astype(np.int32).astype(np.float32) * np.float32(2 * np.pi / 2**32))


def _phasors(values: Array, resolution: float) -> tuple[Array, Array]:
    """By the true logarithm, so that equal products of different factors line up."""
    turns = np.log(np.clip(np.abs(values), 5e-324, 1e308, dtype=float)) / (2 * resolution)
    angles = (turns - np.floor(turns)).astype(np.float32) * np.float32(2 * np.pi)
    unsigned = np.empty(values.shape, np.complex64)
    unsigned.real, unsigned.imag = np.cos(angles), np.sin(angles)
    signed = unsigned * np.sign(values).astype(np.complex64)
    return signed, signed * unsigned
