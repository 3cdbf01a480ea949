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
from refutil.tflite.kernel import EIGHT_BIT, Constant, Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._multiply_add import MultiplyAdd, fused, unfused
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
FUSED_ELEVEN_BITS = Rule("11-bit-weights-fused", "11-bit-weights, with fused multiply-adds")
FUSED_WEIGHTS = Rule("float32-weights-fused", "float32-weights, with fused multiply-adds")

_TRIES = 200  # each succeeds about one time in six


def _in_floats(image: Traced, _: Traced, *, rows: Stretch, columns: Stretch) -> Traced:
    return _interpolated(_interpolated(image, columns), rows)


def _interpolated(image: Traced, stretch: Stretch) -> Traced:
    """Along one axis. A kernel rounds each place, so it may stray into the next pair of pixels."""
    old, new = stretch.spans
    places = stretch.centres.astype(np.float64) * old / new - stretch.offset
    is_exact = float(stretch.scale) * new == old
    drift = np.zeros_like(places) if is_exact else np.abs(places) + 1
    places = places.clip(0, stretch.old - 1)
    shape = tuple(stretch.new if at == stretch.axis else n for at, n in enumerate(image.shape))

    def pixels(indices: Array) -> Traced:
        return maths.exactly(partial(stretch.take, indices=indices), shape, image)

    def per_pixel(values: Array) -> Traced:
        return Traced(stretch.along(values).shape, image.dtype, stretch.along(values))

    sources = [np.floor(places), np.ceil(places)]
    sources += [np.floor(places - 2**-10), np.ceil(places + 2**-10)]
    operands = *map(pixels, sources), per_pixel(places % 1), per_pixel(drift)
    return maths.approximate(_blend, Budget(extra=_blend_error), *operands)


def _blend(
    low: Array, high: Array, _before: Array, _after: Array, weight: Array, _: Array
) -> Array:
    return np.asarray(low * (1 - weight) + high * weight)


def _blend_error(
    _size: Array, low: Array, high: Array, before: Array, after: Array, _: Array, drift: Array
) -> Array:
    slope = np.max([np.abs(each - low) for each in (high, before, after)], axis=0)
    return np.asarray(np.maximum(np.abs(low), np.abs(high)) + drift * slope)


def _samples(draw: Draw) -> Samples:
    def rounding(draw: Draw, rows: int) -> Sample:
        """Sixths and tenths make ties, which float32 misses on either side."""
        return draw.case("rounding", draw.operand((rows, 2, 3, 3)), int32s([12, 10]))

    yield from resize_cases(draw)
    yield draw.case(
        "eightfold", draw.operand((1, 2, 2, 8)), int32s([16, 16]), half_pixel_centers=True
    )
    if draw.quantized:
        yield from rules_apart(draw, rounding, 2, pool=32, without=[FUSED_ELEVEN_BITS])
    if draw.dtype in EIGHT_BIT:
        yield from _long_row(draw)


def _long_row(draw: Draw) -> Samples:
    """Only far along a row does a fused multiply-add move a place by as much as a weight's step."""
    for _ in range(_TRIES):
        old, new = draw.rng.integers(1000, 2048, 2).tolist()
        if 2 * ((old << 10) % new) >= new:  # a 10-bit step that is rounded up leaves the image
            continue
        operands = draw.operand((1, 1, old, 1)), int32s([1, new])
        case = draw.case("long_row_rounding", *operands, half_pixel_centers=True)
        if (case.result(ELEVEN_BITS) != case.result(FUSED_ELEVEN_BITS)).any():
            yield case
            return


_SIGNED = partial(Rules, TEN_BITS_AWAY, single_rounding=TEN_BITS_UP)
_XNNPACK: dict[str, Any] = {"xnnpack": ELEVEN_BITS, "xnnpack_arm64": FUSED_ELEVEN_BITS}


@kernel(
    "RESIZE_BILINEAR",
    types=["float32", "uint8", "int8", "int16"],
    options_table="ResizeBilinearOptions",
    rules={
        "uint8": Rules(
            FLOAT32_PIXELS, litert=FLOAT32_WEIGHTS, litert_arm64=FUSED_WEIGHTS, **_XNNPACK
        ),
        "int8": _SIGNED(**_XNNPACK),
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


def _rounded_places(stretch: Stretch, multiply_add: MultiplyAdd = unfused) -> Array:
    first = multiply_add(stretch.offset, stretch.scale, -stretch.offset)
    places = multiply_add(np.arange(stretch.new), stretch.scale, first)
    return np.asarray(np.rint(places * 2**11), np.int64)


def _in_float32(
    image: Array,
    rows: Stretch,
    columns: Stretch,
    *,
    order: Shape,
    weights_first: bool = True,
    multiply_add: MultiplyAdd = unfused,
) -> Array:
    """The four corners are summed in that `order`."""

    def taps(stretch: Stretch) -> list[tuple[Array, Array]]:
        places = multiply_add(stretch.centres, stretch.scale, -stretch.offset)
        low = np.maximum(np.floor(places), 0)
        weight = stretch.along(places - low)
        return [(low, 1 - weight), (np.ceil(places), weight)]

    corners = [(y, x) for y in taps(rows) for x in taps(columns)]
    total: Any = np.float32(0)
    for corner in order:
        (y, down), (x, across) = corners[corner]
        pixels = columns.take(rows.take(image, y), x)
        first, second = (pixels, down * across) if weights_first else (pixels * down, across)
        total = multiply_add(first, second, total)
    return np.asarray(np.trunc(total + np.float32(0.5)))


_in_ten_bits = partial(_fixed_point, places=_stepped_places, bits=10)
_KERNELS: dict[Rule, Callable[..., Array]] = {
    TEN_BITS_AWAY: partial(_in_ten_bits, shift=quant.rounding_divide_by_pot),
    TEN_BITS_UP: _in_ten_bits,
    ELEVEN_BITS: partial(_fixed_point, places=_rounded_places, bits=11),
    FUSED_ELEVEN_BITS: partial(
        _fixed_point, places=partial(_rounded_places, multiply_add=fused), bits=11
    ),
    FLOAT32_PIXELS: partial(_in_float32, order=(0, 2, 1, 3), weights_first=False),
    FLOAT32_WEIGHTS: partial(_in_float32, order=(0, 1, 2, 3)),
    FUSED_WEIGHTS: partial(_in_float32, order=(1, 0, 2, 3), multiply_add=fused),
}
