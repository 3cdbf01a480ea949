"""What a case asks of a kernel, out of the features that libraries commonly lack."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from literal import dtypes
from refutil.tflite.graph import Tensor
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernels._arithmetic import POWER_OF_TWO


def features_of(call: Invocation) -> tuple[str, ...]:
    return tuple(name for name, applies in FEATURES.items() if applies(call))


def _operands(call: Invocation) -> list[Tensor]:
    return [each for each in call.operands if each is not None]


def _parameter(call: Invocation, name: str) -> Any:
    return call.plan.parameters.get(name, 0)


def _per_channel(call: Invocation) -> bool:
    tensors = (*_operands(call), *call.outputs)
    return any(each.quantization.per_channel for each in tensors if each.quantization)


def _groups(call: Invocation) -> bool:
    filter = call.named.get("filter")
    if filter is None or filter.ndim != 4 or _parameter(call, "depth_multiplier"):
        return False
    return filter.shape[3] != call.named["input"].shape[3]


def _dilation(call: Invocation) -> bool:
    return any(value > 1 for name, value in call.op.options.items() if name.startswith("dilation"))


def _uneven_padding(call: Invocation) -> bool:
    sides = ("padding_top", "padding_bottom"), ("padding_left", "padding_right")
    return any(_parameter(call, before) != _parameter(call, after) for before, after in sides)


def _batches(call: Invocation) -> bool:
    """Of an op with a window, a matrix of weights or a state."""
    if "stride_h" in call.op.options:
        return call.output.shape[0] > 1
    if "filter" in call.named:
        return math.prod(call.output.shape[:-1]) > 1
    operands = enumerate(call.operands)
    return any(x.shape[0] > 1 for slot, x in operands if x and call.kernel.is_variable(slot))


def _broadcast(call: Invocation) -> bool:
    names, operands = call.kernel.operands, _operands(call)
    if names == ("x", "y"):  # matrices, which are stacked along the other axes
        return any(math.prod(x.shape[:-2]) < math.prod(call.output.shape[:-2]) for x in operands)
    is_elementwise = names in (("input1", "input2"), ("input", "alpha"), ("condition", "x", "y"))
    return is_elementwise and any(each.size < call.output.size for each in operands)


def _activation(call: Invocation) -> bool:
    """One that makes a difference to the kernel. Every LSTM has TANH, unless it says otherwise."""
    activation = call.op.options.get("activation", "NONE")
    if "cell_clip" in call.kernel.options:
        return bool(call.op.options.get("activation", "TANH") != "TANH")
    if activation != "NONE" and dtypes.is_integer(call.output.dtype):
        return call.plan.limits != dtypes.integer_range(call.output.dtype)
    return bool(activation != "NONE")


def _has_int16_with(bias_type: type) -> Callable[[Invocation], bool]:
    def applies(call: Invocation) -> bool:
        bias = call.named.get("bias")
        return bool(bias and bias.dtype == bias_type and call.named["input"].dtype == np.int16)

    return applies


def _int64_sums(call: Invocation) -> bool:
    """An int64 bias does not count: a kernel that takes one may add it to a 32-bit sum."""
    if call.plan.rescale is None or call.plan.part is not None:
        return False
    sums = np.asarray(call.computed)
    if sums.dtype != np.int64:
        return False
    if "bias" in call.named and call.named["bias"].dtype == np.int64:
        sums = sums - call.values("bias").ravel()
    return bool(np.any(sums != sums.astype(np.int32)))


def _filter_offset(call: Invocation) -> bool:
    quantization = call.named["filter"].quantization if "filter" in call.named else None
    return bool(quantization and any(quantization.zero_points))


def _mixed_scales(call: Invocation) -> bool:
    """Of an op that takes any number of inputs."""
    tensors = (*_operands(call), call.output)
    return call.kernel.operands == ("inputs",) and len({x.quantization for x in tensors}) > 1


def _int64_indices(call: Invocation) -> bool:
    data = call.kernel.operands[call.kernel.typed_by]
    others = [x for name, x in call.named.items() if name != data and not name.endswith("bias")]
    return call.named[data].dtype != np.int64 and any(each.dtype == np.int64 for each in others)


def _not_finite(call: Invocation) -> bool:
    floats = (each for each in call.arrays.values() if dtypes.is_inexact(each.dtype))
    return not all(np.isfinite(dtypes.widen(each)).all() for each in floats)


def _has_operand(ending: str) -> Callable[[Invocation], bool]:
    return lambda call: any(name.endswith(ending) for name in call.named)


def _coupled_gates(call: Invocation) -> bool:
    has = _has_operand
    return has("input_to_forget_weights")(call) and not has("input_to_input_weights")(call)


FEATURES: dict[str, Callable[[Invocation], bool]] = {
    "per_channel": _per_channel,
    "groups": _groups,
    "depth_multiplier": lambda call: _parameter(call, "depth_multiplier") > 1,
    "dilation": _dilation,
    "uneven_padding": _uneven_padding,
    "batches": _batches,
    "broadcast": _broadcast,
    "high_rank": lambda call: any(each.ndim > 4 for each in (*_operands(call), call.output)),
    "activation": _activation,
    "no_bias": lambda call: "bias" in call.kernel.operands and "bias" not in call.named,
    "int32_bias": _has_int16_with(np.int32),
    "int64_bias": _has_int16_with(np.int64),
    "int64_sums": _int64_sums,
    "filter_offset": _filter_offset,
    "left_shift": lambda call: bool(np.any(_parameter(call, "output_shift") > 0)),
    "power_of_two": lambda call: call.plan.rule == POWER_OF_TWO,
    "mixed_scales": _mixed_scales,
    "int64_indices": _int64_indices,
    "not_finite": _not_finite,
    "coupled_gates": _coupled_gates,
    "peepholes": _has_operand("cell_to_forget_weights"),
    "projection": _has_operand("projection_weights"),
    "layer_norm": _has_operand("layer_norm_coefficients"),
}
"""Whether an op needs each feature. In C, a feature's bit is its place here."""
