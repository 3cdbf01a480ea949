"""Ops that rank elements. Where PyTorch leaves the order of ties open, any order passes."""

import math
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced, apply, several
from refutil.numerics.program import Value
from refutil.torch.expressions import (
    BOOL,
    FLOAT32,
    INDEX,
    Operand,
    along,
    both,
    broadcast,
    cast,
    compared,
    flipped,
    full,
    iota,
    is_nan,
    narrowed,
    reduced,
    where,
    widened,
)
from refutil.torch.rules.arithmetic import binary, common_type
from refutil.torch.rules.indexing import elements, slices
from refutil.torch.rules.reductions import axes_of, reduction
from refutil.torch.rules.registry import Refused, rule


def _line(x: Traced, dim: int | None) -> tuple[Traced, int]:
    """With no `dim`, all the elements."""
    return (x.reshape(math.prod(x.shape)), 0) if dim is None else along(x, dim)


def _index_of(kind: str, out: Value, x: Traced, dim: int | None = None, *_: bool) -> Traced:
    """Of the first."""
    return reduced(f"arg{kind}", *_line(x, dim), dtype=INDEX)


def _extreme(kind: str, outs: Any, x: Traced, dim: int | None = None, *_: bool) -> list[Traced]:
    values = reduction(kind, x, axes_of(x, dim))
    return [values] if dim is None else [values, _index_of(kind, outs, x, dim)]


for _kind in "max", "min":
    rule(_kind)(partial(_extreme, _kind))
    rule(f"arg{_kind}")(partial(_index_of, _kind))


def _sorted(
    x: Traced, axis: int, descending: bool = False, stable: bool = False, used: range | None = None
) -> list[Traced]:
    """The values and their places, at the ranks that are `used`. NaN counts as the largest."""
    size, turned = x.shape[axis], partial(_turned, axis, descending)
    used = range(size) if used is None else used
    span = (size - used.stop, size - used.start) if descending else (used.start, used.stop)
    options: dict[str, Any] = {"dimension": axis, "num_keys": 1, "is_stable": stable}
    options |= {} if stable else {"open_ranks": span}
    operands = [turned(x), turned(broadcast(iota(x.shape, axis), x.shape))]
    # Apart, so that ties cost nothing if only the values are needed.
    found = apply("sort", x.shape, x, **options), several("sort", operands, *operands, **options)[1]
    return [narrowed(turned(each), axis, used.start, len(used)) for each in found]


def _turned(axis: int, is_turned: bool, x: Traced) -> Traced:
    return flipped(x, axis) if is_turned else x


@rule("sort")
def _sort(
    outs: Any, x: Traced, dim: int = -1, descending: bool = False, stable: bool = False
) -> list[Traced]:
    return _sorted(*along(x, dim), descending, bool(stable))


@rule("topk")
def _top_k(
    outs: Any, x: Traced, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> list[Traced]:
    if not is_sorted and k > 1:
        raise Refused("with sorted=False, which leaves the order open")
    return _sorted(*along(x, dim), largest, used=range(k))


@rule("kthvalue")
def _kth(outs: Any, x: Traced, k: int, dim: int = -1, *_: bool) -> list[Traced]:
    return _sorted(*along(x, dim), used=range(k - 1, k))


def _median(
    skips_nan: bool, outs: Any, x: Traced, dim: int | None = None, *_: bool
) -> list[Traced]:
    """The lower of two in the middle. If there is a NaN and it is not skipped, that."""
    x, axis = _line(x, dim)
    if not x.shape[axis]:
        return [cast(np.nan, x.dtype)]
    numbers = reduced("reduce_sum", cast(compared("eq", x, x), INDEX), axis)
    place = binary("max", INDEX, numbers - 1, 0) / 2
    if not skips_nan:
        place = where(compared("lt", numbers, x.shape[axis]), numbers, place)
    found = [elements(each, axis, place).gathered() for each in _sorted(x, axis)]
    return found[:1] if dim is None else found


rule("median")(partial(_median, False))
rule("nanmedian")(partial(_median, True))


def _running_extreme(kind: str, outs: Any, x: Traced, dim: int) -> list[Traced]:
    """With the place of the last element that equals it."""
    x, axis = along(x, dim)
    values = apply(f"cum{kind}", x.shape, x, axis=axis, reverse=False)
    is_record = binary("max", BOOL, compared("eq", x, values), is_nan(x))
    places = where(is_record, broadcast(iota(x.shape, axis), x.shape), 0)
    return [values, apply("cummax", x.shape, places, axis=axis, reverse=False)]


rule("cummax")(partial(_running_extreme, "max"))
rule("cummin")(partial(_running_extreme, "min"))


@rule("searchsorted")
def _search_sorted(
    out: Value,
    sequence: Traced,
    values: Operand,
    right: bool = False,
    side: str | None = None,
    sorter: Traced | None = None,
    **_: Any,
) -> Traced:
    if sorter is not None:
        sequence = elements(sequence, len(sequence.shape) - 1, sorter).gathered()
    count, dtype = math.prod(sequence.shape[:-1]), common_type(sequence, values)

    def places(sequences: Array, values: Array) -> Array:
        lines = zip(sequences.reshape(count, -1), values.reshape(count, -1), strict=True)
        where: Any = "right" if right or side == "right" else "left"
        return np.reshape([np.searchsorted(*each, where) for each in lines], out.shape)

    operands = cast(sequence, dtype), cast(values, dtype)
    return apply("step_function", out.shape, *operands, function=places, dtype=INDEX)


@rule("histc")
def _histogram(out: Value, x: Traced, bins: int = 100, low: float = 0, high: float = 0) -> Traced:
    """An element on the edge between two bins may fall in either, if that rounds."""
    if low == high:
        raise Refused("without a range")
    x = widened(x if dtypes.is_float(x.dtype) else cast(x, FLOAT32)).reshape(math.prod(x.shape))
    places = binary("min", INDEX, (x - low) * bins / (high - low), bins - 1)
    inside = both(compared("ge", x, low), compared("le", x, high))
    return slices(full([bins], 0, INDEX), 0, where(inside, places, 0)).scattered(inside, "sum")


rule("bucketize")(
    lambda out, values, edges, **options: _search_sorted(out, edges, values, **options)
)
