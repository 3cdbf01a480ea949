"""Turns a StableHLO program into the program form of `refutil.numerics`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from refutil.errors import NotApplicableError
from refutil.numerics.primitives import unsupported
from refutil.numerics.program import Node, Region, Value
from refutil.numerics.rewriting import pruned
from refutil.stablehlo.module import Block, Module, Op, Variable
from refutil.stablehlo.ops import CONTROL_FLOW, RULES
from refutil.stablehlo.refusals import refuse
from refutil.stablehlo.rewriting import MOST_OPS, Stack
from refutil.stablehlo.step import Filler, Step
from refutil.stablehlo.value_types import Type


def translated(module: Module, *, op_by_op: bool = False, filler: Filler | None = None) -> Region:
    """`main`, as a function of its arrays. It raises UnsupportedOpError, unless no result needs it.

    With `op_by_op`, each op but for calls, branches and loops is one node. Its `origin` is the Op,
    and its operands are the arrays in `op.inputs`. With a `filler`, that gives the elements that
    StableHLO leaves to the implementation, in nodes that have the attribute "unspecified".
    """
    region = region_of(module, op_by_op, filler)
    ends = ("an argument", module.argument_types), ("a result", module.result_types)
    unknown = [
        (f"{what} of type {x}", "@main") for what, some in ends for x in some if not x.is_array
    ]
    refuse(unknown or unsupported(region))
    return region


def region_of(module: Module, op_by_op: bool = False, filler: Filler | None = None) -> Region:
    """The same, with a node that cannot be evaluated for each thing that is not supported."""
    return _Scope(module, op_by_op, filler).region(module.main, ())


@dataclass
class _Scope:
    """One region that is being written. Calls are written out, so idioms show across them."""

    module: Module
    op_by_op: bool
    filler: Filler | None
    stack: Stack = field(default_factory=Stack)
    nodes: list[Node] = field(default_factory=list)
    names: dict[Variable, Sequence[Value]] = field(default_factory=dict)
    makers: dict[Value, Node] = field(default_factory=dict)
    aliases: dict[Value, Value] = field(default_factory=dict)

    def region(self, block: Block, captured: Sequence[Variable]) -> Region:
        """It takes what `passed` gives for `captured`, and then the block's own parameters."""
        inner, parameters = replace(self, nodes=[], names={}), []
        for variable in captured:
            inner.names[variable] = [self._inside(each) for each in self.names[variable]]
            parameters += [each for each in inner.names[variable] if each.data is None]
        own = _values(x.type for x in block.parameters)
        results = inner._run(block, own)
        return pruned(Region([*parameters, *own], inner.nodes, results))

    def passed(self, captured: Sequence[Variable]) -> list[Value]:
        return [each for each in map(self._folded, self._arrays(captured)) if each.data is None]

    def called(self, function: str, op: Op, operands: Sequence[Value]) -> list[Value]:
        if function not in self.module.functions:
            raise NotApplicableError(f"of @{function}, which has no body")
        inner = replace(self, names={}, stack=self.stack.entered(function, op))
        return inner._run(self.module.functions[function], operands)

    def _folded(self, value: Value) -> Value:
        return self.aliases[value] if self._is_constant(value) else value

    def _is_constant(self, value: Value) -> bool:
        return value in self.aliases and self.aliases[value].data is not None

    def _inside(self, value: Value) -> Value:
        if (value := self._folded(value)).data is not None:
            return value
        self.aliases[parameter := Value(value.shape, value.dtype)] = value
        return parameter

    def _arrays(self, variables: Iterable[Variable]) -> list[Value]:
        return [each for variable in variables for each in self.names[variable]]

    def _bind(self, variables: Iterable[Variable], values: Iterable[Value]) -> None:
        waiting = iter(values)
        self.names.update({x: list(islice(waiting, len(x.type.leaves))) for x in variables})

    def _run(self, block: Block, operands: Sequence[Value]) -> list[Value]:
        self._bind(block.parameters, operands)
        for op in map(self.stack.located, block.ops):
            is_alone = self.op_by_op and op.name not in CONTROL_FLOW
            self._bind(op.results, self._alone(op) if is_alone else self._translated(op))
            if len(self.makers) > MOST_OPS:
                raise ValueError(
                    f"with its calls written out, the program has over {MOST_OPS:,} ops"
                )
        return self._arrays(block.results)

    def _alone(self, op: Op) -> Sequence[Value]:
        operands = self._arrays(op.inputs)
        parameters = [Value(each.shape, each.dtype) for each in operands]
        self.aliases.update(zip(parameters, operands, strict=True))
        inner = replace(self, op_by_op=False, nodes=[], names={})
        inner._bind(op.inputs, parameters)
        body = pruned(Region(parameters, inner.nodes, inner._translated(op)))
        results = _values(x.type for x in op.results)
        if op.name == "stablehlo.constant" and not body.nodes:
            return body.results
        self.nodes.append(node := Node("composite", operands, results, {}, [body], op.source, op))
        self.makers.update(dict.fromkeys(results, node))
        return results

    def _translated(self, op: Op) -> Sequence[Value]:
        step, operands = (
            Step(self, op, _values(x.type for x in op.results)),
            self._arrays(op.operands),
        )
        leaves = [leaf for each in (*op.operands, *op.results) for leaf in each.type.leaves]
        try:
            if op.name not in RULES:
                raise NotApplicableError
            if unknown := [each for each in leaves if not each.is_array]:
                raise NotApplicableError(f"of type {unknown[0]}")
            if all(0 in each.shape for each in step.results):
                return [Value.constant(np.zeros(x.shape), x.dtype) for x in step.results]
            made = RULES[op.name](step, *operands)
        except NotApplicableError as error:
            return step.several(f"{op.name} {error}".strip(), operands, step.results)
        return [made] if isinstance(made, Value) else made


def _values(types: Iterable[Type]) -> list[Value]:
    """An empty array stands for one whose type is refused."""
    return [
        Value(leaf.shape, leaf.dtype) if leaf.is_array else Value((0,), np.dtype(bool))
        for each in types
        for leaf in each.leaves
    ]
