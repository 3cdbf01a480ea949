"""SPLIT."""

import numpy as np

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import axis_of, require, require_positive, require_type
from refutil.tflite.kernels._output import inherited
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, (shape, axis, count) in {
        "channels": ((1, 2, 3, 38), 3, 2),
        "first_axis": ((6, 7), 0, 3),
        "negative_axis": ((2, 8, 5), -2, 4),
        "one_part": ((3, 7), 1, 1),
    }.items():
        yield draw.case(name, int32s(axis), draw.operand(shape), num_splits=count)


@kernel(
    "SPLIT",
    types=["float32", "uint8", "int8", "int16", "int32", "int64"],
    typed_by="input",
    options_table="SplitOptions",
    floats="exact",
    samples=_samples,
)
def split(context: Context, axis: Constant, input: Tensor, *, num_splits: int = 1) -> list[Plan]:
    """A list of `num_splits` equal parts of the input, along `axis`."""
    require_type("axis", axis, "int32")
    require(axis.size == 1, f"axis must be one number, got {axis}")
    require_positive(num_splits=num_splits)
    along = axis_of("input", input, axis.data.item())
    size, rest = divmod(input.shape[along], num_splits)
    require(not rest, f"axis {along} of input {input} does not divide into {num_splits} parts")
    require(num_splits <= 2**16, f"num_splits must be at most 65,536, got {num_splits}")
    return [
        Plan(
            (*input.shape[:along], size, *input.shape[along + 1 :]),
            input.dtype,
            lambda values: np.split(values, num_splits, along),
            quantization=inherited(context.of_output(part), input=input),
        )
        for part in range(num_splits)
    ]
