"""Ops that read or write the right values in the wrong places. `mistakes` names each."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.checker.distortions import Distortion, Side
from refutil.tflite.invocation import Invocation

Wrong: TypeAlias = NDArray[Any] | None
"""The result of an op with a mistake, or None if the op cannot make it."""

INPUTS = ("input", "input1", "input2")

_SIDES_OF_AXIS = {1: ("padding_top", "padding_bottom"), 2: ("padding_left", "padding_right")}


def is_depthwise(call: Invocation) -> bool:
    return "depth_multiplier" in call.plan.parameters


def odd_padding_first(axes: tuple[int, ...], call: Invocation) -> Wrong:
    """That is the right op on a mirrored image, with a mirrored filter."""
    sides = (map(call.plan.parameters.get, _SIDES_OF_AXIS[axis]) for axis in axes)
    if call.output.ndim != 4 or any(before == after for before, after in sides):
        return None
    for name in call.named.keys() & {"input", "filter"}:
        call = call.with_values(name, np.flip(call.values(name), axes))
    return np.flip(call.result, axes)


def filter_reordered(usual: str, other: str, call: Invocation, *, stored: bool) -> Wrong:
    """The kernel reads the filter as `other`, or else it is `stored` so and read as `usual`."""
    if "filter" not in call.named or _filter_axes(call) != usual:
        return None
    right = call.values("filter")
    weights = right.reshape(
        [right.shape[0], right.shape[-1]] if usual == "OI" else right.shape[-len(usual) :]
    )
    order = [usual.index(axis) for axis in other]
    misread = weights.reshape([weights.shape[axis] for axis in order]).transpose(np.argsort(order))
    misstored = weights.transpose(order).reshape(weights.shape)
    if stored and np.array_equal(misread, misstored):  # one mistake, as in a square matrix
        return None
    return call.with_values(
        "filter", (misstored if stored else misread).reshape(right.shape)
    ).result


def _filter_axes(call: Invocation) -> str | None:
    """A filter of one pixel is a matrix."""
    shape = call.named["filter"].shape
    if is_depthwise(call):
        return "HWC"
    if len(shape) == 4 and shape[1:3] != (1, 1):
        return "OHWI"
    return "OI" if len(shape) in (2, 4) else None


def constant_distorted(distortion: Distortion, name: str, call: Invocation) -> Wrong:
    values = distortion.apply(call.values(name)) if name in call.named else None
    return None if values is None else call.with_values(name, values).result


def distorted(distortion: Distortion, side: Side, call: Invocation) -> Wrong:
    result = call.result
    if side != "output":
        slots = [at for at, name in enumerate(call.kernel.operands) if name in INPUTS]
        undone = {at: distortion.undo(call.arrays[at]) for at in slots if at in call.arrays}
        changes = {at: each.values for at, each in undone.items() if each and each.known.all()}
        if not changes:
            return None
        result = call.result_for(changes)
    return result if side == "input" else distortion.apply(result)
