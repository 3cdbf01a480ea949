"""Pooling of every rank, plain or adaptive, forward and backward.

Each is a table of the places that each result takes its elements from.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced
from refutil.numerics.program import Value
from refutil.torch.expressions import INDEX, broadcast, full, joined, narrowed, reduced, widened
from refutil.torch.rules.indexing import elements, slices
from refutil.torch.rules.registry import rule

Sizes = Sequence[int]


class _Line(NamedTuple):
    """Along one axis: a row of places for each result, which of them exist, and a mean's count."""

    places: Array
    are_inside: Array
    counts: Array


class _Windows:
    """Over the last axes of an input of that shape, which count as one flat axis."""

    def __init__(self, shape: Sizes, lines: Sequence[_Line]) -> None:
        self.outer, self.size = tuple(shape[: -len(lines)]), math.prod(shape[-len(lines) :])
        places, inside, counts = np.zeros((1, 1), np.int64), np.ones((1, 1), bool), np.ones(1)
        for size, line in zip(shape[-len(lines) :], lines, strict=True):
            table = len(places) * len(line.places), -1
            places = (places[:, None, :, None] * size + line.places[:, None]).reshape(table)
            inside = (inside[:, None, :, None] & line.are_inside[:, None]).reshape(table)
            counts = np.outer(counts, line.counts).ravel()
        self._places, self._inside, self._counts = places, inside, counts

    def largest(self, x: Traced) -> list[Traced]:
        """And the place of each. A place that does not exist stands for the window's first."""
        first = np.take_along_axis(self._places, self._inside.argmax(1)[:, None], 1)
        places = Traced.constant(np.where(self._inside, self._places, first), INDEX)
        taps = slices(x.reshape(*self.outer, self.size), len(self.outer), places).gathered()
        chosen = reduced("argmax", taps, -1, dtype=INDEX)
        where = elements(broadcast(places, taps.shape), len(taps.shape) - 1, chosen).gathered()
        return [reduced("reduce_max", taps, -1), where]

    def means(self, x: Traced, divisor: int | None = None) -> Traced:
        flat = widened(x).reshape(*self.outer, self.size)
        taps = self._with_zero(joined([flat, full((*self.outer, 1), 0, flat.dtype)], -1)).gathered()
        return self._divided(taps.sum(-1, is_of_mean=True), divisor)

    def spread(self, gradient: Traced, divisor: int | None = None) -> Traced:
        """The gradient of `means`."""
        shares = self._divided(
            widened(gradient).reshape(*self.outer, len(self._places), 1), divisor
        )
        sums = self._with_zero(full((*self.outer, self.size + 1), 0, shares.dtype))
        return narrowed(sums.scattered(shares, "sum"), -1, 0, self.size)

    def _with_zero(self, flat: Traced) -> Any:
        """A place that does not exist stands for an extra element at the end."""
        places = Traced.constant(np.where(self._inside, self._places, self.size), INDEX)
        return slices(flat, len(self.outer), places)

    def _divided(self, x: Traced, divisor: int | None) -> Traced:
        if divisor or (self._counts == self._counts[0]).all():
            return x / (divisor or int(self._counts[0]))
        return x / Traced.constant(self._counts[:, None], x.dtype)


def _regular(
    rank: int,
    x: Value,
    out: Value,
    window: Sizes,
    strides: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    counts_padding: bool = True,
) -> _Windows:
    options = (
        list(each) * (rank // len(each)) for each in (window, strides or window, padding, dilation)
    )
    lines = []
    for size, count, taps, stride, pad, step in zip(
        x.shape[-rank:], out.shape[-rank:], *options, strict=True
    ):
        places = np.arange(count)[:, None] * stride + np.arange(taps) * step - pad
        inside = (places >= 0) & (places < size)
        lines.append(
            _Line(places, inside, (places < size + pad if counts_padding else inside).sum(1))
        )
    return _Windows(x.shape, lines)


def _adaptive(rank: int, x: Value, out: Value) -> _Windows:
    lines = []
    for size, count in zip(x.shape[-rank:], out.shape[-rank:], strict=True):
        starts, stops = (
            np.arange(count) * size // count,
            -(-np.arange(1, count + 1) * size // count),
        )
        places = starts[:, None] + np.arange((stops - starts).max())
        lines.append(_Line(places, places < stops[:, None], stops - starts))
    return _Windows(x.shape, lines)


def _average_windows(
    rank: int,
    x: Value,
    out: Value,
    window: Sizes,
    strides: Sizes = (),
    padding: Sizes = (0,),
    _ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[_Windows, int | None]:
    return _regular(rank, x, out, window, strides, padding, counts_padding=counts_padding), divisor


def _average(rank: int, out: Value, x: Traced, *options: Any) -> Traced:
    windows, divisor = _average_windows(rank, x, out, *options)
    return windows.means(x, divisor)


def _average_gradient(rank: int, out: Value, gradient: Traced, x: Traced, *options: Any) -> Traced:
    windows, divisor = _average_windows(rank, x, gradient, *options)
    return windows.spread(gradient, divisor)


def _maximum(rank: int, outs: Sequence[Value], x: Traced, *options: Any) -> list[Traced]:
    return _regular(rank, x, outs[0], *options[:4]).largest(x)


def _maximum_gradient(rank: int, out: Value, gradient: Traced, x: Traced, *rest: Any) -> Traced:
    """The places of the maxima come last."""
    outer, count = x.shape[:-rank], math.prod(gradient.shape[-rank:])
    zeros = full((*outer, math.prod(x.shape[-rank:])), 0, x.dtype)
    places = elements(zeros, len(outer), rest[-1].reshape(*outer, count))
    return places.scattered(gradient.reshape(*outer, count), "sum")


def _list_rules(rank: int) -> None:
    rule(f"avg_pool{rank}d")(partial(_average, rank))
    rule(f"avg_pool{rank}d_backward")(partial(_average_gradient, rank))
    rule(f"max_pool{rank}d_with_indices")(partial(_maximum, rank))
    rule(f"max_pool{rank}d_with_indices_backward adaptive_max_pool{rank}d_backward")(
        partial(_maximum_gradient, rank)
    )
    rule(f"adaptive_max_pool{rank}d")(lambda outs, x, _: _adaptive(rank, x, outs[0]).largest(x))
    rule(f"_adaptive_avg_pool{rank}d")(lambda out, x, _: _adaptive(rank, x, out).means(x))
    rule(f"_adaptive_avg_pool{rank}d_backward")(
        lambda out, gradient, x: _adaptive(rank, x, gradient).spread(gradient)
    )


_list_rules(2)
_list_rules(3)
