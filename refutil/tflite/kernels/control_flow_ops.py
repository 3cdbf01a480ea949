"""IF, WHILE, CALL_ONCE and STABLEHLO_COMPOSITE. Subgraph 0 is the model's main graph."""

from refutil.tflite.control import control
from refutil.tflite.machine import Machine, Value


@control("IF", "IfOptions")
def if_(
    machine: Machine[Value],
    condition: Value,
    *operands: Value,
    then_subgraph_index: int = 0,
    else_subgraph_index: int = 0,
) -> list[Value]:
    """The outputs of one subgraph or the other, on the operands after the condition."""
    branch = then_subgraph_index if machine.is_true(condition) else else_subgraph_index
    return machine.call(branch, operands)


@control("WHILE", "WhileOptions")
def while_(
    machine: Machine[Value],
    *operands: Value,
    cond_subgraph_index: int = 0,
    body_subgraph_index: int = 0,
) -> list[Value]:
    """Applies the body to its own outputs for as long as the condition holds of them."""
    values = list(operands)
    while machine.holds(cond_subgraph_index, values):
        values = machine.call(body_subgraph_index, values)
    return values


@control("CALL_ONCE", "CallOnceOptions")
def call_once(machine: Machine[Value], *, init_subgraph_index: int = 0) -> list[Value]:
    """Runs a subgraph, which sets variables, unless the session has run it already."""
    machine.call_once(init_subgraph_index)
    return []


@control("STABLEHLO_COMPOSITE", "StableHLOCompositeOptions")
def composite(
    machine: Machine[Value], *operands: Value, decomposition_subgraph_index: int = 0
) -> list[Value]:
    """A named group of ops, such as a normalization, computed by the subgraph that defines it."""
    return machine.call(decomposition_subgraph_index, operands)
