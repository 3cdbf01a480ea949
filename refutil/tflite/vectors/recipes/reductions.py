"""Cases for the pools, MEAN, ARG_MAX and ARG_MIN."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from refutil.quant import Quantization, Quantized
from refutil.tflite.graph import Shape
from refutil.tflite.vectors.contest import contest
from refutil.tflite.vectors.drafts import FUSED, REACH, Draft, Draw, saturating

# The image, the filter's size, the strides and the padding.
_POOLS: dict[str, tuple[Shape, Shape, Shape, str]] = {
    "typical": ((1, 4, 4, 19), (2, 2), (2, 2), "VALID"),  # a mean of four is often a tie
    "borders": ((1, 4, 5, 3), (3, 3), (1, 1), "SAME"),
    "uneven_padding": ((1, 6, 7, 3), (3, 4), (2, 2), "SAME"),
    "strides": ((2, 8, 9, 2), (3, 2), (2, 3), "VALID"),
    "large_filter": ((1, 2, 3, 5), (5, 5), (1, 1), "SAME"),
    "whole_image": ((1, 5, 5, 19), (5, 5), (1, 1), "VALID"),
}
_MEANS: dict[str, tuple[Shape, list[int], bool]] = {
    "image": ((1, 3, 5, 19), [1, 2], True),
    "image_flattened": ((2, 3, 3, 5), [1, 2], False),
    "last_axis": ((7, 19), [-1], False),
    "first_axis": ((3, 2, 7), [0], True),
    "axes_apart": ((3, 7, 2), [2, 0], False),
}


def pool(draw: Draw) -> Iterator[Draft]:
    def case(name: str, input: Any, geometry: str = "borders", **options: Any) -> Draft:
        image, (height, width), (stride_h, stride_w), padding = _POOLS[geometry]
        options |= {"filter_height": height, "filter_width": width, "padding": padding}
        return draw.case(name, input(image), stride_h=stride_h, stride_w=stride_w, **options)

    def by_channel(shape: Shape) -> Any:
        """Each channel keeps to its own part of the range, so that results span all of it."""
        levels = np.linspace(-1, 1, shape[3]) + draw.rng.uniform(-0.1, 0.1, shape)
        if not draw.quantized:
            return (levels * REACH).astype(draw.dtype)
        steps = np.clip(levels * 0.6 * draw.steps + np.mean(draw.ends), *draw.ends)
        return Quantized(steps.astype(draw.dtype), draw.quantization(1.5 * REACH))

    for name in _POOLS:
        yield case(name, draw.operand, name)
    yield case("extremes", by_channel, "large_filter")
    for activation in FUSED:
        yield case(activation.lower(), by_channel, "typical", activation=activation)
    for end, quantization in draw.extreme_zero_points():
        yield case(f"zero_point_{end}", partial(draw.operand, quantization=quantization))


def mean(draw: Draw) -> Iterator[Draft]:
    # Sums of plain integers must not overflow, and are negative half the time.
    is_plain = dtypes.is_integer(draw.dtype) and not draw.quantized
    within = draw.steps // 2**7 if is_plain else None

    def case(name: str, form: str, source: Quantization | None = None, **more: Any) -> Draft:
        shape, axes, keep_dims = _MEANS[form]
        input = draw.operand(shape, source, within)
        return draw.case(name, input, np.array(axes, np.int32), keep_dims=keep_dims, **more)

    for name in _MEANS:
        yield case(name, name)
    if not draw.quantized:
        return
    shared = draw.quantization()
    yield case("equal_scales", "image", shared, output=shared)
    yield saturating(case("saturation", "image"))
    for end, quantization in draw.extreme_zero_points():
        yield case(f"zero_point_{end}", "image", quantization)

    def rounding(draw: Draw, rows: int, *, name: str, keep_dims: bool) -> Draft:
        input, axes = draw.operand((rows, 2, 2, 19)), np.array([1, 2], np.int32)
        return draw.case(name, input, axes, keep_dims=keep_dims)

    for name, keep_dims in {"rounding": False, "image_rounding": True}.items():
        yield from contest(draw, partial(rounding, name=name, keep_dims=keep_dims), 2, pool=64)


def arg_extremum(draw: Draw) -> Iterator[Draft]:
    def case(name: str, input: Any, axis: int) -> Draft:
        return draw.case(
            name, input, np.array([axis], np.int32), output_type=draw.output_dtype.name
        )

    yield case("last_axis", draw.operand((7, 35)), -1)
    yield case("first_axis", draw.operand((5, 19)), 0)
    yield case("middle_axis", draw.operand((2, 5, 3, 3)), 1)
    low, high = (-2, -1) if dtypes.is_float(draw.dtype) else draw.ends
    extreme, other = (high, low) if draw.kernel.opcode == "ARG_MAX" else (low, high)
    alone, repeated = np.eye(19, dtype=bool), np.triu(np.ones((19, 19), bool))
    for name, mask in {"every_place": alone, "first_of_equals": repeated}.items():
        values = np.where(mask, extreme, other).astype(draw.dtype)
        yield case(name, Quantized(values, draw.quantization()) if draw.quantized else values, 1)
    if dtypes.is_float(draw.dtype):
        values = draw.values((2, 19))
        values[0, 0] = values[1, 7] = np.nan
        yield case("nan", values, 1)
