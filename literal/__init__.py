"""Values, and whether they agree."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from literal import golden
    from literal.comparison.assertions import assert_equal, assert_near
    from literal.comparison.bounded import Bounded
    from literal.comparison.compare import Comparison, compare
    from literal.comparison.error_spec import ErrorSpec, LowPrecisionFPErrorSpec
    from literal.xla.arrays import Array2D, Array3D, Array4D, MakeLinspaceArray2D
    from literal.xla.base_array import Array
    from literal.xla.literal import Literal
    from literal.xla.literal_test_util import LiteralTestUtil
    from literal.xla.literal_util import LiteralUtil
    from literal.xla.primitive_types import (
        BF16,
        C64,
        C128,
        F4E2M1FN,
        F6E2M3FN,
        F6E3M2FN,
        F8E3M4,
        F8E4M3,
        F8E4M3B11FNUZ,
        F8E4M3FN,
        F8E4M3FNUZ,
        F8E5M2,
        F8E5M2FNUZ,
        F8E8M0FNU,
        F16,
        F32,
        F64,
        PRED,
        S1,
        S2,
        S4,
        S8,
        S16,
        S32,
        S64,
        U1,
        U2,
        U4,
        U8,
        U16,
        U32,
        U64,
    )

__all__ = [
    "BF16",
    "C64",
    "C128",
    "F4E2M1FN",
    "F6E2M3FN",
    "F6E3M2FN",
    "F8E3M4",
    "F8E4M3",
    "F8E4M3B11FNUZ",
    "F8E4M3FN",
    "F8E4M3FNUZ",
    "F8E5M2",
    "F8E5M2FNUZ",
    "F8E8M0FNU",
    "F16",
    "F32",
    "F64",
    "PRED",
    "S1",
    "S2",
    "S4",
    "S8",
    "S16",
    "S32",
    "S64",
    "U1",
    "U2",
    "U4",
    "U8",
    "U16",
    "U32",
    "U64",
    "Array",
    "Array2D",
    "Array3D",
    "Array4D",
    "Bounded",
    "Comparison",
    "ErrorSpec",
    "Literal",
    "LiteralTestUtil",
    "LiteralUtil",
    "LowPrecisionFPErrorSpec",
    "MakeLinspaceArray2D",
    "assert_equal",
    "assert_near",
    "compare",
    "golden",
]

_MODULES = """comparison.assertions comparison.bounded comparison.compare comparison.error_spec
    xla.base_array xla.arrays xla.literal xla.literal_test_util xla.literal_util
    xla.primitive_types"""


def __getattr__(name: str) -> Any:
    # On use: pytest imports this package before a project's conftest.py can set up NumPy's
    # environment, and importing absltest defines command-line flags.
    if name in ("golden", "testing"):
        return importlib.import_module(f"literal.{name}")
    for module in _MODULES.split() if name in __all__ else ():
        if name in (members := vars(importlib.import_module(f"literal.{module}"))):
            return globals().setdefault(name, members[name])
    raise AttributeError(f"module 'literal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
