"""The sample cases that ops of one input share, whether they work on elements or on rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from literal import dtypes
from refutil.quant import Quantization, Quantized, Rule
from refutil.tflite.kernel import Shape
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import REACH, Draw, Sample, Samples, saturating

MATRIX = (5, 21)
ROW = 15
_REACHES = np.array([[12], [20], [40], [80], [160]], np.float32)  # one for each row


def unary_cases(draw: Draw, without: Collection[Rule] = ()) -> Samples:
    yield from directed_cases(draw)
    for option, default in _float_options(draw).items():
        for size, factor in {"small": 0.4, "large": 6}.items():
            yield draw.case(f"{size}_{option}", draw.operand(MATRIX), **{option: default * factor})
    if draw.quantized:
        yield from rules_apart(draw, _rounding, rows=5, pool=512, without=without)
    elif dtypes.is_float(draw.dtype):  # exp overflows from 89 on
        yield draw.case(
            "far_from_zero", (draw.values(MATRIX, within=1) * _REACHES).astype(draw.dtype)
        )


def directed_cases(draw: Draw) -> Samples:
    yield draw.case("typical", draw.operand(MATRIX))
    yield draw.case("short", draw.operand((1, 3)))
    yield draw.case("rank_4", draw.operand((2, 2, 3, 7)))
    if (fitted := draw.case("saturation", draw.operand(MATRIX))).output:
        yield saturating(fitted)
    if dtypes.is_float(draw.dtype):
        yield draw.case("near_zero", draw.operand(MATRIX, within=1))
        yield draw.case("whole_numbers", np.round(draw.values(MATRIX)))
    if not draw.quantized:
        return
    yield draw.case("near_zero", draw.operand(MATRIX, draw.quantization(REACH / 8)))
    if draw.has_zero_points:
        every = draw.rng.permutation(np.arange(259) % 256 + draw.ends[0]).astype(draw.dtype)
        yield draw.case("every_value", Quantized(every.reshape(7, 37), draw.quantization()))
    for end, source in draw.extreme_zero_points(REACH / 2):
        yield draw.case(f"zero_point_{end}", draw.operand(MATRIX, source))


def positive_cases(draw: Draw) -> Samples:
    """For a root or a logarithm. No input is negative, and no float is zero."""
    shapes = {"typical": MATRIX, "short": (3,), "rank_4": (2, 2, 3, 7)}
    if not draw.quantized:
        for name, shape in shapes.items():
            yield draw.case(name, draw.values(shape, around=4, within=3.99))
        octaves = dtypes.finfo(draw.dtype).maxexp * 15 // 16
        yield draw.case("every_size", np.exp2(draw.values(MATRIX, within=octaves)))
        return
    low, high = draw.ends

    def operand(shape: Shape, zero_point: int) -> Quantized:
        source = draw.quantization(zero_point=zero_point * draw.has_zero_points)
        values = draw.rng.integers(source.zero_point, high, shape, draw.dtype, endpoint=True)
        return Quantized(values, source)

    for name, shape in shapes.items():
        yield draw.case(name, operand(shape, low))
    yield draw.case("zero_point_middle", operand(MATRIX, -7))
    yield saturating(draw.case("saturation", operand(MATRIX, low)))


def _rounding(draw: Draw, rows: int) -> Sample:
    """If the output's scale is open, it is 4 to 8 times the input's, so both shifts round."""
    source = draw.quantization(REACH if draw.ties else REACH / 16)
    options: dict[str, Any] = {
        option: draw.scale_near(default) for option, default in _float_options(draw).items()
    }
    sample = draw.case("rounding", draw.operand((rows, ROW), source), **options)
    if sample.output is None:
        return sample
    target = replace(draw, dtype=draw.output_dtype)
    output = Quantization(draw.scale_near(4 * source.scale), target.quantization().zero_point)
    return replace(
        sample, operands=(draw.operand((rows, ROW), source, target.steps),), output=output
    )


def _float_options(draw: Draw) -> dict[str, Any]:
    return {name: value for name, value in draw.kernel.options.items() if isinstance(value, float)}
