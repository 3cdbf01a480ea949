"""Prepares one op of a graph."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from literal.report.rendering import type_and_shape
from refutil.errors import NotApplicableError
from refutil.tflite import registry
from refutil.tflite.delegation import may_delegate
from refutil.tflite.graph import Graph, Op, Tensor, UnsupportedError
from refutil.tflite.kernel import Kernel
from refutil.tflite.plan import Plan, evaluate

Values: TypeAlias = Mapping[int, NDArray[Any]]


class PreparedOp(NamedTuple):
    """The tensors that an op reads at Eval, and a plan for each output and variable it writes."""

    plans: Sequence[Plan]
    inputs: Sequence[int]
    written: Sequence[int]

    def __call__(self, values: Values) -> Iterator[tuple[int, NDArray[Any]]]:
        results = evaluate(self.plans, [values[index] for index in self.inputs])
        return zip(self.written, results, strict=True)


def prepare_at(graph: Graph, position: int, values: Values | None = None, **how: Any) -> PreparedOp:
    """For the shapes of `values`, which has at least the tensors that `needed_to_prepare` lists.

    `how` is for `Kernel.prepare`.
    """
    op, values = graph.ops[position], values or {}
    needed = needed_to_prepare(graph, op)
    tensors = {
        index: replace(
            graph.tensors[index],
            shape=values[index].shape,
            data=values[index] if index in needed else None,
        )
        for index in op.inputs
        if index is not None and index in values and graph.varies(index)
    }
    return prepare_for(graph, position, tensors, **how)


def prepare_for(
    graph: Graph, position: int, tensors: Mapping[int, Tensor], **how: Any
) -> PreparedOp:
    """With `tensors` in place of the operands that the graph declares."""
    op = graph.ops[position]
    kernel = supported_kernel(graph, op)
    operands = [None if i is None else tensors.get(i, graph.tensors[i]) for i in op.inputs]
    written = [*op.outputs, *state_of(graph, op, kernel)]
    how["intermediates"] = [graph.tensors[index] for index in op.intermediates]
    how["delegated"] = may_delegate(graph, op, kernel)
    plans = prepare(op, operands, [graph.tensors[index] for index in op.outputs], **how)
    inputs = [i for slot in kernel.eval_slots(operands) if (i := op.inputs[slot]) is not None]
    return PreparedOp(plans, inputs, written)


def state_of(graph: Graph, op: Op, kernel: Kernel) -> list[int]:
    """The variable tensors that the op updates."""
    state = [i for slot, i in enumerate(op.inputs) if i is not None and kernel.is_variable(slot)]
    for index in state:
        if not graph.tensors[index].is_variable:
            raise NotApplicableError(f"it keeps state in tensor {index}, which is no variable")
    return state


def prepare(
    op: Op, operands: Sequence[Tensor | None], outputs: Sequence[Tensor], **how: Any
) -> list[Plan]:
    """The op's plans, which must give the declared types. As in LiteRT, they decide the shapes."""
    kernel = registry.find(op.name)
    how |= {"output": outputs[0].quantization, "dtype": outputs[0].dtype, "outputs": outputs}
    plans = kernel.prepare(operands, op.options, **how)
    state = [x for at, x in enumerate(operands) if x and x.is_variable and kernel.is_variable(at)]
    if (count := len(plans) - len(state)) != len(outputs):
        raise NotApplicableError(f"it gives {count} output(s), but {len(outputs)} are declared")
    for plan, output in zip(plans, [*outputs, *state], strict=True):
        if plan.dtype != output.dtype:
            raise not_as_declared(plan, output)
    return plans


def not_as_declared(plan: Plan, output: Tensor) -> NotApplicableError:
    given = type_and_shape(plan.dtype, plan.shape)
    return NotApplicableError(f"the output is declared {output}, but the op gives {given}")


def operands_of(graph: Graph, op: Op, values: Values) -> list[Tensor | None]:
    """Those that are among `values` have them as their data."""

    def operand(index: int) -> Tensor:
        tensor = graph.tensors[index]
        return replace(tensor, data=values[index]) if index in values else tensor

    return [None if index is None else operand(index) for index in op.inputs]


def needed_to_prepare(graph: Graph, op: Op) -> list[int]:
    """The tensors whose values Prepare needs, but which the model computes or takes as inputs."""
    kernel = supported_kernel(graph, op)
    return [
        index
        for slot, index in enumerate(op.inputs)
        if index is not None and kernel.is_constant(slot) and graph.varies(index)
    ]


@contextmanager
def blaming(graph: Graph, position: int) -> Iterator[None]:
    """Puts the op's place and name before any refusal."""
    try:
        yield
    except NotApplicableError as error:
        raise type(error)(f"op {position} ({graph.ops[position].name}): {error}") from error


def supported_kernel(graph: Graph, op: Op) -> Kernel:
    if not (kernel := registry.by_opcode().get(op.name)):
        raise UnsupportedError("no kernel")
    for index in op.inputs + op.outputs:
        if index is not None and (reason := graph.tensors[index].unsupported):
            raise UnsupportedError(f"tensor {index} is {reason}")
    if not op.outputs:
        raise UnsupportedError("it has no output")
    kernel.output_type(operands_of(graph, op, {}), graph.tensors[op.outputs[0]].dtype)
    return kernel
