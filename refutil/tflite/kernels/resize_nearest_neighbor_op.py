"""RESIZE_NEAREST_NEIGHBOR."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import quant
from refutil.quant import Rule
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._output import inherited
from refutil.tflite.kernels._resize import Stretch, resize_cases, stretches
from refutil.tflite.samples import Draw, Samples, int32s

FLOAT32_STEP = Rule("float32-step", "a pixel's place in the input is worked out in float32")
FIXED_STEP = Rule(
    "16-bit-step", "a pixel's place is a multiple of a step with 16 fraction bits, rounded up"
)
EXACT_STEP = Rule("exact-step", "a pixel's place in the input is worked out with no rounding")
_PLAIN = "8-bit, neither align_corners nor half_pixel_centers"
_RULES = {
    _PLAIN: Rules(FLOAT32_STEP, litert=FIXED_STEP, others=[EXACT_STEP]),
    "other": Rules(FLOAT32_STEP, others=[EXACT_STEP]),
}


def _samples(draw: Draw) -> Samples:
    yield from resize_cases(draw)
    yield draw.case("ties", draw.operand((1, 6, 2, 7)), int32s([3, 3]), align_corners=True)
    shape = (1, 1, 2, 5)  # two random pixels of bools are too often equal
    pixels = np.eye(2, 5, dtype=bool).reshape(shape) if draw.dtype == bool else draw.operand(shape)
    # Pixel 41 lies just on the second input, but 41 * float32(2 / 82) is less than 1.
    yield draw.case("rounding", pixels, int32s([1, 82]))
    yield draw.case("rounding_centers", pixels, int32s([1, 41]), half_pixel_centers=True)
    # Pixel 203 lies just before the second input, and a 16-bit step gets there.
    yield draw.case("rounding_wide", pixels, int32s([1, 407]))


@kernel(
    "RESIZE_NEAREST_NEIGHBOR",
    types=["float32", "float16", "uint8", "int8", "int16", "uint32", "int32", "bool"],
    options_table="ResizeNearestNeighborOptions",
    rules=_RULES,
    floats="exact",
    samples=_samples,
)
def resize_nearest_neighbor(
    context: Context,
    input: Tensor,
    size: Constant,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Plan:
    """Gives images the height and width in `size`, by copying pixels."""
    shape, rows, columns = stretches(input, size, align_corners, half_pixel_centers)
    is_plain = input.dtype.itemsize == 1 and not (align_corners or half_pixel_centers)
    choice = context.choose(_PLAIN if is_plain else "other")
    y, x = (_sources(each, choice.rule) for each in (rows, columns))
    return Plan(
        shape,
        input.dtype,
        lambda image: columns.take(rows.take(image, y), x),
        quantization=inherited(context, input=input),
        choice=choice,
    )


def _sources(stretch: Stretch, rule: Rule) -> NDArray[Any]:
    if rule == FIXED_STEP:
        return np.arange(stretch.new) * ((stretch.old << 16) // stretch.new + 1) >> 16
    if rule == EXACT_STEP:
        old, new = stretch.spans
        halves = 2 * np.arange(stretch.new) + stretch.half_pixel_centers
        return np.asarray((halves * old + new * stretch.align_corners) // (2 * new))
    places = stretch.centres * stretch.scale
    return quant.round_half_away(places) if stretch.align_corners else np.floor(places)
