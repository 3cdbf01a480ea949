"""What cases each op gets. A recipe takes a `Draw` and yields drafts.

An op that takes only `input`, or only `input1` and `input2`, needs no recipe of its own.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Kernel
from refutil.tflite.vectors.drafts import Draft, Draw
from refutil.tflite.vectors.recipes import binary, layout, reductions, unary, weighted

Recipe: TypeAlias = Callable[[Draw], Iterator[Draft]]

_BY_OPERANDS: dict[tuple[str, ...], Recipe] = {
    ("input",): unary.any_unary,
    ("input1", "input2"): binary.any_binary,
}
_BY_OPCODE: dict[str | None, Recipe] = {
    "ADD": binary.add_or_sub,
    "ARG_MAX": reductions.arg_extremum,
    "ARG_MIN": reductions.arg_extremum,
    "AVERAGE_POOL_2D": reductions.pool,
    "CAST": unary.cast,
    "CONCATENATION": layout.concatenation,
    "CONV_2D": weighted.conv_2d,
    "DEPTHWISE_CONV_2D": weighted.depthwise_conv_2d,
    "DEQUANTIZE": unary.dequantize,
    "FULLY_CONNECTED": weighted.fully_connected,
    "L2_NORMALIZATION": unary.l2_normalization,
    "MAX_POOL_2D": reductions.pool,
    "MEAN": reductions.mean,
    "MUL": binary.mul,
    "PAD": layout.pad,
    "POW": binary.power,
    "QUANTIZE": unary.quantize,
    "RELU": unary.relu,
    "RELU6": unary.relu,
    "RESHAPE": layout.reshape,
    "SPARSE_TO_DENSE": layout.sparse_to_dense,
    "STRIDED_SLICE": layout.strided_slice,
    "SUB": binary.add_or_sub,
    "TANH": unary.tanh,
    "TRANSPOSE": layout.transpose,
    "TRANSPOSE_CONV": weighted.transpose_conv,
}


def recipe_for(kernel: Kernel) -> Recipe:
    recipe = _BY_OPCODE.get(kernel.opcode) or _BY_OPERANDS.get(kernel.operands)
    if recipe is None:
        raise UnsupportedError(
            f"{kernel.opcode} has no vectors: its operands ({', '.join(kernel.operands)}) need a "
            f"recipe in {__name__}"
        )
    return recipe
