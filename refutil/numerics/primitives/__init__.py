"""How each primitive is evaluated, by name."""

from literal import dtypes
from refutil.numerics.primitives import (
    arithmetic,
    bits,
    control_flow,
    discontinuous,
    folds,
    householder,
    indexing,
    narrowing,
    ordering,
    products,
    ragged,
    random_bits,
    reductions,
    shapes,
    special,
    triangular,
    with_functions,
)
from refutil.numerics.program import Node, Region

# These take operands of any one shape, whatever shape the node declares.
ELEMENTWISE = (
    arithmetic.PRIMITIVES
    | special.PRIMITIVES
    | discontinuous.PRIMITIVES
    | bits.PRIMITIVES
    | narrowing.PRIMITIVES
)

PRIMITIVES = (
    ELEMENTWISE
    | shapes.PRIMITIVES
    | indexing.PRIMITIVES
    | ordering.PRIMITIVES
    | reductions.PRIMITIVES
    | products.PRIMITIVES
    | ragged.PRIMITIVES
    | triangular.PRIMITIVES
    | householder.PRIMITIVES
    | random_bits.PRIMITIVES
    | folds.PRIMITIVES
    | with_functions.PRIMITIVES
    | control_flow.PRIMITIVES
)


def unsupported(region: Region) -> list[tuple[str, str]]:
    """Each thing that cannot be evaluated, with its source line."""
    found = ((what, node.source) for node in region.walk() if (what := _unsupported(node)))
    return list(dict.fromkeys(found))


def _unsupported(node: Node) -> str | None:
    name = node.primitive
    if name not in PRIMITIVES:
        return name
    if name in ("atan2", "cumlogsumexp") and not dtypes.is_float(node.operands[0].dtype):
        return f"{name} of {node.operands[0].dtype}"
    if name in folds.PRIMITIVES | with_functions.PRIMITIVES:
        used = {inner.primitive for inner in node.regions[0].walk() if not is_elementwise(inner)}
        if others := used - {"call", "copy"}:
            return f"{name} with a function that uses {', '.join(sorted(others))}"
    return None


def is_elementwise(node: Node) -> bool:
    if node.primitive == "bitcast_convert_type":
        return node.operands[0].shape == node.results[0].shape
    return node.primitive in ELEMENTWISE
