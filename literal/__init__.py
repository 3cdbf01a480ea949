"""Values, and whether they agree."""

import importlib
from types import ModuleType

from literal import golden
from literal.arrays import Array2D, Array3D, Array4D, MakeLinspaceArray2D
from literal.assertions import assert_equal, assert_near
from literal.base_array import Array
from literal.bounded import Bounded
from literal.comparison import Comparison, compare
from literal.error_spec import ErrorSpec, LowPrecisionFPErrorSpec
from literal.literal import Literal
from literal.literal_test_util import LiteralTestUtil
from literal.literal_util import LiteralUtil

__all__ = [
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


def __getattr__(name: str) -> ModuleType:
    # On use, since importing absltest defines command-line flags.
    if name == "testing":
        return importlib.import_module("literal.testing")
    raise AttributeError(f"module 'literal' has no attribute {name!r}")
