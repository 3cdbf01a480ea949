"""A model's runs as one flat graph, which has fixed shapes, no state and no subgraphs."""

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from refutil.tflite import registry
from refutil.tflite.checker.stuck_layers import is_stuck
from refutil.tflite.checker.verdicts import Place
from refutil.tflite.dumps.dump import Checksum, Gap
from refutil.tflite.graph import Graph, Shape
from refutil.tflite.kernel import Trait
from refutil.tflite.preparation import Values


class Origin(NamedTuple):
    """The op of the model that a flat op comes from.

    Attributes:
        handles: the VAR_HANDLE ops that it relies on, which share its verdict.
        inside: where it lies, if that is in a subgraph that the op calls.
        is_setup: whether that subgraph runs only once, to give variables their first values.
    """

    step: int
    position: int
    handles: tuple[int, ...] = ()
    inside: Place | None = None
    is_setup: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Unrolled(Graph):
    """Each op of the model appears once for each time step, and each turn of a loop.

    Attributes:
        steps: for each time step, the flat tensor of each tensor of the model's main graph.
        origins: one for each op.
        state: the tensors that hold a variable's new value, each with the variable.
        initial: the tensors that hold a variable's value before any time step has written it.
        obstacles: why the ops at some positions could not be followed.
        misshapen: the shape that their op gives, for the tensors whose dump has another.
        visited: the subgraphs that each op of the model ran.
        gaps: why the values of some tensors are not known, though they were dumped.
        checksums: those of the tensors whose dump holds nothing more.
        surplus: what a raw dump holds past the end of its tensor.
    """

    model: Graph
    steps: tuple[Mapping[int, int], ...]
    origins: tuple[Origin, ...]
    state: Mapping[int, Hashable]
    initial: frozenset[int]
    obstacles: Mapping[int, str]
    misshapen: Mapping[int, Shape]
    visited: Mapping[int, Set[int]]
    gaps: Mapping[int, Gap]
    checksums: Mapping[int, Checksum]
    surplus: Values

    @cached_property
    def writers(self) -> Mapping[int, int]:
        return {index: position for position, op in enumerate(self.ops) for index in op.outputs}

    @cached_property
    def numbers(self) -> Mapping[int, int]:
        """The model's own index for each tensor that can be dumped."""
        return {flat: index for step in self.steps for index, flat in step.items()}

    def instances(self, indices: Iterable[int]) -> list[int]:
        """The flat tensors of these tensors of the model."""
        return [step[index] for index in indices for step in self.steps if index in step]

    def at_step(self, values: Values, step: int) -> Values:
        """By the model's own indices."""
        return {index: values[flat] for index, flat in self.steps[step].items() if flat in values}

    def positions(self, flat: Iterable[int]) -> tuple[int, ...]:
        """The ops of the model behind these flat ones."""
        origins = [self.origins[each] for each in flat]
        return tuple(sorted({at for each in origins for at in (each.position, *each.handles)}))

    def dumpable(self, tensors: Iterable[int]) -> list[int]:
        """The model's own indices, for those that have one."""
        return sorted({self.numbers[each] for each in tensors if each in self.numbers})

    @cached_property
    def invariant(self) -> frozenset[int]:
        """The tensors that are the same whatever values the inputs have, such as a shape."""
        setups = {at for at, each in enumerate(self.origins) if each.is_setup}
        written = {i for at, op in enumerate(self.ops) if at not in setups for i in op.outputs}
        changing = {key for index, key in self.state.items() if index in written}
        varying = self.initial | {index for index, key in self.state.items() if key in changing}
        invariant = set(self.stored_values) - varying
        for position, op in enumerate(self.ops):
            kernel = None if position in self.obstacles else registry.find(op.name)
            read = [index for index in op.inputs if index is not None]
            if kernel and (
                Trait.READS_ONLY_SHAPES in kernel.traits
                or invariant.issuperset(read)
                or is_stuck(self, position, kernel)
            ):
                invariant.update(set(op.outputs) - varying)
        return frozenset(invariant)
