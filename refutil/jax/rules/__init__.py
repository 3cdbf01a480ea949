"""How each primitive is evaluated, by name."""

from refutil.jax.rules import (
    arithmetic,
    bits,
    control_flow,
    folds,
    indexing,
    jumps,
    ordering,
    products,
    reductions,
    shapes,
    special,
)

# These take operands of any one shape, whatever shape the equation declares.
ELEMENTWISE = arithmetic.RULES | special.RULES | jumps.RULES | bits.RULES

RULES = (
    ELEMENTWISE
    | shapes.RULES
    | indexing.RULES
    | ordering.RULES
    | reductions.RULES
    | products.RULES
    | folds.RULES
    | control_flow.RULES
)
