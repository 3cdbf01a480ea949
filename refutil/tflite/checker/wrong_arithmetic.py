"""Ops computed with a wrong offset, scale, rounding or limit. `mistakes` names each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import Quantization, Requantization
from refutil.quant.parameters import AnyZeroPoint
from refutil.quant.rules import Rescale
from refutil.tflite.checker.distortions import OFF_BY_128
from refutil.tflite.checker.wrong_addresses import INPUTS, Wrong, is_depthwise
from refutil.tflite.graph import EIGHT_BIT
from refutil.tflite.invocation import Invocation


def no_activation(call: Invocation) -> Wrong:
    return call.with_options(activation="NONE").result if _is_activated(call) else None


def no_bias(call: Invocation) -> Wrong:
    if "bias" not in call.named:
        return None
    return call.with_values("bias", np.zeros_like(call.values("bias"))).result


def zero_points_ignored(names: Sequence[str], call: Invocation) -> Wrong:
    wrong, count = _requantized(names, _without_zero_point, call)
    return wrong.result if _is_distinct(count, names, call) else None


def zero_point_not_added(call: Invocation) -> Wrong:
    return _with_output_offset(0, call) if _is_activated(call) else None


def offsets_flipped(names: Sequence[str], call: Invocation) -> Wrong:
    """The activation's limits are worked out beforehand, and so stay right."""
    flipped = [name for name in names if call.plan.parameters.get(f"{name}_offset")]
    if not _is_distinct(len(flipped), names, call):
        return None
    wrong, _ = _requantized([name for name in flipped if name != "output"], _negated, call)
    if "output" in flipped:
        return _with_output_offset(-call.plan.parameters["output_offset"], wrong)
    return wrong.result


def offset_in_int8(call: Invocation) -> Wrong:
    names = [name for name in INPUTS if call.plan.parameters.get(f"{name}_offset") == 128]
    return _requantized(names, _negated, call)[0].result if names else None


def output_zero_point_flipped(call: Invocation) -> Wrong:
    """The activation's limits follow it."""
    old = call.output.quantization
    if not (old and call.plan.parameters.get("output_offset") and _is_activated(call)):
        return None
    return call.changed("output", quantization=Quantization(old.scale, -old.zero_point)).result


def folded_offset_flipped(call: Invocation) -> Wrong:
    """The offset times the sum of the weights is added to the bias, and the padding is right."""
    parameters = call.plan.parameters
    is_padded = parameters.get("padding_bottom") or parameters.get("padding_right")
    if not (is_padded and parameters.get("input_offset") and "bias" in call.named):
        return None
    weights = call.values("filter").astype(np.int64) + parameters["filter_offset"]
    sums = weights.sum((0, 1, 2) if is_depthwise(call) else (1, 2, 3))
    return _from_sums(_sums(call) - 2 * parameters["input_offset"] * sums, call)


def input_zero_point_of_other_type(call: Invocation) -> Wrong:
    """A zero point that becomes 0 is the same mistake as one that is ignored."""
    wrong = call
    for name, old, gap in _eight_bit_inputs(call):
        if old.zero_point + gap:
            wrong = wrong.changed(name, quantization=AnyZeroPoint(old.scale, old.zero_point + gap))
    return None if wrong is call else wrong.result


def input_of_other_type(call: Invocation) -> Wrong:
    """A byte read as the other type is the byte with its top bit flipped, plus or minus 128."""
    wrong = call
    for name, old, gap in _eight_bit_inputs(call):
        moved = AnyZeroPoint(old.scale, old.zero_point - gap)
        wrong = wrong.changed(name, data=OFF_BY_128.apply(call.values(name)), quantization=moved)
    return None if wrong is call else wrong.result


def filter_of_other_type(call: Invocation) -> Wrong:
    """Each weight whose top bit is set is off by 256."""
    if "filter_offset" not in call.plan.parameters or call.named["filter"].dtype not in EIGHT_BIT:
        return None
    weights = call.values("filter")
    top_bits = call.with_values("filter", (weights.view(np.uint8) >> 7).astype(weights.dtype))
    top_bits, _ = _requantized(["filter"], _without_zero_point, top_bits)
    excess = _sums(top_bits) - (call.values("bias").ravel() if "bias" in call.named else 0)
    return _from_sums(_sums(call) + (256 if weights.dtype == np.int8 else -256) * excess, call)


def one_scale(choose: Callable[[tuple[float, ...]], float], call: Invocation) -> Wrong:
    def change(old: Quantization) -> Quantization:
        return Quantization(choose(old.scales), old.zero_points[0])

    wrong, count = _requantized(("input", "filter", "output"), change, call)
    return wrong.result if count else None


def output_shifted(bits: int, call: Invocation) -> Wrong:
    if "output_shift" not in call.plan.parameters or not (old := call.output.quantization):
        return None
    scaled = Quantization(np.ldexp(old.scales, -bits), old.zero_points, old.axis)
    return call.plan.saturate(call.changed("output", quantization=scaled).unsaturated)


def every_shift(bits: int, call: Invocation) -> Wrong:
    """For an op that rescales its inputs too."""
    rule = call.plan.rule
    if "input1_shift" not in call.plan.parameters or not isinstance(rule, Requantization):
        return None
    shifted = replace(rule, for_scale=lambda scale: rule.for_scale(np.ldexp(scale, bits)))
    return call.with_rule(shifted).result


def padded_with_zero(call: Invocation, *, pooled: bool) -> Wrong:
    if "pad_value" in call.plan.parameters and not pooled:
        return zero_points_ignored(("input", "output"), call)
    if "padding_top" not in call.plan.parameters or pooled == ("filter" in call.named):
        return None
    # In floats a convolution pads with 0 anyway, and only the order of its sum could change.
    if not (pooled or call.output.quantization):
        return None
    top, bottom, left, right = (
        call.plan.parameters[f"padding_{side}"] for side in ("top", "bottom", "left", "right")
    )
    if max(bottom, right) > max(call.named["input"].shape[1:3]) + 8:
        return None  # a filter far larger than its input would take memory without end
    padded = np.pad(call.values("input"), [(0, 0), (top, bottom), (left, right), (0, 0)])
    return call.with_values("input", padded).with_options(padding="VALID").result


def truncated(
    for_scale: Callable[[NDArray[np.float64]], Rescale], whole: np.ufunc | None, call: Invocation
) -> Wrong:
    """`whole` serves the ops that divide, where the others multiply by a scale."""
    if call.plan.with_rounding is not None:
        with np.errstate(over="ignore"):
            return whole and call.plan.saturate(
                call.plan.with_rounding(whole, *call.arrays.values())
            )
    precision = call.plan.rule.precision if isinstance(call.plan.rule, Requantization) else None
    rule = Requantization("truncation", "no rounding", for_scale, precision or "float64")
    return call.with_rule(rule).result


def toward_zero(scale: NDArray[np.float64]) -> Rescale:
    return lambda values: np.clip(values * scale, -(2**62), 2**62).astype(np.int64)


def downward(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)
    held = np.ldexp(multiplier, shift - 31)
    return lambda values: np.floor(np.clip(values * held, -(2**62), 2**62)).astype(np.int64)


def plain_shift(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    return lambda values: quant.multiply_by_quantized_multiplier(values, multiplier, left) >> right


def wrapped(call: Invocation, *, activated: bool) -> Wrong:
    if call.plan.limits is None or not dtypes.is_integer(call.output.dtype):
        return None
    values = call.unsaturated.astype(np.int64)
    if activated:
        low, high = quant.ACTIVATIONS[call.op.options.get("activation", "NONE")]
        if low == -np.inf:
            return None
        values = np.clip(
            values, call.plan.limits[0], call.plan.limits[1] if high < np.inf else None
        )
    wrapped = dtypes.round_to(values, call.output.dtype)
    return wrapped if (wrapped != values).any() else None


def _is_activated(call: Invocation) -> bool:
    return bool(call.op.options.get("activation", "NONE") != "NONE")


def _is_distinct(count: int, names: Sequence[str], call: Invocation) -> bool:
    """A mistake in several tensors that changes only one of them is listed for that one."""
    return count >= min(len({*call.named, "output"}.intersection(names)), 2) > 0


def _requantized(
    names: Sequence[str], change: Callable[[Quantization], Quantization], call: Invocation
) -> tuple[Invocation, int]:
    """The call, and how many of its tensors changed."""
    wrong, count = call, 0
    for name, tensor in (call.named | {"output": call.output}).items():
        if name in names and (old := tensor.quantization) and change(old) != old:
            wrong, count = wrong.changed(name, quantization=change(old)), count + 1
    return wrong, count


def _without_zero_point(old: Quantization) -> Quantization:
    return Quantization(old.scales, 0, old.axis)


def _negated(old: Quantization) -> Quantization:
    return AnyZeroPoint(old.scales, np.negative(old.zero_points), old.axis)


def _with_output_offset(offset: int, call: Invocation) -> Wrong:
    right = call.plan.parameters.get("output_offset")
    return call.plan.saturate(dtypes.widen(call.unsaturated) + (offset - right)) if right else None


def _eight_bit_inputs(call: Invocation) -> Iterator[tuple[str, Quantization, int]]:
    """Those that have an offset, each with how much higher its values are in the other type."""
    for name in INPUTS:
        if f"{name}_offset" in call.plan.parameters and name in call.named:
            tensor = call.named[name]
            if tensor.dtype in EIGHT_BIT and tensor.quantization:
                yield name, tensor.quantization, 128 if tensor.dtype == np.int8 else -128


def _sums(call: Invocation) -> NDArray[np.int64]:
    return np.asarray(call.computed, np.int64)


def _from_sums(sums: NDArray[np.int64], call: Invocation) -> NDArray[Any]:
    return call.plan.saturate(call.plan.rescaled(sums))
