"""What PyTorch checks of an op's values as it runs, such as that an index is in range.

A reference must also not return what it never wrote.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from literal import dtypes
from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.maths import Traced, apply
from refutil.numerics.program import Node, Program
from refutil.numerics.rewriting import pruned, rewritten
from refutil.torch import refusals


def requiring(x: Traced, fault: Callable[[Array], Exception | None]) -> Traced:
    """The same values, marked. `fault` says what is wrong with the true ones, if anything is."""
    return apply("copy", x.shape, x, fault=fault)


def require_defined(program: Program) -> None:
    """The results must be the same, whatever lay in the memory that `torch.empty` gave."""
    if not (empty := [node for node in program.body.nodes if "is_undefined" in node.attributes]):
        return

    def refilled(node: Node) -> list[Node]:
        if "is_undefined" not in node.attributes:
            return [node]
        other = np.nan if dtypes.is_inexact(node.results[0].dtype) else 1
        return [replace(node, attributes={"value": other})]

    other = replace(program, body=rewritten(program.body, refilled))
    pairs = zip(true_values(program), true_values(other), strict=True)
    if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
        raise refusals.refusal(
            [(refusals.UNDEFINED, line) for line in {x.source: 0 for x in empty}]
        )


def require_preconditions(program: Program) -> None:
    if not (marks := [node for node in program.body.nodes if "fault" in node.attributes]):
        return
    body = pruned(replace(program.body, results=[node.operands[0] for node in marks]))
    for node, values in zip(marks, true_values(replace(program, body=body)), strict=True):
        if error := node.attributes["fault"](values):
            raise type(error)(f"the reference fails at {node.source}: {error}")
