"""What PyTorch checks of an op's values as it runs, such as that an index is in range."""

from collections.abc import Callable
from dataclasses import replace

from refutil.numerics.ensemble import Array
from refutil.numerics.interpreter import true_values
from refutil.numerics.maths import Traced, apply
from refutil.numerics.program import Program
from refutil.numerics.rewriting import pruned


def requiring(x: Traced, fault: Callable[[Array], Exception | None]) -> Traced:
    """The same values, marked. `fault` says what is wrong with the true ones, if anything is."""
    return apply("copy", x.shape, x, fault=fault)


def require_preconditions(program: Program) -> None:
    if not (marks := [node for node in program.body.nodes if "fault" in node.attributes]):
        return
    body = pruned(replace(program.body, results=[node.operands[0] for node in marks]))
    for node, values in zip(marks, true_values(replace(program, body=body)), strict=True):
        if error := node.attributes["fault"](values):
            raise type(error)(f"the reference fails at {node.source}: {error}")
