"""FILL, TILE and BROADCAST_TO, which repeat their input, and BROADCAST_ARGS."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type, sizes
from refutil.tflite.kernels._moves import ANY_TYPE, alike, moved
from refutil.tflite.samples import Draw, Samples, int32s


def _fills(draw: Draw) -> Samples:
    for name, shape in {"vector": [19], "image": [1, 3, 5, 7]}.items():
        yield draw.case(name, int32s(shape), *alike(draw, ()))


@kernel(
    "FILL",
    types=ANY_TYPE,
    typed_by="value",
    options_table="FillOptions",
    floats="exact",
    samples=_fills,
)
def fill(context: Context, dims: Constant, value: Tensor) -> Plan:
    """`value` everywhere, in the shape `dims`."""
    require_rank("value", value, 0)
    shape = sizes("dims", dims)
    return moved(context, shape, lambda x: np.broadcast_to(x, shape), value=value)


def _tilings(draw: Draw) -> Samples:
    for name, (shape, multiples) in {
        "vector": ((19,), [3]),
        "every_axis": ((2, 3, 5), [3, 2, 2]),
        "middle_axis": ((2, 3, 1, 5), [1, 2, 4, 1]),
    }.items():
        yield draw.case(name, draw.operand(shape), int32s(multiples))


@kernel("TILE", types=ANY_TYPE, options_table="TileOptions", floats="exact", samples=_tilings)
def tile(context: Context, input: Tensor, multiples: Constant) -> Plan:
    """The whole input, multiples[i] times along each axis i."""
    counts = sizes("multiples", multiples, input.ndim)
    shape = (size * count for size, count in zip(input.shape, counts, strict=True))
    return moved(context, shape, lambda values: np.tile(values, counts), input=input)


def _broadcasts(draw: Draw) -> Samples:
    for name, (source, shape) in {
        "new_axes": ((19,), [2, 3, 19]),
        "inner_axes": ((3, 1, 7, 1), [3, 2, 7, 5]),
        "unchanged": ((3, 7), [3, 7]),
    }.items():
        yield draw.case(name, draw.operand(source), int32s(shape))


@kernel(
    "BROADCAST_TO",
    types=ANY_TYPE,
    options_table="BroadcastToOptions",
    floats="exact",
    samples=_broadcasts,
)
def broadcast_to(context: Context, input: Tensor, shape: Constant) -> Plan:
    """The input, repeated along new leading axes and those of size 1, to fill `shape`."""
    result = sizes("shape", shape)
    pairs = zip(input.shape[::-1], result[::-1], strict=False)
    require(
        input.ndim <= len(result) and all(have in (1, want) for have, want in pairs),
        f"input {input} does not broadcast to shape {list(result)}",
    )
    plan = moved(context, result, lambda values: np.broadcast_to(values, result), input=input)
    return replace(plan, version=2)  # LiteRT has no version 1


def _shape_pairs(draw: Draw) -> Samples:
    pairs: dict[str, tuple[Shape, Shape]] = {
        "equal_ranks": ((2, 1, 5, 1), (1, 3, 5, 7)),
        "first_shorter": ((4, 1), (2, 1, 9)),
        "second_shorter": ((6, 1, 3), (8, 1)),
    }
    for name, shapes in pairs.items():
        yield draw.case(name, *(np.array(each, draw.dtype) for each in shapes))


@kernel("BROADCAST_ARGS", types=["int32", "int64"], samples=_shape_pairs)
def broadcast_args(context: Context, shape1: Tensor, shape2: Tensor) -> Plan:
    """The shape to which two shapes broadcast."""
    require_type("shape2", shape2, shape1.dtype.name)
    require_rank("shape1", shape1, 1)
    require_rank("shape2", shape2, 1)
    rank = max(shape1.size, shape2.size)

    def compute(*shapes: NDArray[Any]) -> NDArray[Any]:
        first, second = (np.pad(x, (rank - x.size, 0), constant_values=1) for x in shapes)
        require(
            ((first == second) | (first == 1) | (second == 1)).all(),
            f"shape1 {shapes[0].tolist()} and shape2 {shapes[1].tolist()} do not broadcast",
        )
        return np.where(first == 1, second, first)

    return Plan((rank,), shape1.dtype, compute)
