"""The hybrid forms of the convolutions and FULLY_CONNECTED."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Rule
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Shape
from refutil.tflite.kernels._hybrid import (
    ASYMMETRIC_EVEN,
    hybrid_rules,
    real_weights,
    rounded_input,
    weight_scales,
)
from refutil.tflite.kernels._limits import float_range
from refutil.tflite.packing import PACKED_BITS

BFLOAT16_SCALES = replace(
    ASYMMETRIC_EVEN,
    name="asymmetric-even-bfloat16-scales",
    description="as asymmetric-even, with the scale of each block of weights rounded to bfloat16",
)
BY_PIXEL = replace(
    ASYMMETRIC_EVEN,
    name="asymmetric-even-by-pixel",
    description="as asymmetric-even, but each pixel is quantized by itself",
)


@dataclass(frozen=True)
class Hybrid:
    """Each run of `length` elements of the input is quantized by `rule`."""

    rule: Rule
    length: int
    filter: Constant
    weights: Quantization

    def operands(self, input: Traced, filter: Traced) -> tuple[Traced, Traced]:
        """Those of the float op that gives the same result."""
        return rounded_input(input, self.rule, self.length), real_weights(filter, self.weights)

    def with_cancellation(self, result: Traced, rows: Traced) -> Traced:
        """For a matrix product. The kernels for packed or sparse weights sum offset values, and
        take the offsets out in floats, so they round terms that may far exceed the result.
        """
        is_packed = self.filter.dtype.name in PACKED_BITS
        if not (is_packed or self.filter.sparsity) or not math.prod(result.shape):
            return result
        units, depth = self.filter.shape
        real = quant.dequantize(self.filter.data, self.weights).astype(np.float64)
        blocks = real.reshape(units, -1, self.weights.block_size or depth)
        sums = np.abs(blocks.sum(axis=2)).sum(axis=1)
        scales = np.reshape(self.weights.scales, (units if self.weights.per_channel else 1, -1))
        weight_offsets = 8 * is_packed * scales.mean(axis=1)

        def cancelled(x: NDArray[Any]) -> NDArray[Any]:
            span = np.ptp(np.pad(x, [(0, 0), (0, 1)]), axis=1, keepdims=True)
            return np.asarray(span * sums + np.abs(x.sum(axis=1, keepdims=True)) * weight_offsets)

        budget = Budget(0, extra=lambda size, value, terms: 2 * terms)
        terms = maths.exactly(cancelled, result.shape, rows)
        return maths.approximate(lambda value, _: value, budget, result, terms)


def special_cases(name: str, **changes: Rule) -> dict[str, Rules]:
    """The usual hybrid variants again, for shapes on which some runtimes follow other rules."""
    variants = {}
    for variant, usual in hybrid_rules(delegated=True).items():
        rules = {key.replace("-", "_"): rule for key, rule in usual.by_profile.items()}
        variants[f"{variant}, {name}"] = Rules(**rules | changes, others=usual.known)
    return variants


def hybrid_plan(
    context: Context,
    variant: str,
    filter: Constant,
    *,
    shape: Shape,
    length: int,
    axis: int,
    activation: str,
) -> Plan:
    """`axis` is the filter's axis of output channels. Only a matrix may have blocks."""
    has_blocks = filter.ndim == 2 and filter.quantization and filter.quantization.block_size
    weights = weight_scales("filter", filter, -1 if has_blocks else axis)
    choice = context.choose(variant)
    if choice.rule == BFLOAT16_SCALES:
        scales = dtypes.round_to(np.array(weights.scales), "bfloat16")
        weights = Quantization(scales, block_size=weights.block_size)
    if choice.rule == BY_PIXEL:
        length = filter.shape[-1]
    # Of LiteRT's kernels only the convolutions clamp an infinity, and none of XNNPACK's does.
    clamps = filter.ndim > 2 and choice.rule not in (ASYMMETRIC_EVEN, BY_PIXEL)
    return Plan(
        shape,
        context.dtype,
        limits=float_range(context, activation, clamps=clamps),
        parameters={"block_size": weights.block_size} if has_blocks else {},
        choice=choice,
        settings={"hybrid": Hybrid(choice.rule, length, filter, weights)},
    )
