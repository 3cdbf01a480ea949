"""CONCATENATION."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import Quantization, Rule
from refutil.tflite.kernel import Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import EVERY_TYPE, axis_of, per_tensor, require
from refutil.tflite.kernels._multiply_add import fused, unfused
from refutil.tflite.kernels._output import inherited
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples

FLOAT32_APART = Rule(
    "float32-apart", "each value and its zero point are scaled apart in float32, with ties away"
)
FUSED_APART = Rule("float32-apart-fused", "float32-apart, with a fused multiply-add")
_RESCALED = "uint8, rescaled"


def _samples(draw: Draw) -> Samples:
    shared = draw.shared_quantization()
    joins: dict[str, tuple[int, list[Shape]]] = {
        "channels": (3, [(1, 2, 3, 19), (1, 2, 3, 2)]),
        "first_axis": (0, [(2, 7), (1, 7)]),
        "three_inputs": (-2, [(2, 1, 5), (2, 3, 5), (2, 2, 5)]),
    }
    for name, (axis, shapes) in joins.items():
        yield draw.case(name, *(draw.operand(shape, shared) for shape in shapes), axis=axis)
    if draw.dtype == np.uint8:
        operands = (draw.operand((3, 19), draw.quantization(reach)) for reach in (2, 32))
        yield draw.case("rescaled", *operands, output=shared, axis=1)
        yield from rules_apart(draw, _rounding, rows=2, pool=16)


def _rounding(draw: Draw, rows: int) -> Sample:
    """Sixths make ties, which float32 misses on either side."""
    source = draw.quantization()
    output = Quantization(6 * source.scale, source.zero_point)
    operands = (draw.operand((rows, 19), each) for each in (source, output))
    return draw.case("rounding", *operands, output=output, axis=1)


@kernel(
    "CONCATENATION",
    types=[*EVERY_TYPE, "float16", "uint32"],
    options_table="ConcatenationOptions",
    rules={_RESCALED: Rules(FLOAT32_APART, litert_arm64=FUSED_APART)},
    floats="exact",
    samples=_samples,
)
def concatenation(context: Context, *inputs: Tensor, axis: int = 0) -> Plan:
    """The inputs, joined along `axis`; scalars make a vector. Only uint8 inputs are rescaled."""
    named = {f"input {position}": each for position, each in enumerate(inputs)}
    shape = _joined_shape(named, axis)

    def join(*parts: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([np.atleast_1d(part) for part in parts], axis)

    if context.dtype != np.uint8 or context.quantization is None:
        shared = inherited(context, **named)
        for name, each in named.items():
            require(
                each.dtype != np.int8 or not shared or _is_alike(each.quantization, shared),
                f"no runtime rescales or copies int8 here: {name} must be quantized as the output",
            )
        return Plan(shape, context.dtype, join, quantization=shared)
    output = per_tensor("output", context)
    sources = [per_tensor(name, each) for name, each in named.items()]
    if set(sources) == {output}:
        return Plan(shape, context.dtype, join)
    choice = context.choose(_RESCALED)

    def compute(*parts: NDArray[Any]) -> NDArray[Any]:
        return join(
            *(_rescaled(*each, output, choice.rule) for each in zip(parts, sources, strict=True))
        )

    return Plan(
        shape, context.dtype, compute, limits=dtypes.integer_range(context.dtype), choice=choice
    )


def _is_alike(source: Quantization | None, output: Quantization) -> bool:
    """Runtimes compare only single scales."""
    return source is None or source.per_channel or source == output


def _joined_shape(inputs: dict[str, Tensor], axis: int) -> Shape:
    first = inputs["input 0"]
    along = 0 if first.ndim == 0 and axis == 0 else axis_of("input 0", first, axis)
    before, after = first.shape[:along], first.shape[along + 1 :]
    for name, each in inputs.items():
        others = each.shape[:along], each.shape[along + 1 :]
        require(
            (each.dtype, each.ndim, others) == (first.dtype, first.ndim, (before, after)),
            f"{name} may differ from input 0, {first}, only in the size of axis {axis}; got {each}",
        )
    return (*before, sum((each.shape or (1,))[along] for each in inputs.values()), *after)


def _rescaled(
    values: NDArray[Any], source: Quantization, output: Quantization, rule: Rule
) -> NDArray[Any]:
    if source == output:
        return values
    ratio = np.float32(source.scale) * (1 / np.float32(output.scale))
    multiply_add = fused if rule == FUSED_APART else unfused
    steps = multiply_add(values, ratio, -source.zero_point * ratio).clip(-256, 256)
    return np.asarray(quant.round_half_away(steps) + output.zero_point)
