"""SPARSE_TO_DENSE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type, require_within
from refutil.tflite.kernels._output import inherited
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    shared = draw.shared_quantization()
    for name, (shape, values) in {
        "vector": ((19,), (7,)),
        "rank_3": ((2, 3, 5), (7,)),
        "one_value": ((4, 5), ()),
    }.items():
        size = int(np.prod(shape))
        inner = draw.rng.choice(np.arange(1, size - 1), 5, replace=False)
        indices = int32s(np.transpose(np.unravel_index(np.sort([0, *inner, size - 1]), shape)))
        default = draw.operand((), shared, within=3)
        yield draw.case(name, indices, int32s(shape), draw.operand(values, shared), default)


@kernel(
    "SPARSE_TO_DENSE",
    types=["float32", "uint8", "int8", "int32", "int64"],
    options_table="SparseToDenseOptions",
    ignores=["validate_indices"],
    typed_by="values",
    floats="exact",
    samples=_samples,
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
        require_within("indices", rows, shape, f"output_shape {list(shape)}")
        # Which value each place takes. Assigning by index would not promise that the last wins.
        source = np.zeros(shape, np.int32)
        np.maximum.at(source, tuple(rows.T), np.arange(1, count + 1, dtype=np.int32))
        return np.asarray(np.append(default, np.broadcast_to(values, count))[source])

    output = inherited(context, values=values, default_value=default_value)
    return Plan(shape, context.dtype, compute, quantization=output)
