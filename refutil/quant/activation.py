"""The limits to which a fused activation clamps."""

import math

from numpy.typing import DTypeLike

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.quant.parameters import Quantization, quantize

ACTIVATIONS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU6": (0.0, 6.0),
}


def activation_range(
    activation: str, dtype: DTypeLike, quantization: Quantization | None = None
) -> tuple[float, float]:
    """The least and greatest output, as floats for a float type and as ints otherwise."""
    if activation not in ACTIVATIONS:
        raise NotApplicableError(
            f"activation must be one of {', '.join(ACTIVATIONS)}, got {activation!r}"
        )
    return stored_range(*ACTIVATIONS[activation], dtype, quantization)


def stored_range(
    low: float, high: float, dtype: DTypeLike, quantization: Quantization | None = None
) -> tuple[float, float]:
    """The same, for a clamp to any real limits."""
    dtype = dtypes.element_type(dtype)
    if dtypes.is_float(dtype):
        return low, high
    if quantization is not None:
        low, high = quantize([low, high], quantization, dtype).tolist()
    least, greatest = dtypes.integer_range(dtype)
    return int(max(low, least)), int(min(high, greatest))
