"""Quantization parameters, fixed-point arithmetic and the requantization rules."""

from refutil.quant.activation import ACTIVATIONS, activation_range
from refutil.quant.fixed_point import (
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    round_half_away,
    rounding_divide_by_pot,
    rounding_shift_right,
    saturating_rounding_doubling_high_mul,
)
from refutil.quant.parameters import Quantization, Quantized, dequantize, quantize, saturate
from refutil.quant.rules import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    FLOAT32_EVEN,
    FLOAT64_AWAY,
    REQUANTIZATIONS,
    SINGLE_ROUNDING,
    SINGLE_ROUNDING_16,
    Requantization,
    Rule,
)

__all__ = [
    "ACTIVATIONS",
    "DOUBLE_ROUNDING_AWAY",
    "DOUBLE_ROUNDING_UP",
    "FLOAT32_EVEN",
    "FLOAT64_AWAY",
    "REQUANTIZATIONS",
    "SINGLE_ROUNDING",
    "SINGLE_ROUNDING_16",
    "Quantization",
    "Quantized",
    "Requantization",
    "Rule",
    "activation_range",
    "dequantize",
    "multiply_by_quantized_multiplier",
    "quantize",
    "quantize_multiplier",
    "round_half_away",
    "rounding_divide_by_pot",
    "rounding_shift_right",
    "saturate",
    "saturating_rounding_doubling_high_mul",
]
