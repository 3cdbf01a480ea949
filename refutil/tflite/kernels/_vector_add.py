"""LiteRT's optimized ADD, whose vector loops rescale the inputs with less care than their tails."""

import math
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.dtypes import DType
from refutil import quant
from refutil.quant import Rule
from refutil.quant.rules import Rescale
from refutil.tflite.kernel import Shape
from refutil.tflite.kernels._simd import in_vector_loop

VECTOR_ADD = Rule(
    "double-rounding-away/vector-inputs",
    "double-rounding-away, but in whole vectors each input's right shift truncates, or comes "
    "before its multiplier",
)


def vector_loop(
    first: Shape, second: Shape, dtype: DType
) -> tuple[NDArray[np.bool_], Callable[[float], Rescale]]:
    """Marks the outputs that a vector loop computes, and gives its way to rescale an input."""
    shape = np.broadcast_shapes(first, second)
    length, of_pairs = _inner_loop(first, second, shape)
    if dtype == np.int16 and not math.prod(first) == math.prod(second) == length:
        length = 1  # it has no vector loop for a broadcast
    shifts_first = of_pairs and dtype != np.uint8
    whole = in_vector_loop(length, 16 if shifts_first else 8)
    return np.resize(whole, shape), _shift_first if shifts_first else _truncate_after


def _inner_loop(first: Shape, second: Shape, shape: Shape) -> tuple[int, bool]:
    """Its length, and whether both inputs move in it. A length of 1 means no vectors."""
    padded = ((1,) * (len(shape) - len(each)) + each for each in (first, second))
    axes = [(a, b) for a, b in zip(*padded, strict=True) if (a, b) != (1, 1)][::-1]
    runs = [
        (side, math.prod(max(pair) for pair in pairs))
        for side, pairs in groupby(axes, lambda pair: int(np.sign(pair[0] - pair[1])))
    ]
    sides = [side for side, _ in runs]  # which input is repeated along each run, or 0 for neither
    inner = next((side for side in sides if side), 0)
    loops = iter((0, inner, 0, -inner, 0))  # the five nested loops that it has, from the inside
    if not runs or not all(side in loops for side in sides):
        return 1, True
    return runs[0][1], sides[0] == 0


def _shift_first(scale: float) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)
    return lambda x: quant.saturating_rounding_doubling_high_mul(x >> -shift, multiplier)


def _truncate_after(scale: float) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)

    def rescale(x: NDArray[Any]) -> NDArray[np.int64]:
        return np.asarray(quant.saturating_rounding_doubling_high_mul(x, multiplier) >> -shift)

    return rescale
