"""MATRIX_DIAG and MATRIX_SET_DIAG."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.kernels._moves import NUMBERS, alike, moved
from refutil.tflite.samples import Draw, Samples


def _samples(draw: Draw) -> Samples:
    for name, shape in {"vector": (19,), "batches": (2, 3, 5)}.items():
        yield draw.case(name, replace(draw, quantized=False).operand(shape))


@kernel(
    "MATRIX_DIAG",
    types=NUMBERS,
    options_table="MatrixDiagOptions",
    floats="exact",
    samples=_samples,
)
def matrix_diag(context: Context, diagonal: Tensor) -> Plan:
    """A square matrix for each row, with that diagonal. The rest is 0, whatever the zero point."""
    require(diagonal.ndim, f"diagonal must have a last axis, got {diagonal}")
    shape = (*diagonal.shape, diagonal.shape[-1])
    return moved(
        context, shape, lambda x: _with_diagonal(np.zeros(shape, x.dtype), x), diagonal=diagonal
    )


def _replacements(draw: Draw) -> Samples:
    for name, shape in {"square": (7, 7), "wide": (2, 3, 5), "tall": (2, 3, 5, 4)}.items():
        yield draw.case(name, *alike(draw, shape, (*shape[:-2], min(shape[-2:]))))


@kernel(
    "MATRIX_SET_DIAG",
    types=NUMBERS,
    options_table="MatrixSetDiagOptions",
    floats="exact",
    samples=_replacements,
)
def matrix_set_diag(context: Context, input: Tensor, diagonal: Tensor) -> Plan:
    """The input, with a new main diagonal in each matrix of its last two axes."""
    require(input.ndim >= 2, f"input must have at least 2 dimensions, got {input}")
    require_type("diagonal", diagonal, input.dtype.name)
    wanted = (*input.shape[:-2], min(input.shape[-2:]))
    require(diagonal.shape == wanted, f"diagonal must have shape {list(wanted)}, got {diagonal}")
    return moved(context, input.shape, _with_diagonal, input=input, diagonal=diagonal)


def _with_diagonal(matrices: NDArray[Any], diagonal: NDArray[Any]) -> NDArray[Any]:
    result, places = matrices.copy(), np.arange(diagonal.shape[-1])
    result[..., places, places] = diagonal
    return result
