"""What the ops that reduce over a list of axes share: the axes, sample cases and quantized sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantization, Rule
from refutil.tflite.kernel import Constant, Context, Shape, Tensor
from refutil.tflite.kernels._checks import per_tensor, require, require_type
from refutil.tflite.kernels._multiply_add import fused, unfused
from refutil.tflite.samples import Draw, Sample, Samples, int32s

Derived: TypeAlias = tuple[Callable[[NDArray[Any]], NDArray[Any]], dict[str, Any]]
"""A function from raw sums to unsaturated outputs, and its parameters."""

FLOAT32_BIAS = Rule(
    "float32-bias",
    "the raw sum times a float32 scale, plus the zero points as one float32 bias, ties to even",
)
FUSED_BIAS = Rule("float32-bias-fused", "float32-bias, with fused multiply-adds")

FORMS: dict[str, tuple[Shape, list[int], bool]] = {
    "image": ((1, 3, 5, 19), [1, 2], True),
    "image_flattened": ((2, 3, 3, 5), [1, 2], False),
    "last_axis": ((7, 19), [-1], False),
    "first_axis": ((3, 2, 7), [0], True),
    "axes_apart": ((3, 7, 2), [2, 0], False),
    "repeated_axes": ((3, 5, 7), [1, -2, 1], False),
}
"""Sample cases: the input's shape, the axes and keep_dims."""


@dataclass(frozen=True)
class Reduction:
    """`count` values, which lie along `axes`, go into each element of a result of `shape`."""

    axes: Shape
    shape: Shape
    count: int

    @classmethod
    def of(cls, input: Tensor, axis: Constant, keep_dims: bool) -> "Reduction":
        require_type("axis", axis, "int32")
        rank = input.ndim
        listed = axis.data.ravel().tolist() if rank else []
        for each in listed:
            require(-rank <= each < rank, f"axis {each} is out of range for {rank} dimensions")
        axes = tuple(sorted({each % rank for each in listed}))
        sizes = [(1 if each in axes else size) for each, size in enumerate(input.shape)]
        shape = tuple(size for each, size in enumerate(sizes) if keep_dims or each not in axes)
        return cls(axes, shape, math.prod(input.shape[each] for each in axes))

    def by(self, function: np.ufunc, **options: Any) -> Callable[[NDArray[Any]], NDArray[Any]]:
        return lambda values: np.reshape(function.reduce(values, self.axes, **options), self.shape)

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        return self.by(np.add, dtype=dtypes.wide_type(values.dtype))(values)


def finite_range(dtype: dtypes.DType) -> tuple[float, float]:
    """Where the runtimes start their search for a maximum, and for a minimum."""
    if dtypes.is_integer(dtype):
        return dtypes.integer_range(dtype)
    return float(np.finfo(dtype).min), float(np.finfo(dtype).max)


def form_case(
    draw: Draw, name: str, form: str, source: Quantization | None = None, **more: Any
) -> Sample:
    # Sums of plain integers must not overflow, and are negative half the time.
    is_plain = dtypes.is_integer(draw.dtype) and not draw.quantized
    shape, axes, keep_dims = FORMS[form]
    input = draw.operand(shape, source, draw.steps // 2**7 if is_plain else None)
    return draw.case(name, input, int32s(axes), keep_dims=keep_dims, **more)


def large_window_cases(draw: Draw) -> Samples:
    """289 values are too many for a byte to count, and their sum is 9 bits wider than each."""
    for name, keep_dims in {"large_window": True, "large_window_flattened": False}.items():
        yield draw.case(name, draw.saturated((1, 17, 17, 7)), int32s([1, 2]), keep_dims=keep_dims)


def scales_of_sum(context: Context, input: Tensor) -> tuple[Quantization, Quantization]:
    """The quantization of the input and of the output."""
    source, output = per_tensor("input", input), per_tensor("output", context)
    require(source.scale / output.scale < 2**29, "the scale of input is too far above the output's")
    return source, output


def float32_bias(
    rule: Rule, source: Quantization, output: Quantization, count: int, divisor: int = 1
) -> Derived:
    multiply_add = fused if rule == FUSED_BIAS else unfused
    scale = np.float32(source.scale) / np.float32(output.scale) * (1 / np.float32(divisor))
    bias = multiply_add(-count * source.zero_point, scale, output.zero_point)
    return lambda total: np.rint(multiply_add(total, scale, bias)), {}
