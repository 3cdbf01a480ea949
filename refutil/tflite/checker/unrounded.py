"""A run of quantized ops as a fused kernel may compute it: in real numbers, rounding only once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.errors import NotApplicableError
from refutil.tflite.graph import Tensor
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Trait

_ONE_RESCALE = 0.75  # steps: the worst of the known rules, which rounds twice in one rescale
_FLOAT32 = np.dtype(np.float32)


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
    pairs = zip(call.op.inputs, call.operands, strict=True)
    operands = tuple(each and _in_floats(each, reals.get(index)) for index, each in pairs)
    if Trait.CONVERTS in call.kernel.traits:
        assert operands[0] and operands[0].data is not None
        result = operands[0].data
    else:
        outputs = tuple(map(_in_floats, call.outputs))
        result = replace(call, operands=operands, outputs=outputs, rule=None).result
    if call.output.quantization is None or not dtypes.is_integer(call.output.dtype):
        return result
    scale, zero_point = call.output.quantization.along(result.shape)
    low, high = ((end - zero_point) * scale for end in dtypes.integer_range(call.output.dtype))
    return np.asarray(np.clip(result, low, high), _FLOAT32)  # it still saturates


def _in_floats(tensor: Tensor, values: NDArray[Any] | None = None) -> Tensor:
    if tensor.quantization is None or not dtypes.is_integer(tensor.dtype):
        return tensor if values is None else replace(tensor, data=values.astype(tensor.dtype))
    if values is None and tensor.data is not None:
        values = quant.dequantize(tensor.data, tensor.quantization).astype(_FLOAT32)
    return replace(tensor, dtype=_FLOAT32, quantization=None, data=values)
