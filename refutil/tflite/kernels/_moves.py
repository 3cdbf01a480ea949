"""What ops share that only move values, and so neither round nor rescale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantized
from refutil.tflite.kernel import Context, Plan, Shape, Tensor
from refutil.tflite.kernels._checks import EVERY_TYPE, per_tensor, require
from refutil.tflite.kernels._output import inherited
from refutil.tflite.samples import Draw

ANY_TYPE = (*EVERY_TYPE, "float16", "float64", "uint16", "uint32", "uint64")
"""For ops that copy bytes without looking at them."""
ANY_TYPE_OR_COMPLEX = (*ANY_TYPE, "complex64")
"""For ops that only change a shape, as converters put them around RFFT2D."""
NUMBERS = tuple(name for name in EVERY_TYPE if name != "bool")
MOST_PARTS = 2**16


def moved(
    context: Context, shape: Iterable[int], compute: Callable[..., Any], **sources: Tensor
) -> Plan:
    """The plan for a result whose values all come from `sources`."""
    return Plan(tuple(shape), context.dtype, compute, quantization=inherited(context, **sources))


def reshaped(context: Context, input: Tensor, shape: Iterable[int]) -> Plan:
    result = tuple(shape)
    return moved(context, result, lambda values: values.reshape(result), input=input)


def parts(
    context: Context,
    input: Tensor,
    shapes: Sequence[Shape],
    cut: Callable[..., Any],
    **implied: int,
) -> list[Plan]:
    """The plans of an op that cuts its input up. `implied` are options that a model must state."""
    require(0 < len(shapes) <= MOST_PARTS, f"it must give 1 to 65,536 parts, not {len(shapes)}")
    return [
        replace(moved(context.of_output(part), shape, cut, input=input), implied_options=implied)
        for part, shape in enumerate(shapes)
    ]


def block(starts: Iterable[int], shape: Iterable[int]) -> tuple[slice, ...]:
    """The index of a block of `shape`."""
    return tuple(slice(at, at + size) for at, size in zip(starts, shape, strict=True))


def padding_zero(context: Context, input: Tensor) -> int:
    """What stands for 0 in the output."""
    output = inherited(context, input=input)
    if output is None or input.dtype.itemsize > 2 or not dtypes.is_integer(input.dtype):
        return 0
    return per_tensor("output", Tensor((), input.dtype, output), symmetric=False).zero_point


def alike(draw: Draw, *shapes: Shape) -> list[NDArray[Any] | Quantized]:
    """Operands of one quantization. A lone value is not 0, which would hide that it is lost."""
    shared = draw.shared_quantization()
    zero = shared.zero_point if shared else 0
    drawn = [draw.values(shape) for shape in shapes]
    drawn = [np.ones_like(x) if x.size == 1 and x.item() in (0, zero) else x for x in drawn]
    return [Quantized(values, shared) if shared else values for values in drawn]
