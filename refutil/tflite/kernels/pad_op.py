"""PAD."""

from refutil import ops
from refutil.tflite.kernel import QUANTIZED, Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import EVERY_TYPE, per_tensor, require, require_type
from refutil.tflite.kernels._output import inherited
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    image = int32s([[0, 0], [1, 2], [2, 0], [0, 0]])
    yield draw.case("image", draw.operand((1, 3, 2, 5)), image)
    yield draw.case(
        "every_axis", draw.operand((2, 1, 2, 3)), int32s([[1, 0], [0, 1], [1, 1], [2, 1]])
    )
    yield draw.case("vector", draw.operand((19,)), int32s([[3, 17]]))
    yield draw.case("nothing_added", draw.operand((3, 5)), int32s([[0, 0], [0, 0]]))
    for end, quantization in draw.extreme_zero_points():
        yield draw.case(f"zero_point_{end}", draw.operand((1, 3, 2, 5), quantization), image)


@kernel("PAD", types=EVERY_TYPE, options_table="PadOptions", floats="exact", samples=_samples)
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
    if input.dtype in QUANTIZED and (input.quantization or output):
        zero = per_tensor("input", input, symmetric=False).zero_point
    return Plan(
        tuple(size + sum(pair) for size, pair in zip(input.shape, pairs, strict=True)),
        input.dtype,
        lambda values: ops.pad(values, zero, [(*pair, 0) for pair in pairs]),
        parameters={"pad_value": zero},
        quantization=output,
    )
