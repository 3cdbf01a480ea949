"""Checks a backend on a StableHLO program, against a tolerance derived from that program."""

from typing import TYPE_CHECKING

from literal.extras import lazy_exports

if TYPE_CHECKING:
    from refutil.numerics.pieces.schedule import TooLargeError
    from refutil.stablehlo.reference import ground_truth
    from refutil.stablehlo.refusals import UnsupportedOpError

__all__ = [
    "TooLargeError",
    "UnsupportedOpError",
    "ground_truth",
]
__getattr__ = lazy_exports(
    __name__,
    "stablehlo",
    ("jax", "scipy"),
    TooLargeError="refutil.numerics.pieces.schedule",
    UnsupportedOpError=".refusals",
    ground_truth=".reference",
)
