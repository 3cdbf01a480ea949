"""The requantizations of Arm builds, and the shapes for which LiteRT has special kernels there."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import quant
from refutil.quant import DOUBLE_ROUNDING_UP, SINGLE_ROUNDING, Requantization
from refutil.quant.fixed_point import Integers
from refutil.quant.rules import Rescale
from refutil.tflite.kernel import Shape

RNDNU = SINGLE_ROUNDING.with_precision("float32")
"""XNNPACK's name for the exact product with a float32 scale, rounded with ties up."""


def _shift_then_multiply(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)
    narrow = quant.rounding_shift_right(multiplier, 16)
    carry = narrow >> 15
    narrow, shift = narrow >> carry, shift + carry

    def rescale(values: NDArray[Any]) -> Integers:
        shifted = quant.rounding_shift_right(values, np.maximum(-shift, 0)) << np.maximum(shift, 0)
        return quant.rounding_shift_right(shifted.clip(-(2**15), 2**15 - 1) * narrow, 15)

    return rescale


RNDNU16 = Requantization(
    "shift-then-multiply-16-bit",
    "a shift with ties up into 16 bits, then a 16-bit multiplier with ties up: XNNPACK's rndnu16",
    _shift_then_multiply,
    "float32",
)


def _late_left_shift(scale: NDArray[np.float64]) -> Rescale:
    left = np.maximum(quant.quantize_multiplier(scale)[1], 0)
    rescale = DOUBLE_ROUNDING_UP.for_scale(np.ldexp(scale, -left))
    return lambda values: rescale(values) << left


LATE_LEFT_SHIFT = Requantization(
    "double-rounding-up/late-left-shift",
    "double-rounding-up, but a left shift comes after the multiplier has rounded",
    _late_left_shift,
)


def _always_twice(scale: NDArray[np.float64]) -> Rescale:
    right = np.maximum(-quant.quantize_multiplier(scale)[1], 1)
    rescale = SINGLE_ROUNDING.for_scale(np.ldexp(scale, right))
    return lambda values: quant.rounding_shift_right(rescale(values), right)


ALWAYS_TWICE = Requantization(
    "double-rounding-up/always-twice",
    "double-rounding-up, with a right shift of at least 1: CMSIS-NN's for 4-bit weights on Helium, "
    "if built to round once",
    _always_twice,
)


def is_matrix_vector(output: Shape, depth: int) -> bool:
    """Whether a matrix-vector kernel runs in place of ruy, for sums of `depth` 8-bit products."""
    return all(size == 1 for size in output[:-1]) and output[-1] >= 4 and depth >= 8


def fits_3x3_kernel(
    input: Shape, filter: Shape, strides: Shape, dilation: Shape, padding: Mapping[str, int]
) -> bool:
    """Whether a depthwise convolution has the geometry that the aarch64 3x3 kernels take."""
    pad = padding["padding_top"]
    return (
        filter[1:] == (3, 3, input[3])
        and input[3] % 8 == 0
        and strides in ((1, 1), (2, 2))
        and dilation == (1, 1)
        and padding["padding_left"] == pad
        and max(padding["padding_bottom"], padding["padding_right"]) <= pad
        and (input[1] == 1) == (input[2] == 1)
    )
