"""Cases for ops of one input, which work on each element or on each row."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from literal import dtypes
from refutil.quant import DOUBLE_ROUNDING_UP, FLOAT64_AWAY, Quantization, Quantized, Rule
from refutil.tflite.kernels.sigmoid_ops import TABLE_AWAY, TABLE_EVEN
from refutil.tflite.vectors.contest import contest
from refutil.tflite.vectors.drafts import REACH, Draft, Draw, saturating

_SHAPE = (5, 21)
_ROW = 15


def any_unary(draw: Draw, without: Collection[Rule] = ()) -> Iterator[Draft]:
    yield from _directed(draw)
    for option, default in _float_options(draw).items():
        for size, factor in {"small": 0.4, "large": 6}.items():
            yield draw.case(f"{size}_{option}", draw.operand(_SHAPE), **{option: default * factor})
    if draw.quantized:
        yield from contest(draw, _rounding, rows=5, pool=512, without=without)


def relu(draw: Draw) -> Iterator[Draft]:
    """These two rules part from their neighbours only on negative values, which are clamped."""
    return any_unary(draw, without=[DOUBLE_ROUNDING_UP, FLOAT64_AWAY])


def tanh(draw: Draw) -> Iterator[Draft]:
    """The tables part from each other and from fixed point only where C libraries' tanhf do too."""
    return any_unary(draw, without=[TABLE_AWAY, TABLE_EVEN])


def l2_normalization(draw: Draw) -> Iterator[Draft]:
    def long_rows(draw: Draw, rows: int) -> Draft:
        """Only a norm above about 1,000 is divided by with a right shift, which rounds again."""
        source = draw.quantization(zero_point=draw.ends[0])
        return draw.case("rounding", draw.operand((rows, 99), source))

    yield from _directed(draw)
    if draw.quantized:
        yield from contest(draw, long_rows, rows=1, pool=64)


def quantize(draw: Draw) -> Iterator[Draft]:
    if dtypes.is_integer(draw.dtype):
        yield from any_unary(replace(draw, quantized=True))
        return
    target = replace(draw, dtype=draw.output_dtype, quantized=True)
    yield from _directed(draw)
    for end, output in target.extreme_zero_points(REACH / 2):
        yield draw.case(f"zero_point_{end}", draw.operand(_SHAPE), output=output)

    def halves(draw: Draw, rows: int) -> Draft:
        output = replace(target, ties=draw.ties).quantization()
        steps = target.values((rows, _ROW)).astype(float) - output.zero_point + 0.5
        return draw.case("rounding", (steps * output.scale).astype(np.float32), output=output)

    yield from contest(draw, halves, rows=5, pool=64)


def dequantize(draw: Draw) -> Iterator[Draft]:
    yield from _directed(draw)
    if draw.has_zero_points:
        rows = [draw.quantization() for _ in range(_SHAPE[0])]
        source = Quantization([each.scale for each in rows], [each.zero_point for each in rows])
        yield draw.case("per_channel", Quantized(draw.values(_SHAPE), source))


def cast(draw: Draw) -> Iterator[Draft]:
    plain = replace(draw, quantized=False)
    if dtypes.is_float(draw.dtype) and dtypes.is_integer(draw.output_dtype):
        low, high = dtypes.integer_range(draw.output_dtype)
        middle, reach = (low + high + 1) // 2, min(high - low, 2**20) / 2 - 1
        yield plain.case("fractions", plain.values(_SHAPE, middle, reach))
        beyond = np.array([np.nan, 2.0 * low - 1, 2.0 * high, 0.5, -0.5], np.float32)
        yield plain.case("nan_and_saturation", np.resize(beyond, 19))
    else:
        values = plain.values(_SHAPE)
        values[0] = plain.values(_SHAPE[1:], within=2)
        values[-1, -1] = 0
        yield plain.case("typical", values)


def _directed(draw: Draw) -> Iterator[Draft]:
    yield draw.case("typical", draw.operand(_SHAPE))
    yield draw.case("short", draw.operand((1, 3)))
    yield draw.case("rank_4", draw.operand((2, 2, 3, 7)))
    if (fitted := draw.case("saturation", draw.operand(_SHAPE))).output:
        yield saturating(fitted)
    if dtypes.is_float(draw.dtype):
        yield draw.case("near_zero", draw.operand(_SHAPE, within=1))
        yield draw.case("whole_numbers", np.round(draw.values(_SHAPE)))
    if not draw.quantized:
        return
    yield draw.case("near_zero", draw.operand(_SHAPE, draw.quantization(REACH / 8)))
    if draw.has_zero_points:
        every = draw.rng.permutation(np.arange(259) % 256 + draw.ends[0]).astype(draw.dtype)
        yield draw.case("every_value", Quantized(every.reshape(7, 37), draw.quantization()))
    for end, source in draw.extreme_zero_points(REACH / 2):
        yield draw.case(f"zero_point_{end}", draw.operand(_SHAPE, source))


def _rounding(draw: Draw, rows: int) -> Draft:
    """If the output's scale is open, it is 4 to 8 times the input's, so both shifts round."""
    source = draw.quantization(REACH if draw.ties else REACH / 16)
    options: dict[str, Any] = {
        option: draw.scale_near(default) for option, default in _float_options(draw).items()
    }
    draft = draw.case("rounding", draw.operand((rows, _ROW), source), **options)
    if draft.output is None:
        return draft
    target = replace(draw, dtype=draw.output_dtype)
    output = Quantization(draw.scale_near(4 * source.scale), target.quantization().zero_point)
    return replace(
        draft, operands=(draw.operand((rows, _ROW), source, target.steps),), output=output
    )


def _float_options(draw: Draw) -> dict[str, Any]:
    return {name: value for name, value in draw.kernel.options.items() if isinstance(value, float)}
