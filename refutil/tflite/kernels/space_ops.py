"""Ops that trade an image's height and width for batches or channels, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import (
    integers,
    margins,
    require,
    require_positive,
    require_rank,
)
from refutil.tflite.kernels._moves import ANY_TYPE, block, moved, padding_zero
from refutil.tflite.samples import Draw, Samples, int32s

_DEPTH_TYPES = "float32", "uint8", "int8", "int32", "int64"
# The shape in space and in batches, the block, and the paddings or crops.
_BATCHINGS: dict[str, tuple[Shape, Shape, Shape, list[Shape]]] = {
    "typical": ((1, 4, 6, 5), (4, 2, 3, 5), (2, 2), [(0, 0), (0, 0)]),
    "margins": ((2, 3, 5, 3), (12, 3, 3, 3), (2, 3), [(1, 2), (3, 1)]),
    "rank_3": ((2, 9, 7), (8, 3, 7), (4,), [(2, 1)]),
}


def _to_batches(draw: Draw) -> Samples:
    for name, (shape, _, blocks, paddings) in _BATCHINGS.items():
        yield draw.case(name, draw.operand(shape), int32s(blocks), int32s(paddings))


@kernel(
    "SPACE_TO_BATCH_ND",
    types=ANY_TYPE,
    options_table="SpaceToBatchNDOptions",
    floats="exact",
    samples=_to_batches,
)
def space_to_batch_nd(
    context: Context, input: Tensor, block_shape: Constant, paddings: Constant
) -> Plan:
    """Pads the inner axes with zeros. Then each place within a block makes batches of its own."""
    blocks = _blocks(input, block_shape)
    pairs = margins("paddings", paddings, len(blocks))
    batches, *space, depth = input.shape
    padded = [size + sum(pair) for size, pair in zip(space, pairs, strict=True)]
    counts = _divided(padded, blocks, f"input {input} with paddings {pairs}")
    shape, zero = (batches * math.prod(blocks), *counts, depth), padding_zero(context, input)

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        whole = np.pad(values, [(0, 0), *pairs, (0, 0)], constant_values=zero)
        cut = whole.reshape(batches, *np.ravel([counts, blocks], "F"), depth)
        return np.moveaxis(cut, _block_axes(blocks), range(len(blocks))).reshape(shape)

    return moved(context, shape, compute, input=input)


def _from_batches(draw: Draw) -> Samples:
    for name, (_, shape, blocks, crops) in _BATCHINGS.items():
        yield draw.case(name, draw.operand(shape), int32s(blocks), int32s(crops))


@kernel(
    "BATCH_TO_SPACE_ND",
    types=ANY_TYPE,
    options_table="BatchToSpaceNDOptions",
    floats="exact",
    samples=_from_batches,
)
def batch_to_space_nd(
    context: Context, input: Tensor, block_shape: Constant, crops: Constant
) -> Plan:
    """Undoes SPACE_TO_BATCH_ND: it interleaves batches into blocks, and crops the inner axes."""
    blocks = _blocks(input, block_shape)
    pairs = margins("crops", crops, len(blocks))
    _, *counts, depth = input.shape
    (batches,) = _divided([input.shape[0]], [math.prod(blocks)], f"the batches of input {input}")
    whole = [count * size for count, size in zip(counts, blocks, strict=True)]
    space = [size - sum(pair) for size, pair in zip(whole, pairs, strict=True)]
    require(min(space) >= 0, f"crops {pairs} remove more than the sizes {whole}")
    kept = block([before for before, _ in pairs], space)

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        cut = values.reshape(*blocks, batches, *counts, depth)
        joined = np.moveaxis(cut, range(len(blocks)), _block_axes(blocks))
        return joined.reshape(batches, *whole, depth)[(slice(None), *kept)]

    return moved(context, (batches, *space, depth), compute, input=input)


def _blocks(input: Tensor, block_shape: Constant) -> list[int]:
    require(input.ndim in (3, 4), f"input must have 3 or 4 dimensions, got {input}")
    blocks = integers("block_shape", block_shape, input.ndim - 2)
    require(min(blocks) > 0, f"block_shape must be positive, got {blocks}")
    return blocks


def _block_axes(blocks: list[int]) -> range:
    """In an image whose every inner axis is cut in two: which block, and where within it."""
    return range(2, 2 * len(blocks) + 1, 2)


def _divided(sizes: list[int], blocks: list[int], what: str) -> list[int]:
    pairs = list(zip(sizes, blocks, strict=True))
    require(not any(n % by for n, by in pairs), f"blocks of {blocks} do not divide {what}")
    return [n // by for n, by in pairs]


def _to_depth(draw: Draw) -> Samples:
    yield draw.case("typical", draw.operand((1, 4, 6, 5)), block_size=2)
    yield draw.case("batches", draw.operand((2, 6, 3, 2)), block_size=3)


@kernel(
    "SPACE_TO_DEPTH",
    types=_DEPTH_TYPES,
    options_table="SpaceToDepthOptions",
    floats="exact",
    samples=_to_depth,
)
def space_to_depth(context: Context, input: Tensor, *, block_size: int = 2) -> Plan:
    """Each square block of pixels becomes one pixel, with the channels of them all, row by row."""
    require_rank("input", input, 4)
    require_positive(block_size=block_size)
    batches, *space, depth = input.shape
    rows, columns = _divided(space, [block_size] * 2, f"input {input}")
    cut = batches, rows, block_size, columns, block_size, depth
    return _swapped(context, input, cut, (batches, rows, columns, depth * block_size**2))


def _from_depth(draw: Draw) -> Samples:
    yield draw.case("typical", draw.operand((1, 2, 3, 20)), block_size=2)
    yield draw.case("batches", draw.operand((2, 2, 1, 18)), block_size=3)


@kernel(
    "DEPTH_TO_SPACE",
    types=[*_DEPTH_TYPES, "float16"],
    options_table="DepthToSpaceOptions",
    floats="exact",
    samples=_from_depth,
)
def depth_to_space(context: Context, input: Tensor, *, block_size: int = 2) -> Plan:
    """Undoes SPACE_TO_DEPTH: each pixel's channels become a square block of pixels."""
    require_rank("input", input, 4)
    require_positive(block_size=block_size)
    batches, rows, columns, channels = input.shape
    (depth,) = _divided([channels], [block_size**2], f"the channels of input {input}")
    cut = batches, rows, columns, block_size, block_size, depth
    return _swapped(context, input, cut, (batches, rows * block_size, columns * block_size, depth))


def _swapped(context: Context, input: Tensor, cut: Shape, shape: Shape) -> Plan:
    return moved(
        context, shape, lambda x: x.reshape(cut).swapaxes(2, 3).reshape(shape), input=input
    )
