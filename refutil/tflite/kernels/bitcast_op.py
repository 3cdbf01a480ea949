"""BITCAST."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._moves import ANY_TYPE
from refutil.tflite.samples import Draw, Samples

_TYPES = [name for name in ANY_TYPE if name != "bool"]


def _samples(draw: Draw) -> Samples:
    pieces = draw.output_dtype.itemsize // draw.dtype.itemsize
    shape = (3, 7, pieces) if pieces > 1 else (3, 7)
    raw = replace(draw, dtype=np.dtype(np.uint8), quantized=False)
    stored = raw.values((*shape, draw.dtype.itemsize))
    if dtypes.is_float(draw.dtype) or dtypes.is_float(draw.output_dtype):
        # With this exponent, a float of any width is normal: its bits survive every copy.
        stored.reshape(-1)[1::2] = stored.reshape(-1)[1::2] & 0x87 | 0x40
    yield draw.case("typical", stored.view(draw.dtype).reshape(shape))


@kernel(
    "BITCAST",
    types=[f"{source}->{result}" for source in _TYPES for result in _TYPES],
    options_table="BitcastOptions",
    floats="exact",
    samples=_samples,
)
def bitcast(context: Context, input: Tensor) -> Plan:
    """The same bytes, read as `dtype`. The last axis holds the pieces of the wider type."""
    old, new = input.dtype.itemsize, context.dtype.itemsize
    shape = (*input.shape, old // new) if old > new else input.shape
    if old < new:
        require(
            input.shape[-1:] == (new // old,),
            f"the last axis of input {input} must have size {new // old} for {context.dtype}",
        )
        shape = input.shape[:-1]

    def compute(values: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(values, input.dtype).view(context.dtype).reshape(shape)

    return Plan(shape, context.dtype, compute)
