"""PAD."""

from refutil import ops
from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import EVERY_TYPE, per_tensor, require, require_type
from refutil.tflite.kernels._output import inherited
from refutil.tflite.plan import Constant, Context, Plan


@kernel("PAD", types=EVERY_TYPE, options_table="PadOptions")
def pad(context: Context, input: Tensor, paddings: Constant) -> Plan:
    """Adds paddings[i] = (before, after) zeros to each axis. A quantized 0 is the zero point."""
    require_type("paddings", paddings, "int8", "int16", "int32", "int64")
    require(
        paddings.shape == (input.ndim, 2),
        f"paddings must have a (before, after) pair for each axis of input {input}, got {paddings}",
    )
    pairs = paddings.data.tolist()
    require((paddings.data >= 0).all(), f"paddings must not be negative, got {pairs}")
    output = inherited(context, input=input)
    zero = 0
    if input.dtype.name in ("uint8", "int8", "int16") and (input.quantization or output):
        zero = per_tensor("input", input).zero_point
    return Plan(
        tuple(size + sum(pair) for size, pair in zip(input.shape, pairs, strict=True)),
        input.dtype,
        lambda values: ops.pad(values, zero, [(*pair, 0) for pair in pairs]),
        parameters={"pad_value": zero},
        quantization=output,
    )
