"""Roundings that a kernel may make, apart from the types that its reference declares."""

from dataclasses import replace

from refutil.numerics.ensemble import Runs
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.program import Value


def _narrowed(node: LiveNode, operand: Runs) -> Runs:
    """The operand after a trip through the type `format`."""
    stored = replace(node.definition, results=[Value(node.shape, node["format"])])
    return replace(node, definition=stored).rounded_unless_exact(operand.copy())


PRIMITIVES: dict[str, Primitive] = {"narrowed": _narrowed}
