"""PACK and UNPACK."""

import numpy as np

from refutil.tflite.kernel import Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import axis_of, new_axis_of, require
from refutil.tflite.kernels._moves import NUMBERS, alike, parts
from refutil.tflite.kernels._output import inherited
from refutil.tflite.samples import Draw, Samples


def _packings(draw: Draw) -> Samples:
    packings: dict[str, tuple[Shape, int, int]] = {
        "first_axis": ((3, 7), 0, 2),
        "middle_axis": ((2, 3, 5), 1, 3),
        "negative_axis": ((19,), -1, 4),
        "scalars": ((), 0, 3),
    }
    for name, (shape, axis, count) in packings.items():
        yield draw.case(name, *alike(draw, *[shape] * count), axis=axis)


@kernel(
    "PACK",
    types=[*NUMBERS, "uint32"],
    options_table="PackOptions",
    floats="exact",
    samples=_packings,
)
def pack(context: Context, *inputs: Tensor, axis: int = 0, values_count: int | None = None) -> Plan:
    """The inputs, which have one shape, stacked along a new `axis`."""
    first, count = inputs[0], len(inputs)
    require(values_count in (None, count), f"values_count is {values_count}, for {count} inputs")
    named = {f"input {position}": each for position, each in enumerate(inputs)}
    for name, each in named.items():
        require(
            (each.dtype, each.shape) == (first.dtype, first.shape),
            f"{name} must have the type and shape of input 0, {first}; got {each}",
        )
    at = new_axis_of("input 0", first, axis)
    return Plan(
        (*first.shape[:at], count, *first.shape[at:]),
        first.dtype,
        lambda *arrays: np.stack(arrays, at),
        quantization=inherited(context, **named),
        implied_options={"values_count": count},
    )


def _unpackings(draw: Draw) -> Samples:
    for name, (shape, axis) in {
        "first_axis": ((2, 3, 7), 0),
        "middle_axis": ((2, 3, 5, 2), 1),
        "negative_axis": ((19, 4), -1),
    }.items():
        yield draw.case(name, draw.operand(shape), axis=axis)


@kernel(
    "UNPACK",
    types=["float32", "uint8", "int8", "int16", "int32", "bool", "float16"],
    options_table="UnpackOptions",
    floats="exact",
    samples=_unpackings,
)
def unpack(context: Context, input: Tensor, *, axis: int = 0, num: int | None = None) -> list[Plan]:
    """A list of the input's slices along `axis`, each without that axis."""
    along = axis_of("input", input, axis)
    count = input.shape[along]
    require(num in (None, count), f"num is {num}, but axis {along} of input {input} has {count}")
    shapes = [input.shape[:along] + input.shape[along + 1 :]] * count
    return parts(context, input, shapes, lambda x: list(np.moveaxis(x, along, 0)), num=count)
