"""The ways in which runtimes scale an integer accumulator to an integer output."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.conversion import as_array
from refutil.errors import NotApplicableError
from refutil.quant.fixed_point import Integers, quantize_multiplier, round_half_away

Rescale: TypeAlias = Callable[[NDArray[Any]], Integers]
Precision: TypeAlias = Literal["float64", "float32-product", "float32"]

_LARGEST_SCALE = 2.0**29
_SATURATED = 2**62  # past every output type, with room left to add a zero point


@dataclass(frozen=True)
class Rule:
    """One way to compute an op, where runtimes differ. Its name is its identity."""

    name: str
    description: str = field(compare=False)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Requantization(Rule):
    """A way to multiply integers by a real scale and round them.

    `for_scale` takes float64 scales and returns a function from integers to a new int64 array.
    `precision` is that in which the scale is worked out from the tensors' scales.
    """

    for_scale: Callable[[NDArray[np.float64]], Rescale] = field(compare=False, repr=False)
    precision: Precision = "float64"

    def __call__(
        self,
        accumulators: ArrayLike,
        input_scale: ArrayLike,
        filter_scale: ArrayLike = 1.0,
        output_scale: ArrayLike = 1.0,
    ) -> Integers:
        """accumulators * input_scale * filter_scale / output_scale, rounded but not saturated."""
        rescale = self.prepare(input_scale, filter_scale, output_scale)
        return np.asarray(rescale(as_array(accumulators, np.int64)))

    def prepare(
        self, input_scale: ArrayLike, filter_scale: ArrayLike = 1.0, output_scale: ArrayLike = 1.0
    ) -> Rescale:
        """Derives the constants once, for use on many accumulators."""
        return self.for_scale(self.scale(input_scale, filter_scale, output_scale))

    def scale(
        self, input_scale: ArrayLike, filter_scale: ArrayLike = 1.0, output_scale: ArrayLike = 1.0
    ) -> NDArray[np.float64]:
        """input_scale * filter_scale / output_scale, in this rule's precision."""
        product = np.multiply(input_scale, filter_scale, dtype=np.float64)
        if self.precision != "float64":
            product = dtypes.round_to(product, np.float32)
        scale = np.divide(product, output_scale, dtype=np.float64)
        if self.precision == "float32":
            scale = dtypes.round_to(scale, np.float32)
        if not np.all((scale >= 0) & (scale <= _LARGEST_SCALE)):
            raise NotApplicableError(
                f"the scale from input to output must be in [0, 2**29], got {scale}"
            )
        return np.asarray(scale, np.float64)

    def parameters(
        self, input_scale: ArrayLike, filter_scale: ArrayLike = 1.0, output_scale: ArrayLike = 1.0
    ) -> dict[str, Any]:
        """The output multiplier and shift, under TFLite's names: ints, or one for each channel."""
        derived = quantize_multiplier(self.scale(input_scale, filter_scale, output_scale))
        multiplier, shift = (each.astype(np.int32) if each.ndim else int(each) for each in derived)
        return {"output_multiplier": multiplier, "output_shift": shift}

    def with_precision(self, precision: Precision) -> "Requantization":
        """The same rounding, of a scale that is worked out in another precision."""
        if precision == self.precision:
            return self
        return replace(self, name=f"{self.name}/{precision}", precision=precision)


def _multiply_and_shift(
    multiplier: Integers,
    nudge: Integers,
    shift: Integers,
    negative_nudge: NDArray[Any] | None = None,
) -> Rescale:
    """(x * multiplier + nudge) >> shift, exactly, adding `negative_nudge` where x < 0."""

    def rescale(values: NDArray[Any]) -> Integers:
        if values.itemsize > 4 and _may_overflow(values, multiplier):
            shape = np.broadcast_shapes(values.shape, multiplier.shape)
            exact = apply(np.atleast_1d(values).astype(object))
            return np.reshape(np.clip(exact, -_SATURATED, _SATURATED).astype(np.int64), shape)
        return apply(values)

    def apply(values: NDArray[Any]) -> Integers:
        result: Integers = values * multiplier
        if negative_nudge is not None:
            result += (values >> 63) & negative_nudge
        result += nudge
        result >>= shift
        return result

    return rescale


def _may_overflow(values: NDArray[Any], multiplier: Integers) -> bool:
    peak = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return peak * int(multiplier.max()) > 2**62


def _double_rounding(scale: NDArray[np.float64], *, away: bool) -> Rescale:
    # Flooring twice is flooring once, so both roundings fold into one sum and one shift.
    multiplier, shift = quantize_multiplier(scale)
    rounds_twice = shift < 0
    nudge = (1 << (30 - shift)) + rounds_twice * 2**30
    negative_nudge = rounds_twice * np.int32(-(2**31)) if away else None
    return _multiply_and_shift(multiplier, nudge, 31 - shift, negative_nudge)


def _single_rounding(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quantize_multiplier(scale)
    return _multiply_and_shift(multiplier, 1 << (30 - shift), 31 - shift)


def _single_rounding_16(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quantize_multiplier(scale)
    reduced = np.minimum((multiplier + 2**15) >> 16, 2**15 - 1)
    if np.any(shift > 14):
        raise NotApplicableError(f"a 16-bit multiplier needs a scale under 2**14, got {scale}")
    return _multiply_and_shift(reduced, 1 << (14 - shift), 15 - shift)


def _in_floats(
    scale: NDArray[np.float64], *, dtype: type, rounding: Callable[[Any], Any]
) -> Rescale:
    factor: NDArray[Any] = scale.astype(dtype)

    def rescale(values: NDArray[Any]) -> Integers:
        rounded = rounding(values.astype(dtype) * factor)
        return np.asarray(np.clip(rounded, -_SATURATED, _SATURATED)).astype(np.int64)

    return rescale


DOUBLE_ROUNDING_AWAY = Requantization(
    "double-rounding-away",
    "a 32-bit multiplier with ties up, then a right shift with ties away from zero",
    partial(_double_rounding, away=True),
)
DOUBLE_ROUNDING_UP = Requantization(
    "double-rounding-up",
    "a 32-bit multiplier with ties up, then a right shift with ties up",
    partial(_double_rounding, away=False),
)
SINGLE_ROUNDING = Requantization(
    "single-rounding", "a 32-bit multiplier and one right shift with ties up", _single_rounding
)
FLOAT32_EVEN = Requantization(
    "float32-even",
    "a float32 product, rounded with ties to even",
    partial(_in_floats, dtype=np.float32, rounding=np.rint),
    "float32",
)
FLOAT64_AWAY = Requantization(
    "float64-away",
    "a float64 product, rounded with ties away from zero",
    partial(_in_floats, dtype=np.float64, rounding=round_half_away),
)
SINGLE_ROUNDING_16 = Requantization(
    "single-rounding-16-bit",
    "a multiplier rounded to 16 bits and one right shift with ties up, for 64-bit accumulators",
    _single_rounding_16,
)

REQUANTIZATIONS = (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    SINGLE_ROUNDING,
    FLOAT32_EVEN,
    FLOAT64_AWAY,
)
"""The five rules for 32-bit accumulators."""
