"""Hybrid ops, which have a float input and integer weights.

A runtime quantizes each batch of the input to 8 bits as it runs, with a scale fitted to that
batch, and multiplies integers. So the op is the float op on `rounded_input` and `real_weights`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Rule
from refutil.quant.fixed_point import round_half_away
from refutil.tflite.kernel import Rules, Tensor
from refutil.tflite.kernels._checks import quantization_of, require
from refutil.tflite.kernels._simd import in_vector_loop

Floats: TypeAlias = NDArray[np.float32]
Fit: TypeAlias = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""From rows to a column each of scales, reciprocal scales and zero points."""

_FLOAT32 = np.dtype(np.float32)
_ONE, _HALF = np.float32(1), np.float32(0.5)


@dataclass(frozen=True)
class InputQuantization(Rule):
    """`round(rows / scale, zero_point)` gives the integers, which are then clamped."""

    fit: Fit = field(compare=False, repr=False)
    round: Callable[[Floats, Floats], NDArray[Any]] = field(compare=False, repr=False)

    def __call__(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """The int8 values of a matrix, held as floats, and each row's scale and zero point."""
        with np.errstate(all="ignore"):
            scale, reciprocal, zero_point = self.fit(rows)
            values = self.round(np.nan_to_num(rows * reciprocal).clip(-256, 256), zero_point)
        return values.clip(-128, 127).astype(np.float32), scale, zero_point


def _ends(rows: Floats) -> tuple[Floats, Floats]:
    return rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)


def _fit_peak(rows: Floats) -> tuple[Floats, Floats, Floats]:
    peak = np.abs(rows).max(1, keepdims=True, initial=0)
    peak[peak == 0] = 127
    return peak / np.float32(127), np.float32(127) / peak, np.zeros_like(peak)


def _fit_ends_in_float64(
    rows: Floats, span_type: type[Any] = np.float32
) -> tuple[Floats, Floats, Floats]:
    low, high = _ends(rows)
    span = np.subtract(high, low, dtype=span_type).astype(np.float64)
    scale = np.where(low == high, 1, span / 255)
    is_low_nearer = 128 - low / scale < 127 + high / scale
    zero_point = np.where(is_low_nearer, -128 - low / scale, 127 - high / scale)
    stored = scale.astype(np.float32)
    return stored, _ONE / stored, round_half_away(zero_point).astype(np.float32)


def _fit_ends_in_float32(rows: Floats) -> tuple[Floats, Floats, Floats]:
    low, high = _ends(rows)
    reciprocal = np.where(low == high, _ONE, np.float32(255) / (high - low))
    low, high = low * reciprocal, high * reciprocal
    zero_point = np.where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
    return np.reciprocal(reciprocal), reciprocal, np.rint(zero_point.clip(-128, 127))


def _away(steps: Floats, zero_point: Floats) -> NDArray[Any]:
    return np.asarray(round_half_away(steps.astype(np.float64)) + zero_point)


def _half_added_by_8(steps: Floats, zero_point: Floats) -> NDArray[Any]:
    vector = np.trunc(steps + np.copysign(_HALF, steps)) + zero_point
    return np.where(in_vector_loop(steps.shape[1], 8), vector, _away(steps, zero_point))


def _offset_first(steps: Floats, zero_point: Floats) -> NDArray[Any]:
    return round_half_away((steps + zero_point).astype(np.float64))


def _even(steps: Floats, zero_point: Floats) -> NDArray[Any]:
    return np.asarray(np.rint(steps) + zero_point)


_BY_PEAK = "each batch of the input is quantized so that its largest magnitude is 127"
_BY_ENDS = "each batch's range, widened to hold 0, is mapped to -128 to 127"
_APART = "each value and the zero point are rounded before they are added"
_BY_8 = "whole groups of 8 add a half in float32 and truncate"
SYMMETRIC_AWAY = InputQuantization("symmetric-away", f"{_BY_PEAK}, ties away", _fit_peak, _away)
SYMMETRIC_BY_8 = InputQuantization(
    "symmetric-add-half-by-8", f"as symmetric-away, but {_BY_8}", _fit_peak, _half_added_by_8
)
ASYMMETRIC_AWAY = InputQuantization(
    "asymmetric-away", f"{_BY_ENDS}; {_APART}, ties away", _fit_ends_in_float64, _away
)
ASYMMETRIC_BY_8 = InputQuantization(
    "asymmetric-add-half-by-8",
    f"as asymmetric-away, but {_BY_8}",
    _fit_ends_in_float64,
    _half_added_by_8,
)
ASYMMETRIC_OFFSET_FIRST = InputQuantization(
    "asymmetric-offset-first",
    "as asymmetric-away, but with an exact span, and the zero point added before the rounding",
    partial(_fit_ends_in_float64, span_type=np.float64),
    _offset_first,
)
ASYMMETRIC_EVEN = InputQuantization(
    "asymmetric-even",
    "as asymmetric-away, but all in float32, with ties to even",
    _fit_ends_in_float32,
    _even,
)
UNQUANTIZED = Rule("unquantized-input", "the weights are dequantized, and the input stays as it is")


def hybrid_rules(*, delegated: bool) -> dict[str, Rules]:
    """An op's variants. If XNNPACK takes the op, it quantizes one way whatever the options say."""
    rules = partial(Rules, xnnpack=ASYMMETRIC_EVEN if delegated else None)
    return {
        hybrid_variant(False): rules(
            SYMMETRIC_BY_8, litert_arm64=SYMMETRIC_AWAY, others=[UNQUANTIZED]
        ),
        hybrid_variant(True): rules(
            ASYMMETRIC_BY_8,
            litert_arm64=ASYMMETRIC_AWAY,
            others=[ASYMMETRIC_OFFSET_FIRST, UNQUANTIZED],
        ),
    }


def hybrid_variant(asymmetric: bool) -> str:
    return "hybrid, asymmetric" if asymmetric else "hybrid, symmetric"


def is_hybrid(input: Tensor, weights: Tensor) -> bool:
    return input.dtype == np.float32 and dtypes.is_integer(weights.dtype)


def weight_scales(name: str, weights: Tensor, axis: int | None = None) -> Quantization:
    """The quantization of hybrid weights, which may be per channel along `axis`."""
    found = quantization_of(name, weights)
    require(not any(found.zero_points), f"{name} is hybrid, so its zero point must be 0")
    allowed = "have one scale" if axis is None else f"have one scale, or scales along axis {axis}"
    require(not found.per_channel or found.axis == axis, f"{name} must {allowed}")
    return found


def rounded_input(input: Traced, rule: Rule, length: int | None = None) -> Traced:
    """The real numbers that `input` stands for once `rule` has quantized it.

    Each run of `length` elements, by default each row along the last axis, has its own scale.
    """
    size = math.prod(input.shape)
    if not isinstance(rule, InputQuantization) or not size:
        return input
    length = length or input.shape[-1]
    rows = input.reshape(size // length, length)

    def steps_of(values: NDArray[Any]) -> Floats:
        quantized, _, zero_point = rule(dtypes.round_to(values, _FLOAT32))
        return np.nan_to_num(quantized - zero_point)

    def scale_of(values: NDArray[Any]) -> NDArray[np.float64]:
        return rule.fit(dtypes.round_to(values, _FLOAT32))[0].astype(np.float64)

    steps = maths.apply("step_function", rows.shape, rows, function=steps_of)
    return (steps * maths.exactly(scale_of, (rows.shape[0], 1), rows)).reshape(*input.shape)


def real_weights(weights: Traced, quantization: Quantization) -> Traced:
    """Early converters declared hybrid weights uint8, although their bytes are int8."""
    if weights.dtype == np.uint8:
        signed = np.dtype(np.int8)
        weights = maths.apply("exact", weights.shape, weights, dtype=signed, function=_as_int8)
    scales = Traced.constant(quantization.along(weights.shape)[0], _FLOAT32)
    return weights.astype(_FLOAT32) * scales


def _as_int8(values: NDArray[Any]) -> NDArray[np.int64]:
    return values.astype(np.int8).astype(np.int64)
