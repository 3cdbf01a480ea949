"""A program with its arguments, and the smaller ones that can be cut out of it."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from refutil.numerics.ensemble import Array
from refutil.stablehlo.dense import text_of_values
from refutil.stablehlo.evaluation import true_results
from refutil.stablehlo.harness import flattened
from refutil.stablehlo.module import Block, Module, Op, Variable
from refutil.stablehlo.rewriting import inlined, pruned, with_main

Values: TypeAlias = Mapping[Variable, Sequence[Array]]
"""The arrays in each variable: one, but for a tuple or a token."""

CONSTANT = "stablehlo.constant"
WITH_PARTS = ("stablehlo.while", "stablehlo.case", "stablehlo.if", "stablehlo.composite")

_EVERY_TRIP_UP_TO = 32  # later ones are sampled
_MOST_TRIPS = 1024


@dataclass(frozen=True, eq=False)
class Trial:
    """`module` takes and returns only arrays."""

    module: Module
    arguments: Sequence[Array]

    @property
    def ops(self) -> Sequence[Op]:
        return self.module.main.ops

    @cached_property
    def values(self) -> Values:
        """The truth of every variable in `main`, rounded to its type."""
        main = self.module.main
        made = list(main.makers)
        found = _by_variable(made, self._true_results(made))
        return _by_variable(main.parameters, self.arguments) | found

    @cached_property
    def fixed(self) -> set[Variable]:
        """The variables that depend on no argument, which a compiler can treat as constants."""
        fixed: set[Variable] = set()
        for op in self.ops:
            if fixed.issuperset(op.inputs):
                fixed.update(op.results)
        return fixed

    def inlined(self) -> "Trial":
        return Trial(pruned(inlined(self.module)), self.arguments)

    def with_main(self, main: Block) -> "Trial":
        """Another `main`, on those of the same parameters that it needs."""
        given = _by_variable(self.module.main.parameters, self.arguments)
        return _trial(self.module, main.ops, main.results, given)

    def returning(self, results: Sequence[Variable]) -> "Trial":
        return self.with_main(replace(self.module.main, results=results))

    def prefix(self, count: int) -> "Trial":
        """The first ops, which return what the rest of the program needs of them."""
        needed = {*self.module.main.results, *(x for op in self.ops[count:] for x in op.inputs)}
        return self.returning([x for op in self.ops[:count] for x in op.results if x in needed])

    def excerpt(self, ops: Collection[Op], *, constants: bool = True) -> "Trial":
        """Some ops, on the true values of the others. Without `constants`, all are arguments.

        It returns what the program returns of them, and what none of them uses.
        """
        chosen = set(ops)
        kept = [op for op in self.ops if op in chosen]
        inner = {each for op in kept for each in op.inputs} - set(self.module.main.results)
        results = [each for op in kept for each in op.results if each not in inner]
        return _trial(self.module, kept, results, self.values, self.fixed if constants else ())

    def side_by_side(self, ops: Sequence[Op]) -> "Trial":
        """One program in which each op has its true operands, and returns its own results."""
        apart = [replace(op, results=list(map(replace, op.results))) for op in ops]
        results = [each for op in apart for each in op.results]
        return _trial(self.module, apart, results, self.values, self.fixed)

    def parts(self, op: Op) -> Iterator["Trial"]:
        """What a loop, a branch or a composite runs: each trip, say, as a program of its own."""
        operands = [self.values[each] for each in op.operands]
        if op.name == "stablehlo.while":
            yield from self._trips(op.regions[0], op.regions[1], operands)
        elif op.name == "stablehlo.composite":
            yield self._entered(self.module.functions[op["decomposition"]], operands).inlined()
        elif op.name == "stablehlo.if":
            yield self._entered(op.regions[0 if operands[0][0] else 1], [])
        elif op.name == "stablehlo.case":
            index = int(operands[0][0])
            yield self._entered(op.regions[index if 0 <= index < len(op.regions) else -1], [])

    def _trips(
        self, condition: Block, body: Block, carry: Sequence[Sequence[Array]]
    ) -> Iterator["Trial"]:
        """The conditions come last, so that a backend compiles each of the two once."""
        tests = []
        for trip in range(1, _MOST_TRIPS + 1):
            test = self._entered(condition, carry)
            (is_going,) = true_results(test.module, test.arguments)
            is_tried = trip <= _EVERY_TRIP_UP_TO or trip.bit_count() == 1
            tests += [test] * (is_tried or not is_going)
            if not is_going:
                break
            step = self._entered(body, carry)
            if is_tried:
                yield step
            carry = _grouped(body.results, true_results(step.module, step.arguments))
        yield from tests

    def _entered(self, block: Block, operands: Sequence[Sequence[Array]]) -> "Trial":
        values = {each: self.values[each] for each in block.captured}
        values |= zip(block.parameters, operands, strict=True)
        return _trial(self.module, block.ops, block.results, values, self.fixed)

    def _true_results(self, results: Sequence[Variable]) -> list[Array]:
        if not any(each.type.leaves for each in results):
            return []
        main = replace(self.module.main, results=results)
        return true_results(with_main(self.module, main), self.arguments)


def _trial(
    module: Module,
    ops: Sequence[Op],
    results: Sequence[Variable],
    values: Values,
    fixed: Collection[Variable] = (),
) -> Trial:
    """What the ops take from outside becomes an argument, or a constant if it is `fixed`."""
    main = with_main(module, Block([], ops, results)).main
    held = [each for each in main.captured if each in fixed and each.type.is_array]
    parameters = [each for each in main.captured if each not in held]
    constants = [Op(CONSTANT, [], [x], {"value": text_of_values(values[x][0])}) for x in held]
    whole = with_main(module, Block(parameters, [*constants, *main.ops], results))
    return Trial(flattened(whole), [array for each in parameters for array in values[each]])


def _grouped(variables: Sequence[Variable], arrays: Sequence[Array]) -> list[Sequence[Array]]:
    ends = itertools.accumulate((len(each.type.leaves) for each in variables), initial=0)
    return [arrays[start:end] for start, end in itertools.pairwise(ends)]


def _by_variable(
    variables: Sequence[Variable], arrays: Sequence[Array]
) -> dict[Variable, Sequence[Array]]:
    return dict(zip(variables, _grouped(variables, arrays), strict=True))
