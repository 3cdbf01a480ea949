"""Cases for ops that move values about."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from refutil.tflite.graph import Shape
from refutil.tflite.vectors.drafts import Draft, Draw

_ints = partial(np.array, dtype=np.int32)


def concatenation(draw: Draw) -> Iterator[Draft]:
    shared = draw.quantization() if draw.quantized else None
    joins: dict[str, tuple[int, list[Shape]]] = {
        "channels": (3, [(1, 2, 3, 19), (1, 2, 3, 2)]),
        "first_axis": (0, [(2, 7), (1, 7)]),
        "three_inputs": (-2, [(2, 1, 5), (2, 3, 5), (2, 2, 5)]),
    }
    for name, (axis, shapes) in joins.items():
        yield draw.case(name, *(draw.operand(shape, shared) for shape in shapes), axis=axis)
    if draw.dtype == np.uint8:
        operands = (draw.operand((3, 19), draw.quantization(reach)) for reach in (2, 32))
        yield draw.case("rescaled", *operands, output=shared, axis=1)


def pad(draw: Draw) -> Iterator[Draft]:
    image = _ints([[0, 0], [1, 2], [2, 0], [0, 0]])
    yield draw.case("image", draw.operand((1, 3, 2, 5)), image)
    yield draw.case(
        "every_axis", draw.operand((2, 1, 2, 3)), _ints([[1, 0], [0, 1], [1, 1], [2, 1]])
    )
    yield draw.case("vector", draw.operand((19,)), _ints([[3, 17]]))
    yield draw.case("nothing_added", draw.operand((3, 5)), _ints([[0, 0], [0, 0]]))
    for end, quantization in draw.extreme_zero_points():
        yield draw.case(f"zero_point_{end}", draw.operand((1, 3, 2, 5), quantization), image)


def reshape(draw: Draw) -> Iterator[Draft]:
    for name, shape in {"flatten": [1, 105], "inferred": [7, -1, 3]}.items():
        yield draw.case(name, draw.operand((1, 3, 5, 7)), _ints(shape))


def transpose(draw: Draw) -> Iterator[Draft]:
    for name, (shape, perm) in {
        "matrix": ((9, 19), [1, 0]),
        "channels_first": ((1, 3, 5, 7), [0, 3, 1, 2]),
        "channels_stay": ((2, 3, 4, 5), [1, 2, 0, 3]),
        "cube": ((3, 3, 3), [2, 0, 1]),  # only the values show an inverted permutation
    }.items():
        yield draw.case(name, draw.operand(shape), _ints(perm))


def strided_slice(draw: Draw) -> Iterator[Draft]:
    def case(name: str, *vectors: list[int], **masks: Any) -> Draft:
        return draw.case(name, draw.operand((4, 5, 7)), *map(_ints, vectors), **masks)

    yield case("typical", [1, 0, 2], [3, 4, 7], [1, 1, 1])
    yield case("strides", [0, 1, 0], [4, 5, 7], [2, 3, 2])
    yield case("backwards", [3, -1, 5], [0, -5, 0], [-1, -2, -3])
    yield case("clamped", [-9, 1, -3], [9, -1, 99], [1, 1, 1])
    yield case("masks", [2, 2, 2], [3, 3, 3], [1, -1, 1], begin_mask=0b011, end_mask=0b110)
    yield case("shrink", [1, -2, 0], [3, -1, 7], [1, 1, 1], shrink_axis_mask=0b010)


def sparse_to_dense(draw: Draw) -> Iterator[Draft]:
    shared = draw.quantization() if draw.quantized else None
    for name, (shape, values) in {
        "vector": ((19,), (7,)),
        "rank_3": ((2, 3, 5), (7,)),
        "one_value": ((4, 5), ()),
    }.items():
        size = int(np.prod(shape))
        inner = draw.rng.choice(np.arange(1, size - 1), 5, replace=False)
        indices = _ints(np.transpose(np.unravel_index(np.sort([0, *inner, size - 1]), shape)))
        default = draw.operand((), shared, within=3)
        yield draw.case(name, indices, _ints(shape), draw.operand(values, shared), default)
