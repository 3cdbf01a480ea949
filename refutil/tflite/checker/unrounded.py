"""A run of quantized ops as a fused kernel may compute it: in real numbers, rounding only once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Trait

_ONE_RESCALE = 0.75  # steps: the worst of the known rules, which rounds twice in one rescale


def fits_rounding_once(calls: Sequence[Invocation], actual: NDArray[Any]) -> bool:
    """Whether `actual` is the last call's result when no tensor on the way is rounded to a step."""
    output = calls[-1].output.quantization
    if output is None or not dtypes.is_integer(actual.dtype):
        return False
    reals: dict[int | None, NDArray[Any]] = {}
    try:
        for call in calls:
            reals[call.tensor] = _real_result(call, reals)
    except NotApplicableError:  # the op has no float form
        return False
    scale, zero_point = output.along(actual.shape)
    steps = dtypes.widen(reals[calls[-1].tensor]) / scale + zero_point
    return bool((np.abs(actual - steps) <= _ONE_RESCALE).all())


def _real_result(call: Invocation, reals: dict[int | None, NDArray[Any]]) -> NDArray[Any]:
    real = call.in_floats(reals)
    result = real.values("input") if Trait.CONVERTS in call.kernel.traits else real.result
    if call.output.quantization is None or not dtypes.is_integer(call.output.dtype):
        return result
    scale, zero_point = call.output.quantization.along(result.shape)
    low, high = ((end - zero_point) * scale for end in dtypes.integer_range(call.output.dtype))
    return np.asarray(np.clip(result, low, high), np.float32)  # it still saturates
