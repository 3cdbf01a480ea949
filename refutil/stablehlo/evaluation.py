"""A program's true results without their tolerances, which is far quicker."""

from collections.abc import Sequence

from literal import dtypes
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Program
from refutil.stablehlo.module import Module
from refutil.stablehlo.translation import translated


def true_results(module: Module, arguments: Sequence[Array]) -> list[Array]:
    """Each is rounded to its declared type."""
    values = true_values(Program(translated(module), arguments))
    return [dtypes.round_to(x, y.dtype) for x, y in zip(values, module.result_types, strict=True)]
