"""A StableHLO program as plain data, which can be taken apart and put together again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from refutil.stablehlo.attributes import value_of
from refutil.stablehlo.value_types import Type


@dataclass(frozen=True, eq=False)
class Variable:
    """A block's parameter or an op's result."""

    type: Type


@dataclass(frozen=True, eq=False)
class Op:
    """`name` is such as "stablehlo.add". `attributes` are as MLIR prints them.

    `op[name]` is an attribute's value, and `source` the line that the op comes from. In a library's
    function that is empty, until the op takes the line of a call.
    """

    name: str
    operands: Sequence[Variable]
    results: Sequence[Variable]
    attributes: Mapping[str, str] = field(default_factory=dict, repr=False)
    regions: Sequence["Block"] = field(default=(), repr=False)
    source: str = ""

    def __getitem__(self, name: str) -> Any:
        return value_of(self.attributes[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.attributes else default

    @cached_property
    def captured(self) -> tuple[Variable, ...]:
        """The variables from outside that its regions use."""
        return tuple(dict.fromkeys(each for block in self.regions for each in block.captured))

    @property
    def inputs(self) -> tuple[Variable, ...]:
        """Its operands, and then what it captures."""
        return (*self.operands, *self.captured)


@dataclass(frozen=True, eq=False)
class Block:
    """A function's body or an op's region. `results` are what it returns."""

    parameters: Sequence[Variable]
    ops: Sequence[Op]
    results: Sequence[Variable]

    @cached_property
    def makers(self) -> dict[Variable, Op]:
        return {result: op for op in self.ops for result in op.results}

    @cached_property
    def captured(self) -> tuple[Variable, ...]:
        own = {*self.parameters, *self.makers}
        used = [*(each for op in self.ops for each in op.inputs), *self.results]
        return tuple(dict.fromkeys(each for each in used if each not in own))

    def walk(self) -> Iterator[Op]:
        """Every op, at any depth."""
        for op in self.ops:
            yield op
            for block in op.regions:
                yield from block.walk()


@dataclass(frozen=True, eq=False)
class Module:
    """Functions by name, one of which is "main".

    Attributes:
        declarations: the other ops at the top level, such as a mesh, as MLIR prints them.
        text: the program as it was read, or None if it was built or changed since.
    """

    functions: Mapping[str, Block] = field(repr=False)
    declarations: Sequence[str] = ()
    text: str | None = field(default=None, init=False, repr=False)

    @property
    def main(self) -> Block:
        return self.functions["main"]

    @property
    def argument_types(self) -> list[Type]:
        """Of the arrays that `main` takes, with tuples flattened."""
        return [leaf for each in self.main.parameters for leaf in each.type.leaves]

    @property
    def result_types(self) -> list[Type]:
        return [leaf for each in self.main.results for leaf in each.type.leaves]
