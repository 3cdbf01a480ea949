"""Reductions, windows and sorts."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Builder, Shape, Tensor, Value
from refutil.stablehlo.conformance.catalog import Form, cases, core, extra, large, rare
from refutil.stablehlo.conformance.families import _bodies as bodies
from refutil.stablehlo.conformance.families._bodies import INDEX
from refutil.stablehlo.conformance.families._windows import Pairs, padding_of, window_counts
from refutil.stablehlo.conformance.type_sets import (
    ALL,
    BOOL,
    COMMON,
    FLOAT,
    INTEGER,
    REAL,
    with_zero,
)

_BITS = BOOL + INTEGER
_PROMOTIONS = {
    "int8": "int32",
    "uint8": "uint32",
    "int32": "int64",
    "float32": "float64",
} | dict.fromkeys(("bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"), "float32")


def _special(form: Form) -> Form:
    return replace(form, has_special_data=True).only(FLOAT)


def _operands(
    p: Builder, body: str | None, shape: Shape, length: int, is_constant: bool = True
) -> tuple[list[Value], str]:
    """The inputs and then the initial values, and the region."""
    initial = p.constant if is_constant else p.argument
    if body == "arg_maximum":
        places = p.argument(p.rng.permutation(math.prod(shape)).reshape(shape), INDEX)
        starts = initial(values.bounds(p.dtype)[0], p.dtype), initial(2**31 - 1, INDEX)
        return [bodies.with_ties(p, shape, 11), places, *starts], bodies.arg_maximum(p)
    body = body or bodies.usual(p.dtype)
    given = [
        bodies.operand(p, body, shape, length),
        initial(bodies.identity(body, p.dtype), p.dtype),
    ]
    return given, bodies.combining(p, body)


def _results(given: list[Value], shape: Shape) -> list[Tensor]:
    return [Tensor(shape, each.type.element) for each in given[: len(given) // 2]]


_rows = partial(extra, shape=(13, 37), axes=(1,))


@cases(
    "reduce",
    ALL,
    basic=core(shape=(5, 7, 3), axes=(1,)),
    maximum=_rows(body="maximum"),
    maximum_special=_special(_rows(body="maximum")),
    minimum=_rows(body="minimum"),
    minimum_special=_special(_rows(body="minimum")),
    product=_rows(body="multiply"),
    all=_rows(body="and").only(_BITS),
    any=_rows(body="or").only(_BITS),
    parity=_rows(body="xor").only(_BITS),
    arg_maximum=_rows(body="arg_maximum").only(REAL),
    initial_argument=_rows(is_constant=False),
    two_axes=extra(shape=(3, 5, 2, 7), axes=(3, 0)),
    every_axis=extra(shape=(5, 7), axes=(0, 1)),
    no_axis=rare(shape=(3, 5), axes=()),
    scalar=rare(shape=(), axes=()).only(COMMON),
    length_1=rare(shape=(5, 1), axes=(1,)).only(COMMON),
    of_nothing=extra(shape=(3, 0), axes=(1,), body="maximum").only(REAL),
    empty=rare(shape=(0, 3), axes=(1,)).only(COMMON),
    large_rows=large(shape=(67, 1031), axes=(1,)),
    large_columns=large(shape=(1031, 67), axes=(0,)),
    large_middle=large(shape=(7, 263, 37), axes=(1,)),
    large_tiles=large(shape=(64, 1024), axes=(1,)),
    large_whole=large(shape=(3, 32771), axes=(1,)),
    large_maximum=large(shape=(67, 1031), axes=(1,), body="maximum"),
    large_maximum_special=_special(large(shape=(67, 1031), axes=(1,), body="maximum")),
    large_minimum_special=_special(large(shape=(1031, 67), axes=(0,), body="minimum")),
    large_minimum_columns=large(shape=(1031, 67), axes=(0,), body="minimum"),
    large_arg_maximum=large(shape=(37, 1031), axes=(1,), body="arg_maximum").only(REAL),
)
def _reduce(
    p: Builder, shape: Shape, axes: Shape, body: str | None = None, is_constant: bool = True
) -> list[Value]:
    shape = p.shape(*shape)
    given, region = _operands(p, body, shape, math.prod(shape[i] for i in axes), is_constant)
    kept = tuple(n for axis, n in enumerate(shape) if axis not in axes)
    return p.variadic("reduce", given, _results(given, kept), [region], dimensions=axes)


@cases("reduce", tuple(_PROMOTIONS), promoting=extra())
def _reduce_in_a_wider_type(p: Builder) -> Value:
    wide, x = dtypes.element_type(_PROMOTIONS[p.dtype.name]), p.data(p.shape(5, 67))
    given, regions = (x, p.constant(0, p.dtype)), [bodies.combining(p, "add", wide)]
    return p.op("reduce", *given, shape=x.shape[:1], element=wide, regions=regions, dimensions=(1,))


_pool = partial(extra, shape=(2, 9, 11, 3), window=(1, 3, 2, 1), strides=(1, 2, 2, 1))
_large_pool = partial(large, shape=(2, 37, 41, 19), window=(1, 3, 3, 1), strides=(1, 2, 2, 1))
_SAME = ((0, 0), (1, 1), (0, 1), (0, 0))


@cases(
    "reduce_window",
    ALL,
    basic=core(shape=(7, 9), window=(2, 3), strides=(2, 1), padding=((1, 0), (1, 2))),
    sum_pool=_pool(padding=_SAME),
    maximum_pool=_pool(padding=_SAME, body="maximum").only(REAL),
    maximum_special=_special(_pool(padding=_SAME, body="maximum")),
    minimum_pool=_pool(body="minimum").only(REAL),
    product=_pool(body="multiply"),
    arg_maximum=_pool(body="arg_maximum").only(REAL),
    window_dilation=_pool(dilations=(1, 2, 3, 1)),
    base_dilation=extra(shape=(5, 4), window=(2, 3), strides=(1, 2), base_dilations=(2, 3)),
    negative_padding=extra(shape=(9, 7), window=(2, 3), padding=((-2, 1), (1, -1))),
    all_attributes=extra(
        shape=(7, 6),
        window=(3, 2),
        strides=(2, 3),
        padding=((2, -1), (3, 4)),
        base_dilations=(2, 3),
        dilations=(3, 2),
    ),
    cumulative=extra(shape=(3, 37), window=(1, 37), padding=((0, 0), (36, 0))),
    cumulative_reversed=extra(shape=(37, 3), window=(37, 1), padding=((0, 36), (0, 0))),
    whole=rare(shape=(5, 7), window=(5, 7)),
    scalar=rare(shape=(), window=()).only(COMMON),
    empty=rare(shape=(3, 5), window=(4, 1)).only(COMMON),
    large_sum_pool=_large_pool(padding=_SAME),
    large_maximum_pool=_large_pool(padding=_SAME, body="maximum").only(REAL),
    large_cumulative=large(shape=(3, 523), window=(1, 523), padding=((0, 0), (522, 0))),
)
def _reduce_window(
    p: Builder,
    shape: Shape,
    window: Shape,
    strides: Shape = (),
    padding: Pairs = (),
    base_dilations: Shape = (),
    dilations: Shape = (),
    body: str | None = None,
) -> list[Value]:
    shape = p.shape(*shape)
    given, region = _operands(p, body, shape, math.prod(window))
    counts = window_counts(shape, window, strides, padding, base_dilations, dilations)
    steps = {
        "window_strides": strides,
        "base_dilations": base_dilations,
        "window_dilations": dilations,
    }
    settings = {name: each for name, each in steps.items() if each} | padding_of(padding)
    results = _results(given, counts)
    return p.variadic(
        "reduce_window", given, results, [region], window_dimensions=window, **settings
    )


@cases(
    "select_and_scatter",
    ALL,
    basic=core(shape=(6, 7), window=(2, 3), strides=(2, 2)),
    pool=_pool(padding=_SAME),
    overlapping=extra(shape=(7, 9), window=(3, 3), strides=(1, 1), padding=((1, 1), (1, 1))),
    ties=extra(shape=(7, 9), window=(2, 3), strides=(1, 2), has_ties=True),
    last_minimum=extra(shape=(7, 9), window=(2, 3), strides=(2, 1), direction="LT", has_ties=True),
    pool_ties=_pool(padding=_SAME, has_ties=True),
    least_values=_pool(padding=_SAME, is_least=True).only(REAL),
    gaps=extra(shape=(11,), window=(2,), strides=(4,)),
    large=_large_pool(padding=_SAME),
)
def _select_and_scatter(
    p: Builder,
    shape: Shape,
    window: Shape,
    strides: Shape,
    padding: Pairs = (),
    direction: str = "GE",
    has_ties: bool = False,
    is_least: bool = False,
) -> Value:
    """Padding must not be chosen, even over the least value of the type."""
    shape, body = p.shape(*shape), bodies.usual(p.dtype)
    if is_least:
        x = p.argument(np.full(shape, values.bounds(p.dtype)[0]), p.dtype)
    else:
        x = bodies.with_ties(p, shape, 3) if has_ties else p.data(shape)
    overlap = math.prod(-(-n // step) for n, step in zip(window, strides, strict=True))
    source = bodies.operand(p, body, window_counts(shape, window, strides, padding), overlap)
    given = [x, source, p.constant(bodies.identity(body, p.dtype), p.dtype)]
    chooses = p.region(bodies.scalars(p.dtype) * 2, partial(bodies.compare, p, direction))
    regions = [chooses, bodies.combining(p, body)]
    settings = {"window_dimensions": window, "window_strides": strides} | padding_of(padding)
    return p.variadic("select_and_scatter", given, [x.type], regions, **settings)[0]


@cases(
    "sort",
    ALL,
    basic=core(shape=(3, 37), axis=1),
    descending=extra(shape=(37, 3), axis=0, direction="GT"),
    negative_axis=extra(shape=(3, 11, 2), axis=-2),
    stable=extra(shape=(3, 67), axis=1, keys=1),
    stable_descending=extra(shape=(67, 3), axis=0, keys=1, direction="GT"),
    two_keys=extra(shape=(2, 67), axis=1, keys=2).only(REAL),
    total_order=_special(extra(shape=(3, 67), axis=1, keys=1)),
    length_1=rare(shape=(3, 1), axis=1).only(COMMON),
    empty=rare(shape=(3, 0), axis=1).only(COMMON),
    large=large(shape=(3, 1031), axis=1),
    large_stable=large(shape=(523, 5), axis=0, keys=1),
)
def _sort(p: Builder, shape: Shape, axis: int, direction: str = "LT", keys: int = 0) -> list[Value]:
    """With `keys`, they have ties, and a further operand shows where each went."""
    shape = p.shape(*shape)
    given = [bodies.with_ties(p, shape) for _ in range(keys) if not p.has_special_data]
    given = given or [p.data(shape)]
    if keys:
        given.append(p.argument(np.arange(math.prod(shape)).reshape(shape), INDEX))

    def comes_first(x: Value, y: Value, *others: Value) -> Value:
        first = bodies.compare(p, direction, x, y, is_total=p.has_special_data)
        if keys < 2:
            return first
        second = p.op(
            "and", bodies.compare(p, "EQ", x, y), bodies.compare(p, "GT", others[0], others[1])
        )
        return p.op("or", first, second)

    region = p.region([Tensor((), x.type.element) for x in given for _ in "xy"], comes_first)
    is_stable = bool(keys) or dtypes.is_complex(p.dtype)
    types = [each.type for each in given]
    return p.variadic("sort", given, types, [region], dimension=axis, is_stable=is_stable)


@cases(
    "chlo.top_k",
    REAL,
    basic=core(shape=(3, 37), k=5),
    ties=extra(shape=(3, 37), k=11, has_ties=True),
    vector=extra(shape=(67,), k=1),
    every_element=extra(shape=(2, 3, 7), k=7),
    none=rare(shape=(3, 5), k=0).only(COMMON),
    large=large(shape=(5, 1031), k=17),
)
def _top_k(p: Builder, shape: Shape, k: int, has_ties: bool = False) -> list[Value]:
    shape = p.shape(*shape)
    x = bodies.with_ties(p, shape) if has_ties else p.data(shape)
    results = [Tensor((*shape[:-1], k), each) for each in (p.dtype, INDEX)]
    return p.variadic("chlo.top_k", [x], results, k=k)


@cases(
    "chlo.scan",
    with_zero(ALL),
    basic=core(shape=(7, 3), axis=0),
    reversed=extra(shape=(3, 7), axis=1, is_reverse=True),
    associative=extra(shape=(3, 37), axis=1, is_associative=True),
)
def _scan(p: Builder, shape: Shape, axis: int, **settings: bool) -> list[Value]:
    shape = p.shape(*shape)
    x = p.terms(shape, shape[axis] + 1)
    start = p.terms(shape[:axis] + shape[axis + 1 :], shape[axis] + 1)
    region = p.region([start.type] * 2, lambda x, carry: [p.op("add", x, carry)] * 2)
    counts = dict.fromkeys(["operandSegmentSizes", "resultSegmentSizes"], "array<i32: 1, 1>")
    types = [x.type, start.type]
    return p.variadic(
        "chlo.scan", [x, start], types, [region], dimension=axis, **settings, **counts
    )
