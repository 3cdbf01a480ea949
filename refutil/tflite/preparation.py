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
    """`values` has the tensors that `needed_to_prepare` lists. `how` is for `Kernel.prepare`."""
    op = graph.ops[position]
    kernel = supported_kernel(graph, op)
    operands = operands_of(graph, op, {i: (values or {})[i] for i in needed_to_prepare(graph, op)})
    outputs = [graph.tensors[index] for index in op.outputs]
    how["intermediates"] = [graph.tensors[index] for index in op.intermediates]
    plans = prepare(op, operands, outputs, delegated=may_delegate(graph, op, kernel), **how)
    inputs = [
        index for slot in kernel.eval_slots(operands) if (index := op.inputs[slot]) is not None
    ]
    variables = [index for index in inputs if graph.tensors[index].is_variable]
    return PreparedOp(plans, inputs, [*op.outputs, *variables])


def prepare(
    op: Op, operands: Sequence[Tensor | None], outputs: Sequence[Tensor], **how: Any
) -> list[Plan]:
    """The op's plans, which must give just the outputs that are declared."""
    how |= {"output": outputs[0].quantization, "dtype": outputs[0].dtype, "outputs": outputs}
    plans = registry.find(op.name).prepare(operands, op.options, **how)
    variables = [each for each in operands if each and each.is_variable]
    if (count := len(plans) - len(variables)) != len(outputs):
        raise NotApplicableError(f"it gives {count} output(s), but {len(outputs)} are declared")
    for plan, output in zip(plans, [*outputs, *variables], strict=True):
        if (plan.shape, plan.dtype) != (output.shape, output.dtype):
            given = type_and_shape(plan.dtype, plan.shape)
            raise NotApplicableError(f"the output is declared {output}, but the op gives {given}")
    return plans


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
    for slot, index in enumerate(op.inputs + op.outputs):
        if index is None:
            continue
        tensor, is_state = graph.tensors[index], slot < len(op.inputs) and kernel.is_variable(slot)
        if tensor.unsupported or tensor.is_variable != is_state:
            what = tensor.unsupported or ("no variable" if is_state else "a variable")
            raise UnsupportedError(f"tensor {index} is {what}")
    if not op.outputs:
        raise UnsupportedError("it has no output")
    kernel.output_type(operands_of(graph, op, {}), graph.tensors[op.outputs[0]].dtype)
    return kernel
