"""Checks a backend on a StableHLO program, against a tolerance derived from that program."""

from typing import TYPE_CHECKING

from literal.extras import lazy_exports

if TYPE_CHECKING:
    from refutil.errors import UnsupportedOpError
    from refutil.numerics.pieces.schedule import TooLargeError
    from refutil.stablehlo.backends import CrashError, RefusedError, open_backend
    from refutil.stablehlo.cases import Case
    from refutil.stablehlo.checker import assert_correct, check
    from refutil.stablehlo.inputs import MakeFakeArguments, drawn_arguments
    from refutil.stablehlo.reduction import reduced
    from refutil.stablehlo.reference import ground_truth
    from refutil.stablehlo.result import ProgramResult

__all__ = [
    "Case",
    "CrashError",
    "MakeFakeArguments",
    "ProgramResult",
    "RefusedError",
    "TooLargeError",
    "UnsupportedOpError",
    "assert_correct",
    "check",
    "drawn_arguments",
    "ground_truth",
    "open_backend",
    "reduced",
]
__getattr__ = lazy_exports(
    __name__,
    "stablehlo",
    ("jax", "scipy"),
    Case=".cases",
    CrashError=".backends",
    ProgramResult=".result",
    RefusedError=".backends",
    assert_correct=".checker",
    check=".checker",
    open_backend=".backends",
    reduced=".reduction",
    MakeFakeArguments=".inputs",
    TooLargeError="refutil.numerics.pieces.schedule",
    UnsupportedOpError="refutil.errors",
    drawn_arguments=".inputs",
    ground_truth=".reference",
)
