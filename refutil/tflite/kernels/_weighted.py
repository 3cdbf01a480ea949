"""What the convolutions and FULLY_CONNECTED share: a sum of products, a bias and a rescale."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics.maths import Traced
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    DOUBLE_ROUNDING_UP,
    REQUANTIZATIONS,
    SINGLE_ROUNDING,
    Quantization,
)
from refutil.tflite.delegation import SMALLEST_NORMAL
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor
from refutil.tflite.kernels._arm import ALWAYS_TWICE
from refutil.tflite.kernels._checks import per_tensor, quantization_of, require, require_type
from refutil.tflite.kernels._hybrid import is_hybrid
from refutil.tflite.kernels._hybrid_layers import hybrid_plan
from refutil.tflite.kernels._limits import activated_float, activation_range

SumOfProducts: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]

ONE_SCALE_RULES = (
    *REQUANTIZATIONS,
    DOUBLE_ROUNDING_AWAY.with_precision("float32-product"),
    DOUBLE_ROUNDING_UP.with_precision("float32-product"),
    SINGLE_ROUNDING.with_precision("float32-product"),
)
"""For a filter with one scale, earlier runtimes multiplied it by the input's in float32."""

UNSET = "float32"
"""The value of `quantized_bias_type` that leaves the choice to the bias."""


@dataclass(frozen=True)
class Products:
    """How an op pairs its input with its filter.

    `function(input, filter)` sums products in the arrays' type, giving `shape`, with channels last.
    `channel_axis` is the filter's axis of output channels. With `takes_filter_offset`, a signed
    filter that has one scale may have a zero point. `settings` are for the float maths.
    """

    function: SumOfProducts
    shape: Shape
    channel_axis: int = 0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    takes_filter_offset: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)


def check_types(input: Tensor, filter: Tensor, bias: Tensor | None, **also: str) -> None:
    """`also` has, by the input's type, the op's further filter types, with spaces between."""
    usual = {"float32": ["float32", "int8"], "uint8": ["uint8"]}.get(input.dtype.name, ["int8"])
    filters = usual + also.get(input.dtype.name, "").split()
    biases = {"float32": ["float32"], "int16": ["int32", "int64"]}.get(input.dtype.name, ["int32"])
    require_type("filter", filter, *filters)
    require(filter.size, f"filter must not be empty, got {filter}")
    if bias is not None:
        require_type("bias", bias, *biases)


def type_variant(input: Tensor, bias: Tensor | None, quantized_bias_type: str) -> str:
    """The input's type and, for int16, the width of the accumulator, which is that of the bias."""
    if input.dtype != np.int16:
        return input.dtype.name
    stated = dtypes.element_type(quantized_bias_type).name
    width = bias.dtype.name if bias else "int64" if stated == UNSET else stated
    require(
        stated in (UNSET, width) and width in ("int32", "int64"),
        f"quantized_bias_type must be int32 or int64, as the bias is; got {stated}",
    )
    return f"int16, {width} bias"


def weighted_sum(
    context: Context,
    variant: str,
    products: Products,
    operands: tuple[Tensor, Constant, Constant | None],
    activation: str,
) -> Plan:
    """The plan for activation(products + bias), under the rule that `variant` has."""
    input, filter, bias = operands
    channels = products.shape[-1]
    if bias is not None:
        require(bias.size == channels, f"bias must have {channels} values, got {bias}")
    if filter.quantization is not None and dtypes.is_integer(filter.dtype):
        context = context.delegated_if(min(filter.quantization.scales) >= SMALLEST_NORMAL)
    if is_hybrid(input, filter):
        length = filter.shape[1] if filter.ndim == 2 else math.prod(input.shape[1:])
        how: dict[str, Any] = {
            "shape": products.shape,
            "length": length,
            "axis": products.channel_axis,
        }
        plan = hybrid_plan(context, variant, filter, activation=activation, **how)
        return replace(
            plan,
            parameters={**products.parameters, **plan.parameters},
            settings={**products.settings, **plan.settings},
        )
    if input.dtype == np.float32:
        fields = {"parameters": products.parameters, "settings": products.settings}
        return activated_float(context, products.shape, activation, **fields)
    biases = np.zeros(channels, np.int32) if bias is None else bias.data.ravel()

    source, output = per_tensor("input", input), per_tensor("output", context)
    weights = _filter_quantization(filter, products)
    if bias is not None and bias.quantization is not None:
        require(not any(bias.quantization.zero_points), "the zero point of bias must be 0")
    choice = context.choose(variant)
    if input.dtype == np.int8 and filter.dtype.name == "int4":
        choice = choice._replace(rules=choice.rules.knowing(ALWAYS_TWICE))
    rule = choice.requantization
    scales = np.full(channels, weights.scales)
    rescale = rule.prepare(source.scale, _along_rows(scales, products.shape), output.scale)
    output_offset = output.zero_point
    centred = filter.data.astype(np.int64) - weights.zero_points[0]

    def rescale_to_output(accumulators: NDArray[Any]) -> NDArray[Any]:
        result = rescale(accumulators)
        result += output_offset
        return result

    offsets = {
        "input_offset": -source.zero_point,
        "filter_offset": -weights.zero_points[0],
        "output_offset": output.zero_point,
    }
    implied = {}
    if input.dtype == np.int16 and bias is not None:
        implied["quantized_bias_type"] = bias.dtype.name
    return Plan(
        products.shape,
        context.dtype,
        _exact_sum(products, input.dtype, source.zero_point, centred, biases),
        rescale_to_output,
        activation_range(context, activation, rule),
        {**products.parameters, **offsets, **rule.parameters(source.scale, scales, output.scale)},
        implied_options=implied,
        choice=choice,
    )


def flat(bias: Traced | None) -> list[Traced]:
    """The bias as a vector, if there is one."""
    return [] if bias is None else [bias.reshape(math.prod(bias.shape))]


def _filter_quantization(filter: Tensor, products: Products) -> Quantization:
    if filter.dtype == np.uint8:
        return per_tensor("filter", filter)
    weights, axis = quantization_of("filter", filter), products.channel_axis
    require(not weights.block_size, "filter has blocks, so the input must be float32")
    require(
        not weights.per_channel or weights.axis == axis,
        f"the scales of filter must run along axis {axis}, not {weights.axis}",
    )
    require(
        (products.takes_filter_offset and not weights.per_channel) or not any(weights.zero_points),
        f"filter is {filter.dtype}, so its zero point must be 0",
    )
    return weights


def _exact_sum(
    products: Products,
    input_type: dtypes.DType,
    zero_point: int,
    filter: NDArray[np.int64],
    bias: NDArray[Any],
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """The accumulators, by way of the narrowest type in which every partial sum is exact.

    No partial sum, in any order, exceeds the sum of the terms' magnitudes, and a float holds every
    integer up to 2**24 (float32) or 2**53 (float64).
    """
    low, high = dtypes.integer_range(input_type)
    other_axes = tuple(axis for axis in range(filter.ndim) if axis != products.channel_axis)
    bound = max(zero_point - low, high - zero_point) * int(np.abs(filter).sum(other_axes).max())
    working = np.float32 if bound <= 2**24 else np.float64 if bound <= 2**53 else np.int64
    bound += max(int(bias.max()), -int(bias.min()))
    require(bound < 2**63, "bias is so large that the accumulator could overflow 64 bits")
    accumulator = np.int32 if bound < 2**31 else np.int64
    biases = _along_rows(bias.astype(accumulator), products.shape)
    # BLAS is quicker on small matrices with the output channels last in memory.
    channels_last = np.moveaxis(filter, products.channel_axis, -1).astype(working, order="C")
    weights = np.moveaxis(channels_last, -1, products.channel_axis)
    offset = working(zero_point)

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        centred: NDArray[Any] = values.astype(working)
        centred -= offset
        sums: NDArray[Any] = products.function(centred, weights).astype(accumulator)
        sums += biases
        return sums

    return compute


def _along_rows(per_channel: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Repeats values along an image's row, as NumPy is slow to broadcast over a few channels."""
    width = shape[-2] if len(shape) > 2 and 0 < shape[-2] * shape[-1] <= 2**14 else 0
    return np.tile(per_channel, (width, 1)) if width else per_channel
