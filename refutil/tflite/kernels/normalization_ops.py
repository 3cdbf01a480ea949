"""L2_NORMALIZATION and batch normalization, along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import DOUBLE_ROUNDING_AWAY, transcendental
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import per_tensor, require, require_rows, require_type
from refutil.tflite.kernels._output import fixed
from refutil.tflite.kernels._unary import in_float64, quantized_plan
from refutil.tflite.plan import Context, Plan
from refutil.tflite.profiles import Rules

_LEAST_NORM = np.float32(1e-6)


@kernel(
    "L2_NORMALIZATION",
    types=["float32", "uint8", "int8"],
    options_table="L2NormOptions",
    rules={"8-bit": Rules(DOUBLE_ROUNDING_AWAY)},
)
def l2_normalization(context: Context, input: Tensor) -> Plan:
    """x / sqrt(sum(x * x)). A float norm counts as at least 1e-6."""
    require_rows("input", input)
    if input.dtype == np.float32:
        return in_float64(lambda x: x / np.maximum(np.sqrt(_sum_of_squares(x)), _LEAST_NORM), input)
    zero_point = per_tensor("input", input).zero_point
    output = fixed(context, 1 / 128, 128 if input.dtype == np.uint8 else 0)
    rule = context.requantization("8-bit")

    def steps(values: NDArray[Any]) -> NDArray[Any]:
        x = values.astype(np.int64) - zero_point
        multiplier, shift = transcendental.inverse_square_root(_sum_of_squares(x))
        # The two types bring in the output's scale at different points, and so round differently.
        x, shift = (x * 128, shift) if input.dtype == np.uint8 else (x, shift + 7)
        if rule == DOUBLE_ROUNDING_AWAY:  # which depends on how the scale is split
            return quant.multiply_by_quantized_multiplier(x, multiplier, shift)
        return rule(x, np.ldexp(multiplier, shift - 31))

    return quantized_plan(context, input, output, steps, {"input_zero_point": zero_point})


@kernel(None, types=["float32"])
def global_batch_normalization(
    context: Context,
    input: Tensor,
    mean: Tensor,
    multiplier: Tensor,
    offset: Tensor,
    *,
    activation: str = "NONE",
) -> Plan:
    """(x - mean) * multiplier + offset, with one of each for a channel.

    For a trained layer, the multiplier is gamma / sqrt(variance + epsilon) and the offset is beta.
    """
    require_rows("input", input)
    channels = input.shape[-1]
    for name, statistic in {"mean": mean, "multiplier": multiplier, "offset": offset}.items():
        require_type(name, statistic, "float32")
        require(
            statistic.shape[-1:] == (channels,) and statistic.size == channels,
            f"{name} must have a value for each of {channels} channels, got {statistic}",
        )

    def compute(x: NDArray[Any], *statistics: NDArray[Any]) -> Any:
        mean, multiplier, offset = (each.ravel() for each in statistics)
        return (dtypes.widen(x) - mean) * multiplier + offset

    limits = quant.activation_range(activation, input.dtype)
    return Plan(input.shape, input.dtype, compute, limits=limits)


def _sum_of_squares(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((x * x).sum(-1, keepdims=True))
