"""XLA's `ReferenceUtil`, a thin layer over `refutil.ops`."""

from refutil.reference_util.convolutions import Convolutions
from refutil.reference_util.maps import Maps
from refutil.reference_util.reductions import Reductions
from refutil.reference_util.shapes import Shapes


class ReferenceUtil(Convolutions, Maps, Reductions, Shapes):
    """Reference results, under XLA's names and argument orders.

    Operands are containers, arrays or nested lists of one element type, which the result keeps.
    Floats are computed in float64 and rounded once; integer arithmetic is exact and wraps.
    A result of rank 1 is an ndarray, and any other an Array2D, Array3D or Array4D.
    """
