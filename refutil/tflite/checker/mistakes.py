"""The usual mistakes, each as a way to compute an op wrongly.

call = Invocation.at(graph, position, values, profile="tflm")
wrong = {mistake.name: mistake(call) for mistake in MISTAKES}
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import compare, dtypes
from refutil import quant
from refutil.errors import NotApplicableError
from refutil.quant import Quantization, Requantization
from refutil.quant.rules import Rescale
from refutil.tflite.invocation import Invocation

Wrong: TypeAlias = NDArray[Any] | None

_INPUTS = ("input", "input1", "input2")


@dataclass(frozen=True)
class Mistake:
    """`family` groups the variants of one mistake."""

    name: str
    family: str
    description: str
    compute: Callable[[Invocation], Wrong] = field(compare=False, repr=False)

    def __call__(self, call: Invocation) -> Wrong:
        """The wrong result, or None if this op cannot make the mistake or it changes nothing."""
        right = call.result
        try:
            wrong = self.compute(call)
        except NotApplicableError:  # the op, so changed, is not one that a kernel takes
            return None
        return None if wrong is None or compare(right, wrong) else wrong

    def __str__(self) -> str:
        return self.description


def _no_activation(call: Invocation) -> Wrong:
    if call.op.options.get("activation", "NONE") == "NONE":
        return None
    return call.with_options(activation="NONE").result


def _no_bias(call: Invocation) -> Wrong:
    if "bias" not in call.named:
        return None
    return call.with_values("bias", np.zeros_like(call.values("bias"))).result


def _requantized(
    names: tuple[str, ...], change: Callable[[Quantization], Quantization], call: Invocation
) -> Wrong:
    wrong = call
    for name, tensor in (call.named | {"output": call.output}).items():
        if name in names and (old := tensor.quantization) and change(old) != old:
            wrong = wrong.changed(name, quantization=change(old))
    return None if wrong is call else wrong.result


def _zero_points_ignored(*names: str) -> Callable[[Invocation], Wrong]:
    return partial(_requantized, names, lambda old: Quantization(old.scales, 0, old.axis))


def _one_scale(choose: Callable[[tuple[float, ...]], float]) -> Callable[[Invocation], Wrong]:
    def change(old: Quantization) -> Quantization:
        return Quantization(choose(old.scales), old.zero_points[0])

    return partial(_requantized, ("input", "filter", "output"), change)


def _zero_point_not_added(call: Invocation) -> Wrong:
    zero_point = call.plan.parameters.get("output_offset")
    return call.plan.saturate(dtypes.widen(call.unsaturated) - zero_point) if zero_point else None


def _padded_with_zero(call: Invocation, *, pooled: bool) -> Wrong:
    if "pad_value" in call.plan.parameters and not pooled:
        return _zero_points_ignored("input", "output")(call)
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


def _truncated(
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


def _toward_zero(scale: NDArray[np.float64]) -> Rescale:
    return lambda values: np.clip(values * scale, -(2**62), 2**62).astype(np.int64)


def _downward(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)
    held = np.ldexp(multiplier, shift - 31)
    return lambda values: np.floor(np.clip(values * held, -(2**62), 2**62)).astype(np.int64)


def _plain_shift(scale: NDArray[np.float64]) -> Rescale:
    multiplier, shift = quant.quantize_multiplier(scale)
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    return lambda values: quant.multiply_by_quantized_multiplier(values, multiplier, left) >> right


def _wrapped(call: Invocation, *, activated: bool) -> Wrong:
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


def _nchw(call: Invocation, *, reads: bool, writes: bool) -> Wrong:
    images = [name for name in _INPUTS if name in call.named and call.named[name].ndim == 4]
    if (reads and not images) or (writes and call.output.ndim != 4):
        return None
    for name in images if reads else ():
        batch, height, width, channels = call.named[name].shape
        planes = call.values(name).reshape(batch, channels, height, width)
        call = call.with_values(name, planes.transpose(0, 2, 3, 1))
    return call.result.transpose(0, 3, 1, 2).reshape(call.output.shape) if writes else call.result


_FAMILIES: dict[str, dict[str, tuple[str, Callable[[Invocation], Wrong]]]] = {
    "activation": {"no-activation": ("the fused activation is left out", _no_activation)},
    "bias": {"no-bias": ("the bias is missing", _no_bias)},
    "zero-point": {
        "input-zero-point": ("the input's zero point is ignored", _zero_points_ignored(*_INPUTS)),
        "input1-zero-point": (
            "the first input's zero point is ignored",
            _zero_points_ignored("input1"),
        ),
        "input2-zero-point": (
            "the second input's zero point is ignored",
            _zero_points_ignored("input2"),
        ),
        "filter-zero-point": ("the filter's zero point is ignored", _zero_points_ignored("filter")),
        "output-zero-point": ("the output's zero point is ignored", _zero_points_ignored("output")),
        "output-zero-point-not-added": (
            "the output's zero point is ignored, except in the activation's limits",
            _zero_point_not_added,
        ),
        "every-zero-point": (
            "every zero point is ignored",
            _zero_points_ignored(*_INPUTS, "filter", "output"),
        ),
    },
    "padding": {
        "padded-with-0": (
            "the input is padded with 0, not with its zero point",
            partial(_padded_with_zero, pooled=False),
        ),
        "padding-pooled": (
            "padding is pooled as values of 0, not left out",
            partial(_padded_with_zero, pooled=True),
        ),
    },
    "per-tensor": {
        "first-scale": (
            "per-tensor for per-channel scales: the first serves every channel",
            _one_scale(lambda scales: scales[0]),
        ),
        "largest-scale": (
            "per-tensor for per-channel scales: the largest serves every channel",
            _one_scale(max),
        ),
    },
    "truncation": {
        "truncation-toward-zero": (
            "truncation toward zero in place of rounding",
            partial(_truncated, _toward_zero, np.trunc),
        ),
        "truncation-downward": (
            "truncation downward in place of rounding",
            partial(_truncated, _downward, np.floor),
        ),
        "truncating-shift": (
            "truncation in the right shift that follows the rounding multiply",
            partial(_truncated, _plain_shift, None),
        ),
    },
    "wrap-around": {
        "wrap-around": ("wrap-around in place of saturation", partial(_wrapped, activated=False)),
        "wrap-around-after-activation": (
            "wrap-around in place of saturation, after the activation",
            partial(_wrapped, activated=True),
        ),
    },
    "layout": {
        "nchw-output": (
            "the output is written as NCHW, not NHWC",
            partial(_nchw, reads=False, writes=True),
        ),
        "nchw-input": (
            "the input is read as NCHW, not NHWC",
            partial(_nchw, reads=True, writes=False),
        ),
        "nchw": (
            "the input and the output are NCHW, not NHWC",
            partial(_nchw, reads=True, writes=True),
        ),
    },
}

MISTAKES = tuple(
    Mistake(name, family, description, compute)
    for family, variants in _FAMILIES.items()
    for name, (description, compute) in variants.items()
)
