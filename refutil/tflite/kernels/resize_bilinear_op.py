"""RESIZE_BILINEAR."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.quant import Rule
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._output import inherited
from refutil.tflite.kernels._resize import Stretch, resize_cases, stretches
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples, int32s

Array: TypeAlias = NDArray[Any]

TEN_BITS_AWAY = Rule("10-bit-step-away", "a step with 10 fraction bits between pixels, ties away")
TEN_BITS_UP = Rule("10-bit-step-up", "a step with 10 fraction bits between pixels, ties up")
ELEVEN_BITS = Rule("11-bit-weights", "float32 places, weights rounded to 11 bits, ties up")
FLOAT32_PIXELS = Rule("float32-pixels", "in float32, each pixel times one weight, then the other")
FLOAT32_WEIGHTS = Rule("float32-weights", "in float32, each pixel times its two weights' product")


def _in_floats(image: Traced, _: Traced, *, rows: Stretch, columns: Stretch) -> Traced:
    return _interpolated(_interpolated(image, columns), rows)


def _interpolated(image: Traced, stretch: Stretch) -> Traced:
    """Along one axis. A kernel rounds each place, so it may stray into the next pair of pixels."""
    old, new = stretch.spans
    places = stretch.centres.astype(np.float64) * old / new - stretch.offset
    is_exact = float(stretch.scale) * new == old
    drift = stretch.along(np.zeros_like(places) if is_exact else np.abs(places) + 1)
    places = places.clip(0, stretch.old - 1)
    shape = tuple(stretch.new if at == stretch.axis else n for at, n in enumerate(image.shape))

    def pixels(indices: Array) -> Traced:
        return maths.exactly(partial(stretch.take, indices=indices), shape, image)

    def blend(low: Array, high: Array, *_: Array) -> Array:
        weight = stretch.along(places % 1)
        return np.asarray(low * (1 - weight) + high * weight)

    def error(size: Array, low: Array, high: Array, *others: Array) -> Array:
        slope = np.max([np.abs(each - low) for each in (high, *others)], axis=0)
        return np.asarray(np.maximum(np.abs(low), np.abs(high)) + drift * slope)

    sources = [np.floor(places), np.ceil(places)]
    sources += [np.floor(places - 2**-10), np.ceil(places + 2**-10)]
    return maths.approximate(blend, Budget(extra=error), *map(pixels, sources))


def _samples(draw: Draw) -> Samples:
    def rounding(draw: Draw, rows: int) -> Sample:
        """Sixths and tenths make ties, which float32 misses on either side."""
        return draw.case("rounding", draw.operand((rows, 2, 3, 3)), int32s([12, 10]))

    yield from resize_cases(draw)
    yield draw.case(
        "eightfold", draw.operand((1, 2, 2, 8)), int32s([16, 16]), half_pixel_centers=True
    )
    if draw.quantized:
        yield from rules_apart(draw, rounding, 2, pool=32)


_SIGNED = partial(Rules, TEN_BITS_AWAY, single_rounding=TEN_BITS_UP)


@kernel(
    "RESIZE_BILINEAR",
    types=["float32", "uint8", "int8", "int16"],
    options_table="ResizeBilinearOptions",
    rules={
        "uint8": Rules(FLOAT32_PIXELS, litert=FLOAT32_WEIGHTS, xnnpack=ELEVEN_BITS),
        "int8": _SIGNED(xnnpack=ELEVEN_BITS),
        "int16": _SIGNED(),
    },
    floats=_in_floats,
    samples=_samples,
)
def resize_bilinear(
    context: Context,
    input: Tensor,
    size: Constant,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Plan:
    """Gives images the height and width in `size`, each new pixel a blend of the four nearest."""
    require(
        not (align_corners and half_pixel_centers),
        "align_corners and half_pixel_centers cannot both be set",
    )
    shape, rows, columns = stretches(input, size, align_corners, half_pixel_centers)
    if input.dtype == np.float32:
        return Plan(shape, input.dtype, settings={"rows": rows, "columns": columns})
    choice = context.choose(input.dtype.name)
    return Plan(
        shape,
        input.dtype,
        partial(_KERNELS[choice.rule], rows=rows, columns=columns),
        limits=dtypes.integer_range(input.dtype),
        quantization=inherited(context, input=input),
        choice=choice,
    )


def _fixed_point(
    image: Array,
    rows: Stretch,
    columns: Stretch,
    *,
    places: Callable[[Stretch], Array],
    bits: int,
    shift: Callable[[Array, int], Array] = quant.rounding_shift_right,
) -> Array:
    """`places` have so many fraction `bits`. Nothing else rounds until the last `shift`."""
    for stretch in columns, rows:
        index, weight = np.divmod(places(stretch), 1 << bits)
        weight = stretch.along(weight)
        low, high = stretch.take(image, index), stretch.take(image, index + 1)
        image = low * ((1 << bits) - weight) + high * weight
    return shift(image, 2 * bits)


def _stepped_places(stretch: Stretch) -> Array:
    old, new = stretch.spans
    step = ((old << 10) + new // 2) // new
    return np.arange(stretch.new) * step + (step // 2 - 2**9) * stretch.half_pixel_centers


def _rounded_places(stretch: Stretch) -> Array:
    first = stretch.offset * stretch.scale - stretch.offset
    places = np.arange(stretch.new, dtype=np.float32) * stretch.scale + first
    return np.asarray(np.rint(places * 2**11), np.int64)


def _in_float32(image: Array, rows: Stretch, columns: Stretch, *, weights_first: bool) -> Array:
    def taps(stretch: Stretch) -> list[tuple[Array, Array]]:
        places = stretch.centres * stretch.scale - stretch.offset
        low = np.maximum(np.floor(places), 0)
        weight = stretch.along(places - low)
        return [(low, 1 - weight), (np.ceil(places), weight)]

    corners = [(y, x) for y in taps(rows) for x in taps(columns)]
    total: Any = np.float32(0)
    for corner in (0, 1, 2, 3) if weights_first else (0, 2, 1, 3):
        (y, down), (x, across) = corners[corner]
        pixels = columns.take(rows.take(image, y), x)
        total = total + (pixels * (down * across) if weights_first else pixels * down * across)
    return np.asarray(np.trunc(total + np.float32(0.5)))


_in_ten_bits = partial(_fixed_point, places=_stepped_places, bits=10)
_KERNELS: dict[Rule, Callable[..., Array]] = {
    TEN_BITS_AWAY: partial(_in_ten_bits, shift=quant.rounding_divide_by_pot),
    TEN_BITS_UP: _in_ten_bits,
    ELEVEN_BITS: partial(_fixed_point, places=_rounded_places, bits=11),
    FLOAT32_PIXELS: partial(_in_float32, weights_first=False),
    FLOAT32_WEIGHTS: partial(_in_float32, weights_first=True),
}
