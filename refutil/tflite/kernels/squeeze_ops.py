"""EXPAND_DIMS and SQUEEZE, which add and remove axes of size 1."""

from collections.abc import Sequence

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import axis_of, new_axis_of, one_integer, require
from refutil.tflite.kernels._moves import ANY_TYPE_OR_COMPLEX, reshaped
from refutil.tflite.samples import Draw, Samples, int32s


def _expansions(draw: Draw) -> Samples:
    for name, axis in {"first_axis": 0, "middle_axis": 1, "negative_axis": -1}.items():
        yield draw.case(name, draw.operand((5, 7)), int32s(axis))


@kernel(
    "EXPAND_DIMS",
    types=ANY_TYPE_OR_COMPLEX,
    options_table="ExpandDimsOptions",
    floats="exact",
    samples=_expansions,
)
def expand_dims(context: Context, input: Tensor, axis: Constant) -> Plan:
    """The same elements, with a new axis of size 1 as the output's `axis`."""
    at = new_axis_of("input", input, one_integer("axis", axis))
    return reshaped(context, input, (*input.shape[:at], 1, *input.shape[at:]))


def _squeezes(draw: Draw) -> Samples:
    for name, axes in {"every_axis": (), "one_axis": (2,), "negative_axis": (0, -1)}.items():
        yield draw.case(name, draw.operand((1, 5, 1, 7, 1)), squeeze_dims=axes)


@kernel(
    "SQUEEZE",
    types=ANY_TYPE_OR_COMPLEX,
    options_table="SqueezeOptions",
    floats="exact",
    samples=_squeezes,
)
def squeeze(context: Context, input: Tensor, *, squeeze_dims: Sequence[int] | None = None) -> Plan:
    """The same elements without the axes `squeeze_dims`, or else without any axis of size 1."""
    ones = {axis for axis, size in enumerate(input.shape) if size == 1}
    named = [] if squeeze_dims is None else [axis_of("input", input, at) for at in squeeze_dims]
    require(ones.issuperset(named), f"axes {named} of input {input} must have size 1")
    dropped = named or ones
    return reshaped(
        context, input, (n for axis, n in enumerate(input.shape) if axis not in dropped)
    )
