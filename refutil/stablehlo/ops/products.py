"""Dots, convolutions and Fourier transforms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.numerics.dot_algorithms import algorithm_of
from refutil.numerics.program import Value
from refutil.stablehlo.element_types import DTYPES
from refutil.stablehlo.step import Rule, Step


def _product(step: Step, primitive: str, *operands: Value, **attributes: Any) -> Value:
    """The sums of the smallest floats are worked out in float32, and then rounded."""
    if set(step.get("precision_config", ())) == {"HIGHEST"}:
        attributes["is_highest"] = True
    if fields := step.get("algorithm"):
        attributes["algorithm"] = _algorithm(fields)
    is_small = dtypes.is_float(step.dtype) and step.dtype.itemsize == 1
    like = Value(step.shape, np.dtype(np.float32) if is_small else step.dtype)
    if dtypes.is_inexact(operands[0].dtype) and not dtypes.is_inexact(step.dtype):
        raise NotApplicableError(f"of {operands[0].dtype} into {step.dtype}")
    return step.converted(step.several(primitive, operands, [like], **attributes)[0], step.dtype)


def _algorithm(fields: dict[str, Any]) -> Any:
    lhs, rhs, sums = (
        DTYPES[name].name if (name := fields[f"{each}_type"]) in DTYPES else name
        for each in ("lhs_precision", "rhs_precision", "accumulation")
    )
    return algorithm_of(
        (lhs, rhs),
        (fields["lhs_component_count"], fields["rhs_component_count"]),
        fields["num_primitive_operations"],
        sums,
        fields["allow_imprecise_accumulation"],
    )


def _dimension_numbers(fields: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(
        tuple(fields.get(f"{side}_{kind}_dimensions", ()) for side in ("lhs", "rhs"))
        for kind in ("contracting", "batching")
    )


def _dot_general(step: Step, lhs: Value, rhs: Value) -> Value:
    numbers = _dimension_numbers(step["dot_dimension_numbers"])
    return _product(step, "dot_general", lhs, rhs, dimension_numbers=numbers)


def _dot(step: Step, lhs: Value, rhs: Value) -> Value:
    numbers = ((len(lhs.shape) - 1,), (0,)), ((), ())
    return _product(step, "dot_general", lhs, rhs, dimension_numbers=numbers)


def _ragged_dot(step: Step, lhs: Value, rhs: Value, sizes: Value) -> Value:
    fields = step["ragged_dot_dimension_numbers"]
    return _product(
        step,
        "ragged_dot_general",
        lhs,
        rhs,
        sizes,
        dimension_numbers=_dimension_numbers(fields),
        ragged_axis=fields["lhs_ragged_dimensions"][0],
        group_axes=fields.get("rhs_group_dimensions", ()),
    )


def _einsum(step: Step, *operands: Value) -> Value:
    inputs, arrow, output = step["einsum_config"].replace(" ", "").partition("->")
    labels: list[Sequence[str]] = inputs.split(",")
    if not arrow or any(len(set(x)) != len(x) or "." in x for x in (*labels, output)):
        raise NotApplicableError("with an ellipsis, a diagonal or an implicit result")
    values = [step.converted(each, step.dtype) for each in operands]
    for at, own in enumerate(labels):
        alone = [x for x in own if inputs.count(x) == 1 and x not in output]
        labels[at] = [x for x in own if x not in alone]
        shape = [values[at].shape[own.index(x)] for x in labels[at]]
        axes = tuple(map(own.index, alone))
        values[at] = step.node("reduce_sum", [values[at]], shape, axes=axes) if axes else values[at]
    result, found = values[0], labels[0]
    if len(values) == 2:
        batch = [x for x in labels[0] if x in labels[1] and x in output]
        summed = [x for x in labels[0] if x not in output]
        found = [*batch, *(x for own in labels for x in own if x not in batch + summed)]
        numbers = [[tuple(map(own.index, kind)) for own in labels] for kind in (summed, batch)]
        shape = [step.shape[output.index(x)] for x in found]
        result = step.node("dot_general", values, shape, dimension_numbers=numbers)
    return step.transposed(result, [found.index(x) for x in output])


def _convolution(step: Step, lhs: Value, rhs: Value, *given: Value) -> Value:
    rank = len(lhs.shape) - 2
    layouts = tuple(
        tuple(map(labels.index, [*first, *map(str, range(rank))]))
        for labels, first in zip(step["dimension_numbers"], ("bf", "oi", "bf"), strict=True)
    )
    # Reversing each window is reversing the kernel.
    flags = zip(layouts[1][2:], step.get("window_reversal") or (), strict=False)
    if reversed_axes := tuple(axis for axis, is_reversed in flags if is_reversed):
        rhs = step.node("rev", [rhs], rhs.shape, dimensions=reversed_axes)
    if 0 in (math.prod(lhs.shape), math.prod(rhs.shape)):
        return Value.constant(np.zeros(step.shape), step.dtype)
    padding = step.integers(given[0], "paddings") if given else padding_of(step, rank)
    steps = "window_strides", "lhs_dilation", "rhs_dilation"
    return _product(
        step,
        "conv_general_dilated",
        lhs,
        rhs,
        padding=tuple(map(tuple, padding)),
        dimension_numbers=layouts,
        **{name: step.get(name) or (1,) * rank for name in steps},
        **{name: step[name] for name in ("feature_group_count", "batch_group_count")},
    )


def padding_of(step: Step, rank: int) -> tuple[tuple[int, ...], ...]:
    pairs = step.get("padding", np.zeros(0)).reshape(-1, 2).tolist()
    return tuple(map(tuple, pairs)) or ((0, 0),) * rank


def _fft(step: Step, operand: Value) -> Value:
    kind, lengths = step["fft_type"].lower(), step["fft_length"]
    if kind in ("fft", "ifft"):  # only the count of the lengths matters to these
        lengths = operand.shape[-len(lengths) :]
    return step.result("fft", operand, fft_type=kind, fft_lengths=lengths)


RULES: dict[str, Rule] = {
    "chlo.ragged_dot": _ragged_dot,
    "stablehlo.convolution": _convolution,
    "stablehlo.dot": _dot,
    "stablehlo.dot_general": _dot_general,
    "stablehlo.dynamic_conv": _convolution,
    "stablehlo.einsum": _einsum,
    "stablehlo.fft": _fft,
    "stablehlo.unary_einsum": _einsum,
}
