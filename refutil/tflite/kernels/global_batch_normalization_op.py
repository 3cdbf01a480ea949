"""Batch normalization, which has no opcode."""

from refutil import quant
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rows, require_type


def _in_floats(input: Traced, *statistics: Traced) -> Traced:
    mean, multiplier, offset = (each.reshape(input.shape[-1]) for each in statistics)
    return (input - mean) * multiplier + offset


@kernel(None, types=["float32"], floats=_in_floats)
def global_batch_normalization(
    context: Context,
    input: Tensor,
    mean: Tensor,
    multiplier: Tensor,
    offset: Tensor,
    *,
    activation: str = "NONE",
) -> Plan:
    """(x - mean) * multiplier + offset, with one of each for a channel.

    For a trained layer, the multiplier is gamma / sqrt(variance + epsilon) and the offset is beta.
    """
    require_rows("input", input)
    channels = input.shape[-1]
    for name, statistic in {"mean": mean, "multiplier": multiplier, "offset": offset}.items():
        require_type(name, statistic, "float32")
        require(
            statistic.shape[-1:] == (channels,) and statistic.size == channels,
            f"{name} must have a value for each of {channels} channels, got {statistic}",
        )
    return Plan(input.shape, input.dtype, limits=quant.activation_range(activation, input.dtype))
