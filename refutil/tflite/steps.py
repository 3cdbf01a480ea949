"""Prepares one op of a graph."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from numpy.typing import NDArray

from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.delegation import may_delegate
from refutil.tflite.graph import Graph, Tensor, UnsupportedError, describe
from refutil.tflite.kernel import Kernel
from refutil.tflite.plan import Plan
from refutil.tflite.profiles import DEFAULT_PROFILE

Values: TypeAlias = Mapping[int, NDArray[Any]]


@dataclass(frozen=True)
class Step:
    """An op's plan, with the tensors that it reads at Eval and the one that it writes."""

    plan: Plan
    inputs: tuple[int, ...]
    output: int

    def operands(self, values: Values) -> list[NDArray[Any]]:
        return [values[index] for index in self.inputs]

    def __call__(self, values: Values) -> NDArray[Any]:
        return self.plan(*self.operands(values))


def constants(graph: Graph) -> dict[int, NDArray[Any]]:
    """The values of each constant tensor, by index."""
    return {index: each.data for index, each in enumerate(graph.tensors) if each.data is not None}


def prepare_step(
    graph: Graph,
    position: int,
    values: Values | None = None,
    *,
    profile: str = DEFAULT_PROFILE,
    rule: Rule | None = None,
    delegated: bool | None = None,
) -> Step:
    """Prepares op `position`. `values` supplies the tensors that `needed_to_prepare` lists.

    `delegated` is for an op that was cut out of the graph which decides that.
    """
    op = graph.ops[position]
    needed = needed_to_prepare(graph, position)
    operands = [None if index is None else graph.tensors[index] for index in op.inputs]
    with blaming(graph, position):
        kernel = registry.find(op.name)
        for slot, index in enumerate(op.inputs):
            if index in needed and values is not None:
                operands[slot] = replace(graph.tensors[index], data=values[index])
        output = graph.tensors[op.outputs[0]]
        plan = kernel.prepare(
            operands,
            op.options,
            output=output.quantization,
            dtype=output.dtype,
            profile=profile,
            rule=rule,
            delegated=may_delegate(graph, op, kernel) if delegated is None else delegated,
        )
        if plan.shape != output.shape:
            given = describe(plan.dtype, plan.shape)
            raise ValueError(f"the output is declared {output}, but the op gives {given}")
    inputs = [
        i for slot, i in enumerate(op.inputs) if i is not None and not kernel.is_constant(slot)
    ]
    return Step(plan, tuple(inputs), op.outputs[0])


def needed_to_prepare(graph: Graph, position: int) -> list[int]:
    """The tensors whose values Prepare needs, but which the model computes or takes as inputs."""
    with blaming(graph, position):
        kernel = _supported_kernel(graph, position)
    return [
        index
        for slot, index in enumerate(graph.ops[position].inputs)
        if index is not None and kernel.is_constant(slot) and graph.varies(index)
    ]


@contextmanager
def blaming(graph: Graph, position: int) -> Iterator[None]:
    """Puts the op's place and name before any ValueError."""
    try:
        yield
    except ValueError as error:
        kind = UnsupportedError if isinstance(error, UnsupportedError) else ValueError
        raise kind(f"op {position} ({graph.ops[position].name}): {error}") from error


def _supported_kernel(graph: Graph, position: int) -> Kernel:
    op = graph.ops[position]
    if op.name not in registry.by_opcode():
        raise UnsupportedError("no kernel")
    for index in op.inputs + op.outputs:
        if index is not None and graph.tensors[index].unsupported:
            raise UnsupportedError(f"tensor {index} is {graph.tensors[index].unsupported}")
    if len(op.outputs) != 1:
        raise UnsupportedError(f"expected one output, got {len(op.outputs)}")
    operands: list[Tensor | None] = [None if i is None else graph.tensors[i] for i in op.inputs]
    kernel = registry.find(op.name)
    kernel.output_type(operands, graph.tensors[op.outputs[0]].dtype)
    return kernel
