"""DENSIFY."""

from refutil.tflite.kernel import Constant, Context, Plan, Trait, kernel, unpack
from refutil.tflite.kernels._checks import require
from refutil.tflite.kernels._weighted_samples import pruned
from refutil.tflite.samples import Draw, Samples
from refutil.tflite.sparsity import Sparse, Sparsity


def _samples(draw: Draw) -> Samples:
    for name, shape, block in (
        ("rows", (7, 19), (1, 1)),
        ("row_blocks", (5, 32), (1, 4)),
        ("square_blocks", (8, 12), (4, 4)),
        ("filter", (6, 1, 1, 19), (1, 1, 1, 1)),
    ):
        yield draw.case(name, pruned(draw.rng, draw.operand(shape), block))
    values = pruned(draw.rng, draw.operand((6, 9)), (1, 1)).values
    unpack(values)[0][:, 4] = 0
    yield draw.case("columns", Sparse(values, Sparsity((1, 0), (True, True))))


@kernel(
    "DENSIFY",
    types=["float32", "float16", "int8"],
    floats="exact",
    samples=_samples,
    traits=Trait.CONVERTS,
)
def densify(context: Context, input: Constant) -> Plan:
    """The values of a sparse constant, with 0 for each that its file leaves out."""
    require(input.sparsity, "input must be a sparse constant")
    return Plan(input.shape, input.dtype, lambda: input.data, quantization=input.quantization)
