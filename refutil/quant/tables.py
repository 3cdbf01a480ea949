"""The interpolated lookup tables behind TFLite's int16 functions."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refutil.quant.fixed_point import Integers, round_half_away, rounding_shift_right

Function: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

SIGMOID_STEPS = 3 * 2**12
"""The steps to a unit in the input of `interpolated_logistic` and `interpolated_tanh`."""


def int16_table(function: Function, low: float, high: float, precision: str) -> Integers:
    """513 samples of a function from [low, high] to [-1, 1], in units of 2**-15.

    Each moves by half the error that interpolation would make midway to the next. `precision` is
    the float type that the table is worked out in, and that `function` must keep.
    """
    return from_samples(function(np.linspace(low, high, 1025, dtype=precision)) * 2**15, precision)


def from_samples(samples: NDArray[Any], precision: str) -> Integers:
    """An `int16_table` of 1025 samples. Wider ones enter their sums as in a fused multiply-add."""
    rounded = round_half_away(samples.astype(precision))
    midway = round_half_away((rounded[:-1:2] + samples[2::2]).astype(precision) / 2)
    correction = round_half_away((midway - rounded[1::2]) / 2)
    table = rounded[::2] - np.pad(correction, (0, 1))
    return np.asarray(np.clip(table, -(2**15), 2**15 - 1), np.int64)


def look_up_int16(table: Integers, values: Integers) -> Integers:
    """Interpolates in an `int16_table`, whose range int16 spans. Values outside it saturate."""
    position = np.clip(values + 2**15, 0, 2**16 - 1)
    return rounding_shift_right(_interpolate(table, position, 7), 7)


def interpolated_logistic(steps: Integers) -> Integers:
    """logistic(steps / SIGMOID_STEPS), in units of 2**-15."""
    upper = np.minimum(rounding_shift_right(_sigmoid(np.abs(steps), 9), 10), 2**15 - 1)
    return np.where(steps >= 0, upper, 2**15 - upper)


def interpolated_tanh(steps: Integers) -> Integers:
    """tanh(steps / SIGMOID_STEPS), in units of 2**-15, as 2 * logistic(2x) - 1."""
    upper = rounding_shift_right(_sigmoid(np.abs(steps), 8), 8) - 2**15
    return np.where(steps >= 0, upper, -upper)


def _sigmoid(position: Integers, fraction_bits: int) -> Integers:
    return _interpolate(_sigmoid_table(), np.minimum(position, 255 << fraction_bits), fraction_bits)


@cache
def _sigmoid_table() -> Integers:
    """logistic(i / 24) in units of 2**-16, each moved by half the interpolation error after it."""
    samples = 2**16 / (1 + np.exp(-np.arange(511) / 48))
    left, midway, right = samples[:-1:2], samples[1::2], samples[2::2]
    table = np.rint(left + (midway - (left + right) / 2) / 2)
    return np.append(table, [2**16 - 1] * 2).astype(np.int64)


def _interpolate(table: Integers, position: Integers, fraction_bits: int) -> Integers:
    """table[position / 2**fraction_bits] * 2**fraction_bits, on the line between two entries."""
    index, fraction = np.divmod(position, 2**fraction_bits)
    left, right = table[index], table[index + 1]
    return np.asarray((left << fraction_bits) + fraction * (right - left))
