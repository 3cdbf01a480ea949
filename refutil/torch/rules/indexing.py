"""Gathers and scatters. Each is brought to one form: whole slices, picked along some axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from literal import dtypes
from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced, apply
from refutil.numerics.program import Value
from refutil.torch.expressions import (
    INDEX,
    Operand,
    along,
    block,
    broadcast,
    cast,
    compared,
    full,
    iota,
    joined,
    where,
)
from refutil.torch.preconditions import requiring
from refutil.torch.rules.arithmetic import binary
from refutil.torch.rules.registry import composite, rule

_SCATTERS: dict[str | None, str] = {
    None: "scatter",
    **dict.fromkeys(("add", "sum", "mean"), "scatter-add"),
    **dict.fromkeys(("multiply", "prod"), "scatter-mul"),
    **dict.fromkeys(("amax", "max"), "scatter-max"),
    **dict.fromkeys(("amin", "min"), "scatter-min"),
}


def checked(index: Traced, size: int, wraps: bool = False) -> Traced:
    """A user's indices into an axis. If it `wraps`, a negative one counts from the end."""

    def fault(values: Array) -> Exception | None:
        outside = values[(values < -size * wraps) | (values >= size)]
        return (
            IndexError(f"index {outside[0]} is outside an axis of size {size}")
            if outside.size
            else None
        )

    index = requiring(cast(index, INDEX), fault)
    return where(compared("lt", index, 0), index + size, index) if wraps else index


class Selection:
    """`x[indices]` for some axes of `x`. The indices' own axes stand at `place` in the result."""

    def __init__(self, x: Traced, indices: dict[int, Traced], place: int) -> None:
        batch = np.broadcast_shapes(*(each.shape for each in indices.values()))
        rest = [size for axis, size in enumerate(x.shape) if axis not in indices]
        self.x, self.shape = x, (*rest[:place], *batch, *rest[place:])
        windows = (*range(place), *range(place + len(batch), len(self.shape)))
        self._sizes = tuple(1 if axis in indices else size for axis, size in enumerate(x.shape))
        self._indices = joined(
            [broadcast(i, batch).reshape(*batch, 1) for i in indices.values()], -1
        )
        self._numbers = windows, tuple(indices), tuple(indices), (), ()

    def gathered(self) -> Traced:
        if not math.prod(self.x.shape):
            return full(self.shape, 0, self.x.dtype)
        options: dict[str, Any] = {
            "dimension_numbers": self._numbers,
            "slice_sizes": self._sizes,
            "clip": True,
        }
        return apply("gather", self.shape, self.x, self._indices, **options)

    def scattered(
        self, updates: Operand, reduce: str | None = None, include_self: bool = True
    ) -> Traced:
        if not math.prod(self.shape):
            return self.x
        x = self.x if include_self else self._onto(self.x, _identity(reduce, self.x))
        result = self._onto(x, updates, reduce)
        if reduce != "mean":
            return result
        counts = self._onto(full(x.shape, include_self, INDEX), 1, "sum")
        counts = cast(binary("max", INDEX, counts, 1), x.dtype)
        if dtypes.is_inexact(x.dtype):
            return result / counts
        return (result - where(compared("lt", result, 0), counts - 1, 0)) / counts

    def _onto(self, x: Traced, updates: Operand, reduce: str | None = None) -> Traced:
        updates = broadcast(cast(updates, x.dtype), self.shape)
        options: dict[str, Any] = {"dimension_numbers": self._numbers, "clip": False}
        return apply(_SCATTERS[reduce], x.shape, x, self._indices, updates, **options)


def _identity(reduce: str | None, like: Value) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    ends = (-np.inf, np.inf) if dtypes.is_inexact(like.dtype) else dtypes.integer_range(like.dtype)
    return ends[reduce == "amin"]


def slices(x: Traced, axis: int, index: Traced) -> Selection:
    """As for `index_select`, with an index of any shape."""
    return Selection(x, {axis: index}, axis)


def elements(x: Traced, axis: int, index: Traced) -> Selection:
    """As for `gather`, with an index of the same rank."""
    places = {
        each: index if each == axis else iota(index.shape, each) for each in range(len(x.shape))
    }
    return Selection(x, places, 0)


def _user_slices(x: Traced, dim: int, index: Traced) -> Selection:
    x, axis = along(x, dim)
    return slices(x, axis, checked(index.reshape(math.prod(index.shape)), x.shape[axis]))


def _user_elements(x: Traced, dim: int, index: Traced) -> Selection:
    x, axis = along(x, dim)
    return elements(x, axis, checked(along(index, 0)[0], x.shape[axis]))


def _advanced(x: Traced, indices: Sequence[Traced | None]) -> Selection:
    """As in NumPy: the indices' axes take their place if they are adjacent, or else come first."""
    given = {
        axis: checked(i, x.shape[axis], True) for axis, i in enumerate(indices) if i is not None
    }
    are_adjacent = max(given) - min(given) == len(given) - 1
    return Selection(x, given, min(given) if are_adjacent else 0)


rule("index_select")(lambda out, x, dim, index: _user_slices(x, dim, index).gathered())
rule("gather")(lambda out, x, dim, index, **_: _user_elements(x, dim, index).gathered())
rule("index _unsafe_index")(lambda out, x, indices: _advanced(x, indices).gathered())
rule("take")(lambda out, x, index: _advanced(x.reshape(math.prod(x.shape)), [index]).gathered())
rule("embedding")(lambda out, table, i, *_: slices(table, 0, checked(i, table.shape[0])).gathered())


@rule("index_put _unsafe_index_put _index_put_impl")
def _index_put(
    out: Value,
    x: Traced,
    indices: Sequence[Traced | None],
    values: Traced,
    adds: bool = False,
    *_: bool,
) -> Traced:
    selection = _advanced(x, indices)
    values = values.reshape(*values.shape[max(len(values.shape) - len(selection.shape), 0) :])
    return selection.scattered(values, "sum" if adds else None)


@rule("put")
def _put(out: Value, x: Traced, index: Traced, values: Traced, adds: bool = False) -> Traced:
    return _index_put(
        out, x.reshape(math.prod(x.shape)), [index], values.reshape(*index.shape), adds
    )


@rule("scatter scatter_reduce")
def _scatter(
    out: Value,
    x: Traced,
    dim: int,
    index: Traced,
    source: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Traced:
    if not math.prod(index.shape):
        return x
    selection = _user_elements(x, dim, index)
    if isinstance(source, Traced) and source.shape:
        source = block(source, [0] * len(source.shape), selection.shape)
    return selection.scattered(source, reduce, include_self)


rule("scatter_add")(partial(_scatter, reduce="sum"))


@rule("index_copy index_reduce")
def _index_reduce(
    out: Value,
    x: Traced,
    dim: int,
    index: Traced,
    source: Traced,
    reduce: str | None = None,
    include_self: bool = True,
) -> Traced:
    selection = _user_slices(x, dim, index)
    return selection.scattered(source.reshape(*selection.shape), reduce, include_self)


@rule("index_add")
def _index_add(
    out: Value, x: Traced, dim: int, index: Traced, source: Traced, alpha: Any = 1
) -> Traced:
    source = source if alpha == 1 else binary("mul", x.dtype, source, alpha)
    return _index_reduce(out, x, dim, index, source, "sum")


@rule("masked_scatter")
def _masked_scatter(out: Value, x: Traced, mask: Traced, source: Traced) -> Traced:
    size, available = math.prod(out.shape), math.prod(source.shape)
    mask = broadcast(mask, out.shape)
    counts = apply("cumsum", [size], cast(mask, INDEX).reshape(size), axis=0, reverse=False)
    fault = ValueError(f"the mask picks more elements than the source's {available}")
    counts = requiring(counts, lambda counts: fault if counts[-1] > available else None)
    picked = slices(source.reshape(available), 0, counts - 1).gathered()
    return where(mask, picked.reshape(*out.shape), x)


@rule("masked_scatter_backward")
def _masked_scatter_gradient(out: Value, gradient: Traced, mask: Traced, _sizes: Any) -> Traced:
    size, zeros = math.prod(gradient.shape), full([math.prod(out.shape)], 0, out.dtype)
    mask = broadcast(mask, gradient.shape).reshape(size)
    counts = apply("cumsum", [size], cast(mask, INDEX), axis=0, reverse=False)
    return slices(zeros, 0, where(mask, counts - 1, -1)).scattered(gradient.reshape(size))


def _scattered_into(view: Any) -> Any:
    """An op such as `slice_scatter`, which gives a copy with one view overwritten."""

    def definition(x: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        view(result := x.clone(), *args, **kwargs).copy_(source)
        return result

    return definition


for _name in "as_strided", "diagonal", "select", "slice":
    composite(f"{_name}_scatter")(_scattered_into(getattr(torch.ops.aten, _name)))
