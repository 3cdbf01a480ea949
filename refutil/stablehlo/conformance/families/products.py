"""Matrix products and convolutions."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Builder, Shape, Value, enum, structure
from refutil.stablehlo.conformance.catalog import Form, cases, core, define, extra, large, rare
from refutil.stablehlo.conformance.families._windows import Pairs, padding_of, window_counts
from refutil.stablehlo.conformance.type_sets import (
    ALL,
    COMMON,
    NUMBER,
    SMALL_FLOAT,
    WIDE_FLOAT,
    with_zero,
)

_WIDER = {
    **dict.fromkeys(["int2", "int4", "int8", "int16", "uint2", "uint4", "uint8"], "int32"),
    **dict.fromkeys([*SMALL_FLOAT, "bfloat16", "float16"], "float32"),
    "int32": "int64",
    "uint16": "uint32",
    "float32": "float64",
}
_WIDENING = tuple(_WIDER)
# Without it, an accelerator may round the operands of a float32 product.
_HIGHEST = f"[{enum('precision', 'HIGHEST')}, {enum('precision', 'HIGHEST')}]"


def _factors(
    p: Builder, shapes: list[Shape], length: int, kind: str = "ordinary", is_constant: bool = False
) -> tuple[Value, Value, Any]:
    """Both operands and the result's type.

    `kind` may be "widening"; "whole", whose sums are exact; or "special", for a few infinities.
    """
    result = dtypes.element_type(_WIDER[p.dtype.name]) if kind == "widening" else p.dtype
    if kind == "widening" and dtypes.bit_width(p.dtype) <= 8:
        left, right = (values.data(p.rng, p.dtype, each) for each in shapes)
    elif kind == "widening" and dtypes.is_integer(p.dtype):
        left, right = (
            values.terms(p.rng, result, each, length, 2).astype(p.dtype) for each in shapes
        )
    elif kind == "whole":
        left, right = (dtypes.round_to(p.rng.integers(-1, 2, each), p.dtype) for each in shapes)
    else:
        left, right = (values.terms(p.rng, p.dtype, each, length, 2) for each in shapes)
    if kind == "special":
        left.flat[p.rng.integers(left.size, size=3)] = np.inf, -np.inf, np.nan
        right[p.rng.random(right.shape) < 0.2] = 0
    return p.argument(left), (p.constant if is_constant else p.argument)(right), result


def _sized(p: Builder, equation: str, sizes: dict[str, int]) -> tuple[list[str], list[Shape]]:
    """The labels and the shape of each operand and of the result."""
    labels = equation.replace("->", ",").split(",")
    lengths = dict(zip(sizes, p.shape(*sizes.values()), strict=True))
    return labels, [tuple(lengths[each] for each in group) for group in labels]


def _widening(form: Callable[..., Form]) -> Form:
    """Only a wider result lets narrow operands fill their type, so a quick run tries them too."""
    return replace(form(kind="widening").only(_WIDENING), quick_types=(*COMMON, "float8_e4m3fn"))


_matrices = partial(extra, equation="mk,kn->mn", m=5, k=19, n=7)
_large = partial(large, equation="mk,kn->mn", m=67, k=131, n=73)


@cases(
    "dot_general",
    with_zero(ALL),
    basic=core(equation="mk,kn->mn", m=5, k=7, n=3),
    special=_matrices(kind="special").only(WIDE_FLOAT),
    widening=_widening(_matrices),
    constant=_matrices(is_constant=True),
    transposed=_matrices(equation="km,nk->mn"),
    batched=_matrices(equation="bmk,bkn->bmn", b=3),
    batch_inside=_matrices(equation="mbk,knb->bmn", b=3),
    two_batches=_matrices(equation="ambk,bkan->bamn", a=2, b=3),
    two_sums=_matrices(equation="jmk,knj->mn", j=3),
    several_free=_matrices(equation="amk,nkb->amnb", a=2, b=3),
    inner=extra(equation="k,k->", k=37),
    outer=extra(equation="m,n->mn", m=5, n=7),
    matrix_vector=extra(equation="mk,k->m", m=13, k=19),
    vector_matrix=extra(equation="k,kn->n", k=19, n=13),
    only_batch=rare(equation="b,b->b", b=7),
    scalars=rare(equation=",->").only(COMMON),
    length_1=rare(equation="mk,kn->mn", m=5, k=1, n=1).only(COMMON),
    of_nothing=_matrices(k=0),
    empty=rare(equation="mk,kn->mn", m=0, k=3, n=2).only(COMMON),
    large=_large(),
    large_whole=_large(kind="whole").only(WIDE_FLOAT),
    large_widening=_large(kind="widening").only(_WIDENING),
    large_tiles=_large(m=128, k=256, n=128),
    large_transposed=_large(equation="km,nk->mn"),
    large_batched=_large(equation="bmk,bkn->bmn", b=5, m=37, k=67, n=41),
    large_constant=_large(k=67, n=37, is_constant=True),
    large_matrix_vector=large(equation="mk,k->m", m=263, k=523),
    large_vector_matrix=large(equation="k,kn->n", k=523, n=263),
    large_sum=_large(m=3, k=8209, n=5),
    huge=rare(equation="mk,kn->mn", m=263, k=523, n=269).only(COMMON),
)
def _dot_general(
    p: Builder, equation: str, kind: str = "ordinary", is_constant: bool = False, **sizes: int
) -> Value:
    (left, right, out), shapes = _sized(p, equation, sizes)
    batch = [each for each in out if each in left and each in right]
    summed = [each for each in left if each not in out]
    length = math.prod(shapes[0][left.index(each)] for each in summed)
    x, y, element = _factors(p, shapes[:2], length, kind, is_constant)
    numbers = structure(
        "stablehlo.dot",
        lhs_batching_dimensions=map(left.index, batch),
        rhs_batching_dimensions=map(right.index, batch),
        lhs_contracting_dimensions=map(left.index, summed),
        rhs_contracting_dimensions=map(right.index, summed),
    )
    return p.op(
        "dot_general",
        x,
        y,
        shape=shapes[2],
        element=element,
        dot_dimension_numbers=numbers,
        precision_config=_HIGHEST,
    )


@cases("dot", COMMON, basic=core(op="dot", precision_config=_HIGHEST))
@cases("einsum", COMMON, basic=core(op="einsum", einsum_config='"mk,kn->mn"'))
def _older_product(p: Builder, op: str, **settings: Any) -> Value:
    m, k, n = p.shape(5, 7, 3)
    return p.op(op, p.terms((m, k), k, 2), p.terms((k, n), k, 2), shape=(m, n), **settings)


@cases(
    "chlo.ragged_dot",
    with_zero(NUMBER),
    rows=core(equation="mk,gkn->mn", ragged="m", m=11, k=5, n=3, g=4),
    sums=extra(equation="mk,kn->gmn", ragged="k", m=3, k=11, n=5, g=4),
    batches=extra(equation="bmk,bkn->bmn", ragged="b", b=7, m=3, k=5, n=2, g=3),
    large=large(equation="mk,gkn->mn", ragged="m", m=131, k=67, n=37, g=5),
)
def _ragged_dot(p: Builder, equation: str, ragged: str, **sizes: int) -> Value:
    (left, right, _, _), shapes = _sized(p, f"{equation},g", sizes)
    x, y, _ = _factors(p, shapes[:2], shapes[0][left.index("k")])
    total, (count,) = shapes[0][left.index(ragged)], shapes[3]
    groups = np.diff(np.sort(p.rng.integers(total + 1, size=count - 1)), prepend=0, append=total)

    def places(labels: str, label: str) -> list[int]:
        return [labels.index(label)] if label in labels else []

    numbers = structure(
        "chlo.ragged_dot",
        lhs_batching_dimensions=places(left, "b"),
        rhs_batching_dimensions=places(right, "b"),
        lhs_contracting_dimensions=places(left, "k"),
        rhs_contracting_dimensions=places(right, "k"),
        lhs_ragged_dimensions=places(left, ragged),
        rhs_group_dimensions=places(right, "g"),
    )
    return p.op(
        "chlo.ragged_dot",
        *(x, y, p.argument(groups, "int32")),
        shape=shapes[2],
        ragged_dot_dimension_numbers=numbers,
        precision_config=_HIGHEST.replace("stablehlo", "chlo"),
    )


_small = partial(extra, image=(7, 9), window=(3, 2))
_big = partial(
    large, image=(19, 23), window=(3, 3), inputs=17, outputs=19, padding=((1, 1), (1, 1))
)
_CHANNELS_FIRST = "bf01,oi01,bf01"


@cases(
    "convolution",
    with_zero(ALL),
    basic=core(image=(5, 6), window=(2, 3), strides=(2, 1), padding=((1, 0), (1, 1)), inputs=2),
    valid=_small(),
    special=_small(kind="special").only(WIDE_FLOAT),
    widening=_widening(_small),
    constant=_small(is_constant=True),
    strides=_small(strides=(2, 3)),
    negative_padding=_small(padding=((-1, 2), (1, -2))),
    wide_padding=_small(padding=((4, 0), (0, 5))),
    lhs_dilation=_small(lhs_dilation=(2, 3), padding=((2, 1), (1, 1))),
    rhs_dilation=_small(rhs_dilation=(2, 3)),
    reversal=_small(reversal=(True, False)),
    feature_groups=_small(feature_groups=3, inputs=2, outputs=2),
    depthwise=_small(feature_groups=5, inputs=1, outputs=1),
    depth_multiplier=_small(feature_groups=3, inputs=1, outputs=2),
    depthwise_channels_first=_small(feature_groups=5, inputs=1, outputs=1, layout=_CHANNELS_FIRST),
    batch_groups=_small(batch_groups=3, outputs=2),
    channels_first=_small(layout=_CHANNELS_FIRST),
    mixed_layout=_small(layout="1fb0,o1i0,0b1f"),
    swapped_axes=_small(layout="b10f,01io,b01f", strides=(2, 1)),
    pointwise=_small(window=(1, 1)),
    pointwise_strides=_small(window=(1, 1), strides=(2, 2)),
    all_attributes=_small(
        strides=(2, 3),
        padding=((2, -1), (3, 1)),
        lhs_dilation=(3, 2),
        rhs_dilation=(2, 3),
        reversal=(True, True),
        feature_groups=2,
    ),
    rank_0=extra(image=(), window=(), layout="bf,io,bf"),
    rank_1=extra(image=(19,), window=(4,), strides=(2,), layout="b0f,0io,b0f"),
    rank_3=extra(image=(4, 5, 6), window=(2, 3, 2), layout="b012f,012io,b012f"),
    rank_4=rare(image=(3, 4, 3, 4), window=(2,) * 4, layout="b0123f,0123io,b0123f").only(COMMON),
    of_nothing=rare(image=(5, 5), window=(2, 2), inputs=0).only(COMMON),
    empty=rare(image=(2, 5), window=(3, 2)).only(COMMON),
    large=_big(),
    large_whole=_big(kind="whole").only(WIDE_FLOAT),
    large_widening=_big(kind="widening").only(_WIDENING),
    large_tiles=_big(image=(16, 16), inputs=32, outputs=32),
    large_strides=_big(image=(37, 41), strides=(2, 2), inputs=3),
    large_channels_first=_big(layout=_CHANNELS_FIRST),
    large_depthwise=_big(feature_groups=37, inputs=1, outputs=1),
    large_transposed=_big(image=(9, 11), lhs_dilation=(2, 2)),
    large_pointwise=_big(window=(1, 1), padding=(), inputs=67, outputs=37),
)
def _convolution(
    p: Builder,
    image: Shape,
    window: Shape,
    inputs: int = 3,
    outputs: int = 4,
    strides: Shape = (),
    padding: Pairs = (),
    lhs_dilation: Shape = (),
    rhs_dilation: Shape = (),
    reversal: tuple[bool, ...] = (),
    feature_groups: int = 1,
    batch_groups: int = 1,
    layout: str = "b01f,01io,b01f",
    is_dynamic: bool = False,
    **drawing: Any,
) -> Value:
    """`inputs` and `outputs` count the features of one group."""
    (batch, inputs, outputs), image, window = (
        p.shape(2, inputs, outputs),
        p.shape(*image),
        p.shape(*window),
    )
    counts = window_counts(image, window, strides, padding, lhs_dilation, rhs_dilation)
    features = outputs * feature_groups * batch_groups
    labels = layout.split(",")
    left, right, shape = (
        tuple(spatial[int(label)] if label.isdigit() else others[label] for label in group)
        for group, spatial, others in (
            (labels[0], image, {"b": batch * batch_groups, "f": inputs * feature_groups}),
            (labels[1], window, {"i": inputs, "o": features}),
            (labels[2], counts, {"b": batch, "f": features}),
        )
    )
    x, y, element = _factors(p, [left, right], inputs * math.prod(window), **drawing)
    optional = {
        "window_strides": strides,
        "lhs_dilation": lhs_dilation,
        "rhs_dilation": rhs_dilation,
        "window_reversal": reversal,
    }
    convolve = partial(
        p.op,
        shape=shape,
        element=element,
        dimension_numbers="#stablehlo.conv<[{}]x[{}]->[{}]>".format(*map(", ".join, labels)),
        feature_group_count=feature_groups,
        batch_group_count=batch_groups,
        precision_config=_HIGHEST,
    )
    settings: dict[str, Any] = {name: each for name, each in optional.items() if each}
    if is_dynamic:
        return convolve("dynamic_conv", x, y, p.constant(padding, "int64"), **settings)
    return convolve("convolution", x, y, **settings | padding_of(padding))


define(
    "dynamic_conv",
    with_zero(ALL),
    _convolution,
    basic=core(image=(5, 6), window=(2, 3), padding=((1, 0), (1, 1)), inputs=2, is_dynamic=True),
)
