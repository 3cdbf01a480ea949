"""RESHAPE."""

import math
from collections.abc import Sequence
from operator import index

from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._moves import ANY_TYPE_OR_COMPLEX, reshaped
from refutil.tflite.packing import PACKED_BITS
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, shape in {"flatten": [1, 105], "inferred": [7, -1, 3]}.items():
        yield draw.case(name, draw.operand((1, 3, 5, 7)), int32s(shape))


@kernel(
    "RESHAPE",
    types=(*ANY_TYPE_OR_COMPLEX, "complex128", "bfloat16", *PACKED_BITS),
    options_table="ReshapeOptions",
    floats="exact",
    samples=_samples,
)
def reshape(
    context: Context,
    input: Tensor,
    shape: Constant | None = None,
    *,
    new_shape: Sequence[int] | None = None,
) -> Plan:
    """The same elements in `shape`, or else in `new_shape`. One size may be -1."""
    if shape is not None and (shape.ndim, shape.dtype.name) == (1, "int32"):
        result = _resolved("shape", shape.data.tolist(), input)
    else:
        # Old models hold a dummy operand beside the option, and write a scalar's shape as [0].
        sizes = [] if new_shape is None else list(map(index, new_shape))
        require(
            shape is None or sizes or input.size == 1,
            f"shape must be a vector of int32, got {shape}",
        )
        result = _resolved("new_shape", [] if sizes == [0] else sizes, input)
    return reshaped(context, input, result)


def _resolved(name: str, sizes: list[int], input: Tensor) -> Shape:
    require(
        sizes.count(-1) <= 1 and min(sizes, default=0) >= -1,
        f"{name} may have one -1 and no other negative size, got {sizes}",
    )
    # In an empty tensor, -1 is worked out from the sizes that are not 0.
    ignored = (-1, 0) if 0 in sizes else (-1,)
    have, want = (math.prod(n for n in each if n not in ignored) for each in (input.shape, sizes))
    result = tuple(have // want if size == -1 else size for size in sizes)
    require(math.prod(result) == input.size, f"input {input} does not fit {name} {sizes}")
    return result
