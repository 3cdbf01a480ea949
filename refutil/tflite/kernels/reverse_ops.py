"""REVERSE_V2 and REVERSE_SEQUENCE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import (
    EVERY_TYPE,
    axis_of,
    integers,
    require,
    require_type,
    require_within,
)
from refutil.tflite.kernels._moves import moved
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, axes in {"first_axis": [0], "negative_axis": [-1], "two_axes": [2, 1]}.items():
        yield draw.case(name, draw.operand((2, 3, 4, 7)), int32s(axes))


@kernel(
    "REVERSE_V2",
    types=[*EVERY_TYPE, "float16"],
    options_table="ReverseV2Options",
    floats="exact",
    samples=_samples,
)
def reverse_v2(context: Context, input: Tensor, axis: Constant) -> Plan:
    """The input, backwards along each axis in the vector `axis`."""
    axes = [axis_of("input", input, each) for each in integers("axis", axis)]
    require(len(set(axes)) == len(axes), f"axis must not name an axis twice, got {axes}")
    return moved(context, input.shape, lambda values: np.flip(values, tuple(axes)), input=input)


def _sequences(draw: Draw) -> Samples:
    lengths = int32s([7, 0, 4, 1, 5])
    yield draw.case("batch_first", draw.operand((5, 7, 3)), lengths, seq_dim=1, batch_dim=0)
    yield draw.case("time_first", draw.operand((7, 2, 5)), lengths, seq_dim=0, batch_dim=2)


@kernel(
    "REVERSE_SEQUENCE",
    types=["float32", "uint8", "int16", "int32", "int64"],
    options_table="ReverseSequenceOptions",
    floats="exact",
    samples=_sequences,
)
def reverse_sequence(
    context: Context, input: Tensor, seq_lengths: Tensor, *, seq_dim: int = 1, batch_dim: int = 0
) -> Plan:
    """In each batch i, reverses the first seq_lengths[i] elements along `seq_dim`."""
    require_type("seq_lengths", seq_lengths, "int32", "int64")
    axes = axis_of("input", input, batch_dim), axis_of("input", input, seq_dim)
    require(axes[0] != axes[1], f"seq_dim and batch_dim must differ, but both are {axes[0]}")
    batches, steps = (input.shape[axis] for axis in axes)
    require(
        seq_lengths.shape == (batches,),
        f"seq_lengths must have a length for each of the {batches} batches, got {seq_lengths}",
    )

    def compute(values: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
        require_within("seq_lengths", lengths, steps + 1, f"axis {axes[1]} of input {input}")
        places, ends = np.arange(steps), lengths[:, None]
        sources = np.where(places < ends, ends - 1 - places, places)
        taken = np.moveaxis(values, axes, (0, 1))[np.arange(batches)[:, None], sources]
        return np.moveaxis(taken, (0, 1), axes)

    return moved(context, input.shape, compute, input=input)
