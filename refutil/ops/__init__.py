"""Rank-generic maths on ndarrays.

Each op computes in the NumPy type of the arrays that it is given, and neither widens nor rounds:
integers wrap, and floats overflow in silence. `in_wide_type` makes a reference of any of them.
`gpu_matmul` alone has an arithmetic of its own, that of a GPU.
"""

from refutil.ops.convolution import (
    ConvDimensionNumbers,
    DimensionNumbers,
    conv_dimension_numbers,
    convolve,
    convolver,
)
from refutil.ops.elementwise import apply_binary, common_type, in_wide_type
from refutil.ops.linalg import dot_general, dot_terms, matmul
from refutil.ops.matrix_units import MATRIX_UNITS, MatrixUnit, gpu_matmul
from refutil.ops.reduce import reduce_axes, reduce_window, select_and_scatter, select_in_windows
from refutil.ops.shape import (
    broadcast_in_dim,
    clamped_slice,
    concatenate,
    dilated_size,
    pad,
    strided_slice,
)
from refutil.ops.window import Padding, Window, explicit_padding, window_view

__all__ = [
    "MATRIX_UNITS",
    "ConvDimensionNumbers",
    "DimensionNumbers",
    "MatrixUnit",
    "Padding",
    "Window",
    "apply_binary",
    "broadcast_in_dim",
    "clamped_slice",
    "common_type",
    "concatenate",
    "conv_dimension_numbers",
    "convolve",
    "convolver",
    "dilated_size",
    "dot_general",
    "dot_terms",
    "explicit_padding",
    "gpu_matmul",
    "in_wide_type",
    "matmul",
    "pad",
    "reduce_axes",
    "reduce_window",
    "select_and_scatter",
    "select_in_windows",
    "strided_slice",
    "window_view",
]
