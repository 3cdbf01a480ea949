"""What the activations and normalizations share."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import (
    ACTIVATIONS,
    DOUBLE_ROUNDING_AWAY,
    REQUANTIZATIONS,
    Quantization,
    Rule,
)
from refutil.quant.activation import stored_range
from refutil.quant.tables import Function
from refutil.tflite.kernel import Context, Plan, Rules, Tensor
from refutil.tflite.profiles import Choice

Derived: TypeAlias = tuple[Function, dict[str, Any]]
"""A function of the input, and the parameters that a kernel in C would take."""

RESCALING = Rules(
    DOUBLE_ROUNDING_AWAY,
    # Earlier releases worked out the scale in float32.
    others=[*REQUANTIZATIONS, DOUBLE_ROUNDING_AWAY.with_precision("float32")],
)
FIXED_POINT = Rule("fixed-point", "gemmlowp's series and Newton steps, in fixed point")


def quantized_plan(
    context: Context,
    input: Tensor,
    output: Quantization,
    steps: Function,
    parameters: Mapping[str, Any] | None = None,
    choice: Choice | None = None,
) -> Plan:
    """A quantized op that keeps its operand's shape. `steps` leaves out the zero point."""
    return Plan(
        input.shape,
        context.dtype,
        lambda values: steps(values) + output.zero_point,
        limits=dtypes.integer_range(context.dtype),
        parameters={"output_offset": output.zero_point, **(parameters or {})},
        quantization=output,
        choice=choice,
    )


def rescaling_plan(
    context: Context,
    input: Tensor,
    rescale: Function,
    parameters: Mapping[str, Any],
    choice: Choice,
    limits: tuple[float, float] = ACTIVATIONS["NONE"],
) -> Plan:
    """An op that takes away the input's zero point, rescales, and adds the output's.

    `limits` are real values.
    """
    source, output = input.quantization, context.quantization
    assert source and output
    return Plan(
        input.shape,
        context.dtype,
        lambda values: dtypes.widen(values) - source.zero_point,
        lambda centred: rescale(centred) + output.zero_point,
        stored_range(*limits, context.dtype, output),
        parameters,
        choice=choice,
    )


def leaky(x: Traced, alpha: Traced | float) -> Traced:
    return maths.exactly(
        lambda x, leak: np.asarray(np.where(x >= 0, x, leak)), x.shape, x, x * alpha
    )


def like_libm(function: Function, values: NDArray[Any]) -> NDArray[Any]:
    """`function`, rounded once to the type of `values`. NumPy's float32 results vary by CPU."""
    return dtypes.round_to(function(dtypes.widen(values)), values.dtype)
