"""TRANSPOSE."""

from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import EVERY_TYPE, require, require_rank, require_type
from refutil.tflite.kernels._output import inherited
from refutil.tflite.plan import Constant, Context, Plan


@kernel("TRANSPOSE", types=EVERY_TYPE, options_table="TransposeOptions")
def transpose(context: Context, input: Tensor, perm: Constant) -> Plan:
    """The input, with its axis perm[i] as axis i."""
    require_type("perm", perm, "int32")
    require_rank("perm", perm, 1)
    axes = [axis + input.ndim if axis < 0 else axis for axis in perm.data.tolist()]
    require(
        sorted(axes) == list(range(input.ndim)),
        f"perm must name each axis of input {input} once, got {perm.data.tolist()}",
    )
    return Plan(
        tuple(input.shape[axis] for axis in axes),
        input.dtype,
        lambda values: values.transpose(axes).copy(),
        quantization=inherited(context, input=input),
    )
