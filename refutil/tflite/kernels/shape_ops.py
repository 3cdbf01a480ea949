"""SHAPE, RANK and ZEROS_LIKE, which read only their operand's shape."""

import numpy as np

from refutil.tflite.kernel import Context, Plan, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import index_type
from refutil.tflite.kernels._moves import ANY_TYPE
from refutil.tflite.samples import Draw, Samples

_SHAPES = {"vector": (19,), "image": (1, 3, 5, 7)}


def _samples(draw: Draw) -> Samples:
    for name, sizes in _SHAPES.items():
        yield draw.case(name, draw.operand(sizes))


def _typed_samples(draw: Draw) -> Samples:
    for name, sizes in _SHAPES.items():
        yield draw.case(name, draw.operand(sizes), out_type=draw.output_dtype.name)


@kernel(
    "SHAPE",
    types=[f"{source}->{result}" for source in ANY_TYPE for result in ("int32", "int64")],
    options_table="ShapeOptions",
    samples=_typed_samples,
    traits=Trait.READS_ONLY_SHAPES,
)
def shape(context: Context, input: Tensor, *, out_type: str = "int32") -> Plan:
    """The input's sizes, as a vector."""
    dtype = index_type("out_type", out_type)
    return Plan((input.ndim,), dtype, lambda _: np.array(input.shape, dtype))


@kernel(
    "RANK",
    types=[f"{source}->int32" for source in ANY_TYPE],
    options_table="RankOptions",
    samples=_samples,
    traits=Trait.READS_ONLY_SHAPES,
)
def rank(context: Context, input: Tensor) -> Plan:
    """How many axes the input has."""
    return Plan((), context.dtype, lambda _: input.ndim)


@kernel(
    "ZEROS_LIKE",
    types=["float32", "int32", "int64"],
    options_table="ZerosLikeOptions",
    floats="exact",
    samples=_samples,
    traits=Trait.READS_ONLY_SHAPES,
)
def zeros_like(context: Context, input: Tensor) -> Plan:
    """Zeros, in the input's shape and type."""
    return Plan(input.shape, input.dtype, np.zeros_like)
