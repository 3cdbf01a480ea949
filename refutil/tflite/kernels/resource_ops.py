"""Resource variables, which all the subgraphs of a model share."""

from refutil.tflite.control import control
from refutil.tflite.machine import Handle, Machine, Value


@control("VAR_HANDLE", "VarHandleOptions")
def var_handle(
    machine: Machine[Value], *, container: bytes | None = None, shared_name: bytes | None = None
) -> list[Handle]:
    """Handles with the same container and name stand for the same variable."""
    return [machine.handle(container or b"", shared_name or b"")]


@control("READ_VARIABLE", "ReadVariableOptions")
def read_variable(machine: Machine[Value], handle: Value) -> list[Value]:
    """A variable that was never assigned reads as zeros, as in TFLM. LiteRT refuses to read it."""
    return [machine.read(handle)]


@control("ASSIGN_VARIABLE", "AssignVariableOptions", writes_state=True)
def assign_variable(machine: Machine[Value], handle: Value, value: Value) -> list[Value]:
    machine.assign(handle, value)
    return []
