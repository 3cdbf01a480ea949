"""RELU, RELU_0_TO_1, RELU_N1_TO_1, RELU6 and LEAKY_RELU."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    FLOAT64_AWAY,
    Quantization,
)
from refutil.quant.fixed_point import Integers
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._checks import float32_option, per_tensor
from refutil.tflite.kernels._unary import RESCALING, leaky, rescaling_plan
from refutil.tflite.kernels._unary_samples import unary_cases
from refutil.tflite.kernels.quantize_op import MULTIPLIER_8

_AWAY = DOUBLE_ROUNDING_AWAY
_OTHERS = RESCALING.known
_SIGNED = replace(
    _AWAY,
    name=f"{_AWAY}/signed",
    description=f"{_AWAY.description}; the multiplier has the sign of alpha",
)
_RULES = {"quantized": RESCALING}
_MODERATE = "8-bit, both slopes from 2**-8 to 2**7"
_TYPES = ["float32", "uint8", "int8", "int16"]


# These two rules part from their neighbours only on negative values, which are clamped.
_positive_cases = partial(unary_cases, without=[DOUBLE_ROUNDING_UP, FLOAT64_AWAY])


@kernel("RELU", types=_TYPES, rules=_RULES, floats="exact", samples=_positive_cases)
def relu(context: Context, input: Tensor) -> Plan:
    """max(x, 0)."""
    return _clamp(context, input, 0, np.inf)


@kernel(
    "RELU_N1_TO_1",
    types=["float32", "uint8", "int8"],
    rules=_RULES,
    floats="exact",
    samples=unary_cases,
)
def relu_n1_to_1(context: Context, input: Tensor) -> Plan:
    """x, clamped to [-1, 1]."""
    return _clamp(context, input, -1, 1)


@kernel(
    "RELU_0_TO_1",
    types=["float32", "uint8", "int8"],
    rules=_RULES,
    floats="exact",
    samples=_positive_cases,
)
def relu_0_to_1(context: Context, input: Tensor) -> Plan:
    """x, clamped to [0, 1]."""
    return _clamp(context, input, 0, 1)


@kernel("RELU6", types=_TYPES, rules=_RULES, floats="exact", samples=_positive_cases)
def relu6(context: Context, input: Tensor) -> Plan:
    """x, clamped to [0, 6]."""
    return _clamp(context, input, 0, 6)


@kernel(
    "LEAKY_RELU",
    types=_TYPES,
    options_table="LeakyReluOptions",
    rules={
        _MODERATE: Rules(_AWAY, xnnpack=MULTIPLIER_8, others=_OTHERS),
        "other 8-bit": RESCALING,
        "int16": RESCALING,
        "int16, negative alpha": Rules(_AWAY, litert=_SIGNED, others=_OTHERS),
    },
    floats=leaky,
    samples=unary_cases,
)
def leaky_relu(context: Context, input: Tensor, *, alpha: float = 0.2) -> Plan:
    """x if x >= 0, otherwise alpha * x."""
    alpha = float32_option("alpha", alpha)
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype, settings={"alpha": alpha})
    source, output = per_tensor("input", input), per_tensor("output", context)
    ratio = float(FLOAT32_EVEN.scale(source.scale, 1.0, output.scale))
    choice = context.choose(_leaky_variant(input, ratio, alpha))
    rule = choice.requantization
    identity, leak = (source.scale, 1.0, output.scale), (source.scale, abs(alpha), output.scale)
    if rule == MULTIPLIER_8:  # XNNPACK rounds the ratio of the scales first
        leak = ratio, abs(alpha), 1.0
    by_identity, by_leak = rule.prepare(*identity), rule.prepare(*leak)
    sign = -1 if alpha < 0 else 1

    def rescale(x: NDArray[Any]) -> Integers:
        # Ties go up, so it matters whether the sign of alpha enters before the rounding.
        leaked = by_leak(sign * x) if rule in (MULTIPLIER_8, _SIGNED) else sign * by_leak(x)
        return np.where(x >= 0, by_identity(x), leaked)

    parameters = {
        f"{name}_{slope}": value
        for slope, factors in {"identity": identity, "alpha": leak}.items()
        for name, value in rule.parameters(*factors).items()
    }
    parameters["output_multiplier_alpha"] *= sign
    return rescaling_plan(context, input, rescale, _offsets(source, output) | parameters, choice)


def _clamp(context: Context, input: Tensor, low: float, high: float) -> Plan:
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype, np.asarray, limits=(low, high))
    source, output = per_tensor("input", input), per_tensor("output", context)
    choice = context.choose("quantized")
    rule, factors = choice.requantization, (source.scale, 1.0, output.scale)
    parameters = _offsets(source, output) | rule.parameters(*factors)
    return rescaling_plan(context, input, rule.prepare(*factors), parameters, choice, (low, high))


def _offsets(source: Quantization, output: Quantization) -> dict[str, Any]:
    """Unlike most, TFLite's kernels for these ops subtract their input_offset."""
    return {"input_offset": source.zero_point, "output_offset": output.zero_point}


def _leaky_variant(input: Tensor, ratio: float, alpha: float) -> str:
    if input.dtype == np.int16:
        return "int16, negative alpha" if alpha < 0 else "int16"
    leak = float(dtypes.round_to(ratio * alpha, np.float32))
    fits = all(2**-8 <= abs(slope) <= 2**7 for slope in (ratio, leak)) and leak >= 2**-8 - 2**7
    return _MODERATE if fits else "other 8-bit"
