"""SPARSE_TO_DENSE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.graph import Tensor
from refutil.tflite.kernel import kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.kernels._output import inherited
from refutil.tflite.plan import Constant, Context, Plan


@kernel(
    "SPARSE_TO_DENSE",
    types=["float32", "uint8", "int8", "int32", "int64"],
    options_table="SparseToDenseOptions",
    ignores=["validate_indices"],
    typed_by="values",
)
def sparse_to_dense(
    context: Context, indices: Tensor, output_shape: Constant, values: Tensor, default_value: Tensor
) -> Plan:
    """`values` at `indices`, and `default_value` elsewhere. Of repeated indices, the last wins."""
    require_type("indices", indices, "int32", "int64")
    require_type("output_shape", output_shape, "int32", "int64")
    require_type("default_value", default_value, values.dtype.name)
    require_rank("output_shape", output_shape, 1)
    require(output_shape.size, "output_shape must have at least one size")
    require(indices.ndim <= 2, f"indices must have at most 2 dimensions, got {indices}")
    require(default_value.size == 1, f"default_value must be one number, got {default_value}")
    shape = tuple(output_shape.data.tolist())
    count, rank = indices.shape if indices.ndim == 2 else (indices.size, 1)
    require(rank == len(shape), f"indices {indices} do not fit output_shape {list(shape)}")
    require(
        values.shape in ((), (count,)),
        f"values must be a scalar or one for each of the {count} indices, got {values}",
    )

    def compute(indices: NDArray[Any], values: NDArray[Any], default: NDArray[Any]) -> NDArray[Any]:
        rows = indices.reshape(count, rank)
        for row in rows[((rows < 0) | (rows >= shape)).any(axis=1)][:1]:
            raise ValueError(f"indices holds {row.tolist()}, outside output_shape {list(shape)}")
        # Which value each place takes. Assigning by index would not promise that the last wins.
        source = np.zeros(shape, np.int32)
        np.maximum.at(source, tuple(rows.T), np.arange(1, count + 1, dtype=np.int32))
        return np.asarray(np.append(default, np.broadcast_to(values, count))[source])

    output = inherited(context, values=values, default_value=default_value)
    return Plan(shape, context.dtype, compute, quantization=output)
