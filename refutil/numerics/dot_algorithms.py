"""A dot's algorithm, as JAX and StableHLO state it, in the form that the primitive reads."""

import math
from typing import TypeAlias

from literal import dtypes
from refutil.numerics.error_model import FORMATS, FP22

# The operands' format, how many pieces of it stand for an operand, and the sums' format.
Algorithm: TypeAlias = tuple[str | None, int, str | None]


def algorithm_of(
    operands: tuple[str, str], components: tuple[int, int], products: int, sums: str, is_fast: bool
) -> Algorithm:
    """A format is "tf32" or a float type's name. `is_fast` allows imprecise accumulation."""
    pieces = pieces_for(products)
    if max(components) > 1:  # JAX's presets leave these at 1, and count only the products
        pieces = min(pieces, *components)
    is_imprecise = is_fast and _roundoff(sums) < FORMATS["float16"]
    return max(operands, key=_roundoff), pieces, FP22 if is_imprecise else sums


def pieces_for(products: int) -> int:
    """The precision of n pieces takes the n(n + 1)/2 largest of their products."""
    return max((math.isqrt(8 * products + 1) - 1) // 2, 1)


def _roundoff(name: str) -> float:
    return FORMATS.get(name) or dtypes.unit_roundoff(dtypes.element_type(name))
