"""The rule that translates each op, by its name."""

from refutil.stablehlo.ops import (
    control_flow,
    elementwise,
    indexing,
    linear_algebra,
    normalization,
    ordering,
    products,
    reductions,
    shapes,
    storage,
)
from refutil.stablehlo.step import Rule

_ARITHMETIC = elementwise.RULES | products.RULES | linear_algebra.RULES | normalization.RULES

RULES: dict[str, Rule] = {
    **{name: storage.in_expressed_types(rule) for name, rule in _ARITHMETIC.items()},
    **storage.RULES,
    **shapes.RULES,
    **indexing.RULES,
    **ordering.RULES,
    **reductions.RULES,
}
RULES |= control_flow.RULES | control_flow.rules_for_wrapped_ops(RULES)

CONTROL_FLOW = frozenset({"func.call", "stablehlo.case", "stablehlo.if", "stablehlo.while"})
