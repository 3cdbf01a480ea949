"""The output's quantization, for ops that imply it. A caller may then omit it."""

import math
from typing import Any

import numpy as np

from literal import dtypes
from refutil.quant import Quantization
from refutil.tflite.kernel import Context, Tensor
from refutil.tflite.kernels._checks import per_tensor, require


def inherited(context: Context, **operands: Tensor) -> Quantization | None:
    """For an op that never rescales: runtimes copy the integers, whatever the output's scale."""
    if dtypes.is_float(context.dtype):
        return None
    quantized = {name: each.quantization for name, each in operands.items() if each.quantization}
    if context.quantization or not quantized:
        return context.quantization
    (first_name, first), *rest = quantized.items()
    for name, other in rest:
        require(
            other == first or context.outputs,
            f"this op does not rescale, so unless `output` is given, {name} must have the "
            f"quantization of {first_name}, {_describe(first)}; got {_describe(other)}",
        )
    # Channels may move to another axis, which only the caller can state.
    return None if first.per_channel else first


def fixed(context: Context, scale: float, zero_point: int) -> Quantization:
    """For an op whose arithmetic assumes this scale, to within 0.1%, and this zero point."""
    expected = Quantization(scale, zero_point)
    if context.quantization is None:
        return expected
    output = per_tensor("output", context, symmetric=False)
    require(
        output.zero_point == zero_point and math.isclose(output.scale, scale, rel_tol=1e-3),
        f"output must have scale 1/{1 / scale:g} and zero point {zero_point}, "
        f"got {_describe(output)}",
    )
    return output


def _describe(quantization: Quantization) -> str:
    if quantization.per_channel:
        return f"{len(quantization.scales)} scales"
    return f"scale {np.float32(quantization.scale)!s} and zero point {quantization.zero_point}"


def described(name: str, quantization: Quantization) -> dict[str, Any]:
    """As a kernel in C takes it."""
    scales = np.array(quantization.scales, np.float32)
    zero_points = np.array(quantization.zero_points, np.int32)
    return {f"{name}_scale": scales.squeeze(), f"{name}_zero_point": zero_points.squeeze()}
