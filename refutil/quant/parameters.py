"""How integers stand for real numbers: real = scale * (integer - zero_point)."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from literal import dtypes
from literal.conversion import as_array, has_type
from refutil.errors import NotApplicableError
from refutil.quant.fixed_point import round_half_away


@dataclass(frozen=True, init=False)
class Quantization:
    """One scale and zero point for a tensor, or one for each index along `axis`.

    With a `block_size`, each run of so many elements along the last axis has its own, in order,
    and `axis` is -1. Scales are rounded to float32, as a model stores them.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    block_size: int = field(repr=False)

    def __init__(
        self, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int = 0, *, block_size: int = 0
    ) -> None:
        scale = dtypes.round_to(np.asarray(scales, np.float64), np.float32)
        zero_point = as_array(zero_points, np.int64)
        if block_size < 0 or (block_size and zero_point.any()):
            raise NotApplicableError("blocks need a positive size, and zero points of 0")
        if block_size:
            scale = scale.ravel()
        if scale.ndim > 1 or scale.size == 0:
            raise NotApplicableError(
                f"expected a scale or a list of scales, got shape {scale.shape}"
            )
        # Converters have given the scale 0 to a filter's channel that is all zeros.
        usable = np.isfinite(scale) & (scale >= 0) & scale.any()
        if not usable.all():
            raise NotApplicableError(
                f"a scale must be positive and finite, got {scale[~usable][0]}"
            )
        if zero_point.ndim > 1 or zero_point.size not in (1, scale.size):
            raise NotApplicableError(f"got {zero_point.size} zero points for {scale.size} scales")
        object.__setattr__(self, "scales", tuple(scale.ravel().tolist()))
        object.__setattr__(self, "zero_points", tuple(np.full(scale.size, zero_point).tolist()))
        object.__setattr__(self, "axis", -1 if block_size else int(axis) if scale.size > 1 else 0)
        object.__setattr__(self, "block_size", int(block_size))

    @property
    def per_channel(self) -> bool:
        """Whether it is anything but one scale for the whole tensor."""
        return len(self.scales) > 1 or self.block_size > 0

    @property
    def scale(self) -> float:
        self._require_per_tensor()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        self._require_per_tensor()
        return self.zero_points[0]

    def along(self, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The scales and zero points, shaped to broadcast against a tensor of `shape`."""
        self.check_fits(shape)
        scales, layout = np.array(self.scales, np.float32), [1] * len(shape)
        if self.block_size:
            return np.repeat(scales, self.block_size).reshape(shape), np.zeros(layout, np.int64)
        if self.per_channel:
            layout[self.axis] = -1
        return scales.reshape(layout), np.array(self.zero_points, np.int64).reshape(layout)

    def check_fits(self, shape: tuple[int, ...]) -> None:
        """Raises unless a tensor of `shape` has a channel or a block for each scale."""
        count, size = len(self.scales), self.block_size
        if size:
            if not shape or shape[-1] % size or math.prod(shape) != count * size:
                raise NotApplicableError(f"{count} blocks of {size} do not fit shape {list(shape)}")
        elif count > 1 and not (0 <= self.axis < len(shape) and shape[self.axis] == count):
            raise NotApplicableError(
                f"{count} scales do not fit axis {self.axis} of shape {list(shape)}"
            )

    def _require_per_tensor(self) -> None:
        if self.per_channel:
            raise NotApplicableError("per-channel quantization has no single scale or zero point")


class AnyZeroPoint(Quantization):
    """Its zero point may lie outside the tensor's type, as that of a faulty kernel can."""


@dataclass(frozen=True, eq=False)
class Quantized:
    """Integers, and what they stand for."""

    values: ArrayLike
    quantization: Quantization

    def __post_init__(self) -> None:
        # A list would become int32, for which most ops ignore the scale.
        if not has_type(self.values):
            raise TypeError("quantized values need a type: pass an array, such as np.int8([1, 2])")
        if not isinstance(self.quantization, Quantization):
            raise TypeError(f"expected Quantization(scale, zero_point), got {self.quantization!r}")


def quantize(values: ArrayLike, quantization: Quantization, dtype: DTypeLike) -> NDArray[Any]:
    """Divides by the scale in float32, rounds ties away from zero and saturates."""
    real = as_array(values, np.float32)
    scale, zero_point = quantization.along(real.shape)
    with np.errstate(all="ignore"):
        return saturate(round_half_away(in_steps(real / scale)) + zero_point, dtype)


def in_steps(quotient: NDArray[Any]) -> NDArray[np.float64]:
    """A value over its scale, ready to round: held short of infinity, and not NaN."""
    if np.isnan(quotient).any():
        raise NotApplicableError("NaN has no quantized value")
    return np.asarray(np.clip(quotient, -(2.0**40), 2.0**40), np.float64)


def dequantize(values: ArrayLike, quantization: Quantization) -> NDArray[np.float32]:
    """The real numbers that `values` stand for, rounded to float32."""
    integers = as_array(values)
    if not dtypes.is_integer(integers.dtype):
        raise TypeError(f"only integers can be dequantized, got {integers.dtype}")
    scale, zero_point = quantization.along(integers.shape)
    steps = integers.astype(np.int64) - zero_point
    return dtypes.round_to(steps * scale.astype(np.float64), np.float32)


def saturate(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """Converts whole numbers to an integer type, clamping those outside its range."""
    dtype = dtypes.element_type(dtype)
    if not dtypes.is_integer(dtype):
        raise TypeError(f"expected an integer type, got {dtype}")
    return np.asarray(np.clip(values, *dtypes.integer_range(dtype))).astype(dtype)
