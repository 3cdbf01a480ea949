"""Values, and whether they agree."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_MODULES = """base_array arrays assertions bounded comparison error_spec literal literal_test_util
    literal_util"""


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
