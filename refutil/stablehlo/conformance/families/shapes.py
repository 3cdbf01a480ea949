"""Ops that make or rearrange an array without looking at its values."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Builder, Shape, Value
from refutil.stablehlo.conformance.catalog import cases, core, define, extra, large, moves, rare
from refutil.stablehlo.conformance.type_sets import ALL, COMMON, NUMBER, REAL, with_zero
from refutil.stablehlo.element_types import MLIR_NAMES

_LARGE = (131, 523)


def _indices(p: Builder, numbers: Sequence[int]) -> Value:
    """The dynamic ops take constants here, which keeps every shape static."""
    return p.constant(np.array(numbers, np.int64))


@moves(
    "broadcast_in_dim",
    ALL,
    basic=core(shape=(3, 5, 7), axes=(0, 2), ones=(0,)),
    scalar=extra(shape=(5, 3), axes=()),
    transposing=extra(shape=(3, 5, 7), axes=(2, 0)),
    empty=rare(shape=(3, 0), axes=(0,)),
    rank_6=rare(shape=(2, 3, 1, 2, 3, 5), axes=(1, 4, 5), ones=(1,)),
    large_rows=large(shape=_LARGE, axes=(1,)),
    large_columns=large(shape=_LARGE, axes=(0,)),
)
def _broadcast_in_dim(
    p: Builder, shape: Shape, axes: Shape, ones: Shape = (), is_dynamic: bool = False
) -> Value:
    shape = p.shape(*shape)
    x = p.data(tuple(1 if i in ones else shape[axis] for i, axis in enumerate(axes)))
    op, more = (
        ("dynamic_broadcast_in_dim", [_indices(p, shape)])
        if is_dynamic
        else ("broadcast_in_dim", [])
    )
    return p.op(op, x, *more, shape=shape, broadcast_dimensions=axes)


@cases("broadcast", COMMON, basic=core())
def _broadcast(p: Builder) -> Value:
    sizes, x = p.shape(2, 3), p.data(p.shape(5))
    return p.op("broadcast", x, shape=sizes + x.shape, broadcast_sizes=sizes)


@moves(
    "concatenate",
    ALL,
    basic=core(shape=(3, 0, 5), axis=1, lengths=(1, 4, 3)),
    first_axis=extra(shape=(0, 7), axis=0, lengths=(2, 3)),
    last_axis=extra(shape=(5, 0), axis=1, lengths=(3, 1, 7)),
    one_empty=extra(shape=(3, 0), axis=1, lengths=(2, 0, 3)),
    single=rare(shape=(3, 0), axis=1, lengths=(5,)),
    many=extra(shape=(3, 0), axis=1, lengths=(1, 2, 3) * 6),
    large=large(shape=(131, 0), axis=1, lengths=(257, 5, 261)),
)
def _concatenate(p: Builder, shape: Shape, axis: int, lengths: Shape) -> Value:
    before, after, lengths = p.shape(*shape[:axis]), p.shape(*shape[axis + 1 :]), p.shape(*lengths)
    parts = [p.data((*before, each, *after)) for each in lengths]
    return p.op("concatenate", *parts, shape=(*before, sum(lengths), *after), dimension=axis)


@moves(
    "constant",
    ALL,
    basic=core(shape=(3, 7)),
    scalar=extra(shape=()),
    splat=extra(shape=(5, 67), is_splat=True),
    empty=rare(shape=(0,)),
)
def _constant(p: Builder, shape: Shape, is_splat: bool = False, op: str = "constant") -> Value:
    shape = p.shape(*shape)
    drawn = values.data(p.rng, p.dtype, () if is_splat else shape, p.has_special_data)
    return p.op(op, shape=shape, element=p.dtype, value=np.broadcast_to(drawn, shape))


define("chlo.constant", ALL, _constant, basic=core(shape=(3, 7), op="chlo.constant"))


@cases("chlo.constant_like", REAL, basic=core())
def _constant_like(p: Builder) -> Value:
    number = values.held(p.dtype, [2, 1])[0].item()
    value = True if dtypes.is_bool(p.dtype) else f"{number} : {MLIR_NAMES[p.dtype]}"
    return p.op("chlo.constant_like", p.data(p.shape(3, 5)), value=value)


@cases("get_dimension_size", ALL, basic=core(axis=1), first_axis=rare(axis=0).only(COMMON))
def _get_dimension_size(p: Builder, axis: int) -> Value:
    x = p.data(p.shape(3, 7, 2))
    return p.op("get_dimension_size", x, shape=(), element=np.dtype(np.int32), dimension=axis)


@cases(
    "iota",
    with_zero(NUMBER),
    basic=core(shape=(3, 7, 5), axis=1),
    first_axis=extra(shape=(5, 3), axis=0),
    vector=extra(shape=(263,), axis=0),
    empty=rare(shape=(0, 3), axis=1),
    large=large(shape=_LARGE, axis=1),
)
def _iota(p: Builder, shape: Shape, axis: int, is_dynamic: bool = False) -> Value:
    length = next((n for n in range(shape[axis]) if not values.has(p.dtype, n)), shape[axis])
    shape = p.shape(*shape[:axis], length, *shape[axis + 1 :])
    op, given = ("dynamic_iota", [_indices(p, shape)]) if is_dynamic else ("iota", [])
    return p.op(op, *given, shape=shape, element=p.dtype, iota_dimension=axis)


@moves(
    "pad",
    ALL,
    basic=core(shape=(3, 5), low=(1, 0), high=(2, 3), interior=(0, 1)),
    edges=extra(shape=(3, 5, 2), low=(1, 0, 2), high=(0, 3, 1)),
    negative=extra(shape=(5, 7), low=(-1, 2), high=(1, -3)),
    negative_interior=extra(shape=(5, 7), low=(-3, 1), high=(-2, -1), interior=(2, 1)),
    past_the_operand=extra(shape=(3,), low=(-5,), high=(7,)),
    of_empty=extra(shape=(0, 3), low=(2, 0), high=(1, 1), interior=(3, 0)),
    to_empty=rare(shape=(4, 3), low=(-2, 0), high=(-2, 0)),
    scalar=rare(shape=(), low=(), high=()),
    large=large(shape=(131, 257), low=(3, -2), high=(-1, 5), interior=(0, 1)),
    large_edges=large(shape=_LARGE, low=(3, 1), high=(2, 5)),
)
def _pad(
    p: Builder,
    shape: Shape,
    low: Shape,
    high: Shape,
    interior: Shape = (),
    is_dynamic: bool = False,
) -> Value:
    x, fill, interior = p.data(p.shape(*shape)), p.data(()), interior or (0,) * len(shape)
    sides = zip(x.shape, low, high, interior, strict=True)
    shape = tuple(a + n + max(n - 1, 0) * gap + b for n, a, b, gap in sides)
    if is_dynamic:
        amounts = (_indices(p, each) for each in (low, high, interior))
        return p.op("dynamic_pad", x, fill, *amounts, shape=shape)
    return p.op(
        "pad",
        x,
        fill,
        shape=shape,
        edge_padding_low=low,
        edge_padding_high=high,
        interior_padding=interior,
    )


@moves(
    "reshape",
    ALL,
    basic=core(factors=(3, 5, 7), before=(1, 2), after=(2, 1)),
    to_scalar=extra(factors=(1, 1), before=(1, 1), after=()),
    from_scalar=rare(factors=(1, 1), before=(), after=(1, 1)),
    flatten=extra(factors=(3, 1, 5), before=(1, 1, 1), after=(3,)),
    empty=rare(factors=(3, 0, 5), before=(1, 2), after=(2, 1)),
    large=large(factors=(131, 3, 173), before=(1, 2), after=(2, 1)),
)
def _reshape(
    p: Builder, factors: Shape, before: Shape, after: Shape, is_dynamic: bool = False
) -> Value:
    """`before` and `after` say how many of the factors make up each dimension."""
    factors = p.shape(*factors)

    def grouped(counts: Shape) -> Shape:
        left = iter(factors)
        return tuple(math.prod(next(left) for _ in range(count)) for count in counts)

    x, shape = p.data(grouped(before)), grouped(after)
    op, more = ("dynamic_reshape", [_indices(p, shape)]) if is_dynamic else ("reshape", [])
    return p.op(op, x, *more, shape=shape)


@moves(
    "reverse",
    ALL,
    basic=core(shape=(3, 5, 7), axes=(0, 2)),
    unsorted_axes=extra(shape=(3, 5, 2), axes=(2, 1)),
    no_axis=rare(shape=(3,), axes=()),
    empty=rare(shape=(0, 3), axes=(0, 1)),
    large=large(shape=_LARGE, axes=(0, 1)),
)
def _reverse(p: Builder, shape: Shape, axes: Shape) -> Value:
    return p.op("reverse", p.data(p.shape(*shape)), dimensions=axes)


@moves(
    "select",
    ALL,
    basic=core(shape=(263,)),
    scalar_condition=extra(shape=(3, 5), condition=()),
    scalar=rare(shape=()),
    empty=rare(shape=(0,)).only(COMMON),
    large=large(shape=_LARGE),
)
def _select(p: Builder, shape: Shape, condition: Shape | None = None) -> Value:
    shape = p.shape(*shape)
    chosen = p.argument(p.rng.random(shape if condition is None else condition) < 0.5)
    return p.op("select", chosen, p.data(shape), p.data(shape), shape=shape, element=p.dtype)


@cases("chlo.broadcast_select", ALL, rows=core())
def _broadcast_select(p: Builder) -> Value:
    shape = p.shape(5, 7)
    given = p.argument(p.rng.random(shape) < 0.5), p.data(shape[1:]), p.data(())
    return p.op("chlo.broadcast_select", *given, element=p.dtype)


@moves(
    "slice",
    ALL,
    basic=core(shape=(5, 11), start=(1, 2), margin=(1, 0), strides=(1, 3)),
    contiguous=extra(shape=(7, 5, 3), start=(2, 0, 0), margin=(1, 0, 0), strides=(1, 1, 1)),
    long_stride=extra(shape=(5, 7), start=(3, 1), margin=(0, 0), strides=(9, 2)),
    empty=rare(shape=(5, 3), start=(2, 0), margin=(3, 0), strides=(2, 1)),
    scalar=rare(shape=(), start=(), margin=(), strides=()),
    large=large(shape=(263, 523), start=(3, 1), margin=(1, 5), strides=(2, 1)),
    large_strided=large(shape=(131, 1031), start=(0, 1), margin=(0, 0), strides=(1, 3)),
)
def _slice(
    p: Builder, shape: Shape, start: Shape, margin: Shape, strides: Shape, is_dynamic: bool = False
) -> Value:
    """`margin` is the distance from the limit to the end."""
    x = p.data(p.shape(*shape))
    limit = tuple(n - each for n, each in zip(x.shape, margin, strict=True))
    shape = tuple(len(range(*each)) for each in zip(start, limit, strides, strict=True))
    if is_dynamic:
        given = (_indices(p, each) for each in (start, limit, strides))
        return p.op("real_dynamic_slice", x, *given, shape=shape)
    return p.op("slice", x, shape=shape, start_indices=start, limit_indices=limit, strides=strides)


@moves(
    "transpose",
    ALL,
    basic=core(shape=(3, 5, 7), order=(1, 2, 0)),
    square=extra(shape=(16, 16), order=(1, 0)),
    rank_6=extra(shape=(2, 3, 1, 5, 2, 3), order=(4, 0, 5, 2, 1, 3)),
    scalar=rare(shape=(), order=()),
    empty=rare(shape=(3, 0), order=(1, 0)),
    large=large(shape=_LARGE, order=(1, 0)),
    large_tiles=large(shape=(128, 256), order=(1, 0)),
    large_batch=large(shape=(5, 67, 3, 131), order=(0, 3, 2, 1)),
)
def _transpose(p: Builder, shape: Shape, order: Shape) -> Value:
    x = p.data(p.shape(*shape))
    return p.op("transpose", x, shape=tuple(x.shape[each] for each in order), permutation=order)


_dynamic = partial(core, is_dynamic=True)
define(
    "dynamic_broadcast_in_dim",
    ALL,
    _broadcast_in_dim,
    basic=_dynamic(shape=(3, 5, 7), axes=(0, 2), ones=(0,)),
)
define("dynamic_iota", with_zero(NUMBER), _iota, basic=_dynamic(shape=(3, 7), axis=1))
define(
    "dynamic_pad", ALL, _pad, basic=_dynamic(shape=(3, 5), low=(1, 0), high=(2, 3), interior=(0, 1))
)
define(
    "dynamic_reshape", ALL, _reshape, basic=_dynamic(factors=(3, 5, 7), before=(1, 2), after=(2, 1))
)
define(
    "real_dynamic_slice",
    COMMON,
    _slice,
    basic=_dynamic(shape=(5, 11), start=(1, 2), margin=(1, 0), strides=(1, 3)),
)
