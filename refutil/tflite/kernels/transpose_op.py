"""TRANSPOSE."""

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.kernels._moves import ANY_TYPE, moved
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, (shape, perm) in {
        "matrix": ((9, 19), [1, 0]),
        "channels_first": ((1, 3, 5, 7), [0, 3, 1, 2]),
        "channels_stay": ((2, 3, 4, 5), [1, 2, 0, 3]),
        "cube": ((3, 3, 3), [2, 0, 1]),  # only the values show an inverted permutation
    }.items():
        yield draw.case(name, draw.operand(shape), int32s(perm))


@kernel(
    "TRANSPOSE",
    types=ANY_TYPE,
    options_table="TransposeOptions",
    floats="exact",
    samples=_samples,
)
def transpose(context: Context, input: Tensor, perm: Constant) -> Plan:
    """The input, with its axis perm[i] as axis i."""
    require_type("perm", perm, "int32")
    require_rank("perm", perm, 1)
    axes = [axis + input.ndim if axis < 0 else axis for axis in perm.data.tolist()]
    require(
        sorted(axes) == list(range(input.ndim)),
        f"perm must name each axis of input {input} once, got {perm.data.tolist()}",
    )
    shape = (input.shape[axis] for axis in axes)
    return moved(context, shape, lambda values: values.transpose(axes).copy(), input=input)
