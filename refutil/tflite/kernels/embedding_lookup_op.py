"""EMBEDDING_LOOKUP."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import Quantization, Quantized
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.kernels._hybrid import weight_scales
from refutil.tflite.packing import PACKED_BITS
from refutil.tflite.samples import Draw, Samples, int32s


def _rows(table: NDArray[Any], lookup: NDArray[Any]) -> NDArray[Any]:
    for index in lookup[(lookup < 0) | (lookup >= len(table))][:1]:
        require(False, f"lookup has the index {index}, but value has {len(table)} rows")
    return table.take(lookup, axis=0)


def _in_floats(
    lookup: Traced, _: Traced, *, table: NDArray[Any], scales: NDArray[Any] | None, dtype: DType
) -> Traced:
    """Only the rows that are looked up become floats, as a table may be very large.

    `scales` has a row for each of the table's, with one scale for each of its blocks.
    """
    shape = (*lookup.shape, *table.shape[1:])

    def looked_up(source: NDArray[Any], dtype: DType) -> Traced:
        def function(indices: NDArray[Any]) -> NDArray[np.float64]:
            rows = _rows(source, indices).astype(np.float64)
            return rows.repeat(math.prod(shape) // (rows.size or 1)).reshape(shape)

        return maths.apply("exact", shape, lookup, dtype=dtype, function=function)

    if scales is None:
        return looked_up(table, dtype)
    real = looked_up(table, scales.dtype) * looked_up(scales, scales.dtype)
    return real if dtype == real.dtype else real.astype(dtype)


def _samples(draw: Draw) -> Samples:
    def table(shape: Shape, count: int = 1, block_size: int = 0) -> NDArray[Any] | Quantized:
        if draw.dtype == draw.output_dtype:
            return draw.operand(shape)
        scales = draw.rng.uniform(0.01, 0.1, count).astype(np.float16)
        return Quantized(draw.values(shape), Quantization(scales, block_size=block_size))

    lookup = int32s([6, 0, 3, 3, 1])
    yield draw.case("typical", lookup, table((7, 20)))
    yield draw.case("one_row", int32s([2]), table((3, 68)))
    yield draw.case("matrices", lookup, table((7, 3, 4)))
    yield draw.case("long_axis", int32s([299, 0, 256, 128, 255]), table((300, 4)))
    if draw.dtype != draw.output_dtype:
        yield draw.case("per_channel", lookup, table((7, 20), 7))
    if draw.dtype.name in PACKED_BITS:
        yield draw.case("blocks", lookup, table((7, 64), 14, block_size=32))


@kernel(
    "EMBEDDING_LOOKUP",
    types=[
        *("float32", "float16", "uint8", "int8", "int16", "int32", "int64"),
        *(f"{name}->float32" for name in ("uint8", "int8", "int4", "int2")),
        *(f"{name}->float16" for name in ("int8", "int4", "int2")),
    ],
    typed_by="value",
    floats=_in_floats,
    samples=_samples,
)
def embedding_lookup(context: Context, lookup: Tensor, value: Constant) -> Plan:
    """The rows of `value` at the indices in `lookup`, dequantized if only the output is float."""
    require_type("lookup", lookup, "int32")
    require_rank("lookup", lookup, 1)
    require(value.ndim >= 2, f"value must have at least 2 dimensions, got {value}")
    shape, table, scales = (*lookup.shape, *value.shape[1:]), value.data, None
    if not dtypes.is_float(context.dtype):
        source = value.quantization
        require(not (source and source.per_channel), "value must have one scale to stay quantized")
        return Plan(shape, value.dtype, partial(_rows, table), quantization=source)
    if value.dtype != context.dtype:
        has_blocks = value.quantization and value.quantization.block_size
        weights = weight_scales("value", value, -1 if has_blocks else 0)
        scales = np.array(weights.scales, np.float32)
        scales = (
            scales.reshape(len(table), -1) if weights.per_channel else scales.repeat(len(table))
        )
        table = table.view(np.int8) if value.dtype == np.uint8 else table  # see `real_weights`
    settings = {"table": table, "scales": scales, "dtype": context.dtype}
    return Plan(shape, context.dtype, settings=settings)
