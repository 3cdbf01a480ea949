"""PAD, PADV2 and MIRROR_PAD."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import ops
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import EVERY_TYPE, margins, require, require_type
from refutil.tflite.kernels._moves import NUMBERS, alike, moved, padding_zero
from refutil.tflite.samples import Draw, Samples, int32s

_TYPES = (*EVERY_TYPE, "float16")
_PADDINGS: dict[str, tuple[Shape, list[Shape]]] = {
    "image": ((1, 3, 2, 5), [(0, 0), (1, 2), (2, 0), (0, 0)]),
    "every_axis": ((2, 1, 2, 3), [(1, 0), (0, 1), (1, 1), (2, 1)]),
    "vector": ((19,), [(3, 17)]),
    "nothing_added": ((3, 5), [(0, 0), (0, 0)]),
}


def _samples(draw: Draw) -> Samples:
    for name, (shape, paddings) in _PADDINGS.items():
        yield draw.case(name, draw.operand(shape), int32s(paddings))
    shape, paddings = _PADDINGS["image"]
    for end, quantization in draw.extreme_zero_points():
        yield draw.case(f"zero_point_{end}", draw.operand(shape, quantization), int32s(paddings))


@kernel("PAD", types=_TYPES, options_table="PadOptions", floats="exact", samples=_samples)
def pad(
    context: Context, input: Tensor, paddings: Constant, constant_values: Tensor | None = None
) -> Plan:
    """Adds paddings[i] = (before, after) places to each axis, which hold `constant_values`.

    By default they hold 0, which in a quantized tensor is the output's zero point.
    """
    return _padded(context, input, paddings, constant_values)


def _valued_samples(draw: Draw) -> Samples:
    for name, (shape, paddings) in _PADDINGS.items():
        input, value = alike(draw, shape, (1,))
        yield draw.case(name, input, int32s(paddings), value)


@kernel(
    "PADV2", types=_TYPES, options_table="PadV2Options", floats="exact", samples=_valued_samples
)
def padv2(
    context: Context, input: Tensor, paddings: Constant, constant_values: Tensor | None = None
) -> Plan:
    """The same as PAD. Converters write this one when there is a `constant_values`."""
    return _padded(context, input, paddings, constant_values)


def _padded(context: Context, input: Tensor, paddings: Constant, value: Tensor | None) -> Plan:
    pairs = margins("paddings", paddings, input.ndim)

    def compute(values: NDArray[Any], filler: Any) -> NDArray[Any]:
        return ops.pad(values, np.reshape(filler, ()), [(*pair, 0) for pair in pairs])

    shape = _grown(input, pairs)
    if value is not None:
        require_type("constant_values", value, input.dtype.name)
        require(value.size == 1, f"constant_values must be one number, got {value}")
        return moved(context, shape, compute, input=input, constant_values=value)
    zero = padding_zero(context, input)
    plan = moved(context, shape, lambda x: compute(x, x.dtype.type(zero)), input=input)
    return replace(plan, parameters={"pad_value": zero})


def _mirrored_samples(draw: Draw) -> Samples:
    for mode, edge in {"REFLECT": 0, "SYMMETRIC": 1}.items():
        image, widest = [(0, 0), (1, 2), (2, 1), (0, 0)], np.add([(2, 2), (4, 4)], edge)
        for name, shape, paddings in ("image", (1, 3, 4, 5), image), ("widest", (3, 5), widest):
            operands = draw.operand(shape), int32s(paddings)
            yield draw.case(f"{mode.lower()}_{name}", *operands, mode=mode)


@kernel(
    "MIRROR_PAD",
    types=NUMBERS,
    options_table="MirrorPadOptions",
    floats="exact",
    samples=_mirrored_samples,
)
def mirror_pad(
    context: Context, input: Tensor, paddings: Constant, *, mode: str = "REFLECT"
) -> Plan:
    """Pads with the input's mirror image. SYMMETRIC repeats the edge, and REFLECT does not."""
    require(mode in ("REFLECT", "SYMMETRIC"), f"mode must be REFLECT or SYMMETRIC, got {mode!r}")
    pairs, skipped = margins("paddings", paddings, input.ndim), int(mode == "REFLECT")
    require(
        all(max(pair) <= size - skipped for size, pair in zip(input.shape, pairs, strict=True)),
        f"paddings {pairs} are wider than the {mode} image of input {input}",
    )

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        return np.pad(values, pairs, "reflect" if skipped else "symmetric") if pairs else values

    return moved(context, _grown(input, pairs), compute, input=input)


def _grown(input: Tensor, pairs: list[tuple[int, int]]) -> Shape:
    return tuple(size + sum(pair) for size, pair in zip(input.shape, pairs, strict=True))
