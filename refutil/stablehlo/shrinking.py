"""Shrinks a failing program for as long as it fails in the same way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from refutil.stablehlo.judging import NO_TRUTH, Judge
from refutil.stablehlo.module import Block, Op, Variable
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.trials import CONSTANT, WITH_PARTS, Trial

_T = TypeVar("_T")
_NEAREST = 4  # a fusion lies within so many steps of its last op, as a rule


def shrunk(trial: Trial, judge: Judge) -> Trial:
    """It ends when the failure is lost with any one op left out."""
    tried = set()

    def fails(candidate: Trial) -> bool:
        key = hash((text_of(candidate.module), *(x.tobytes() for x in candidate.arguments)))
        is_new = key not in tried
        tried.add(key)
        return is_new and judge.fails(candidate)

    if any(op.name == "func.call" for op in trial.module.main.walk()):
        trial = next(filter(fails, [trial.inlined()]), trial)
    with suppress(*NO_TRUTH):
        while smaller := next(filter(fails, _smaller(trial)), None):
            trial = smaller
    return trial


def _smaller(trial: Trial) -> Iterator[Trial]:
    return (each for each in _candidates(trial) if _size(each) < _size(trial))


def _size(trial: Trial) -> tuple[int, int]:
    ops = sum(1 for body in trial.module.functions.values() for _ in body.walk())
    return ops, len(trial.module.main.results)


def _candidates(trial: Trial) -> Iterator[Trial]:
    """The boldest first."""
    yield from map(trial.excerpt, _surroundings(trial))
    yield from map(trial.excerpt, _with_gaps([op for op in trial.ops if op.name != CONSTANT]))
    yield from map(trial.returning, _with_gaps(trial.module.main.results))
    for op in trial.ops:
        yield from trial.parts(op)
    yield from map(trial.with_main, _bypassed(trial.module.main))
    yield from _with_constants_as_arguments(trial)


def _surroundings(trial: Trial) -> Iterator[set[Op]]:
    """The last op, then with the ops that it reads, and so on."""
    ops, makers = set(trial.ops[-1:]), trial.module.main.makers
    for _ in range(_NEAREST):
        yield ops
        ops = ops | {makers[each] for op in ops for each in op.inputs if each in makers}


def _with_gaps(items: Sequence[_T]) -> Iterator[list[_T]]:
    """Without each half, then without each quarter, and so on down to each one."""
    width = len(items)
    while width > 1:
        width = (width + 1) // 2
        for start in range(0, len(items), width):
            yield [*items[:start], *items[start + width :]]


def _with_constants_as_arguments(trial: Trial) -> Iterator[Trial]:
    """But for the start of a reduction, which says what kind of reduction it is."""
    reductions = [op for op in trial.ops if op.regions and op.name not in WITH_PARTS]
    starts = {each for op in reductions for each in op.operands}
    for constant in (op for op in trial.ops if op.name == CONSTANT):
        if constant.results[0] not in starts or constant.results[0].type.shape:
            yield trial.excerpt([op for op in trial.ops if op is not constant], constants=False)


def _bypassed(block: Block, kept: frozenset[Op] = frozenset()) -> Iterator[Block]:
    """With an operand in place of one op's result, at any depth of control flow."""
    for at, op in enumerate(block.ops):
        if op in kept:
            continue
        for operand in dict.fromkeys(op.operands if len(op.results) == 1 else ()):
            if operand.type == op.results[0].type:
                yield _substituted(block, {op.results[0]: operand})
        for position, region in enumerate(op.regions if op.name in WITH_PARTS else ()):
            for shorter in _bypassed(region, _steering(op)):
                regions = [*op.regions[:position], shorter, *op.regions[position + 1 :]]
                ops = [*block.ops[:at], replace(op, regions=regions), *block.ops[at + 1 :]]
                yield replace(block, ops=ops)


def _steering(op: Op) -> frozenset[Op]:
    """The ops that decide when a loop ends. Without one, it might not."""
    if op.name != "stablehlo.while":
        return frozenset()
    condition, body = op.regions
    used = {*condition.results, *(each for inner in condition.ops for each in inner.inputs)}
    carried = dict(zip(body.parameters, body.results, strict=True))
    waiting = [x for y, x in zip(condition.parameters, body.results, strict=True) if y in used]
    seen: set[Variable] = set()
    while waiting:
        if (variable := waiting.pop()) not in seen:
            seen.add(variable)
            waiting += body.makers[variable].inputs if variable in body.makers else ()
            waiting += [carried[variable]] if variable in carried else ()
    return frozenset([*condition.ops, *(body.makers[x] for x in seen if x in body.makers)])


def _substituted(block: Block, names: Mapping[Variable, Variable]) -> Block:
    def renamed(variables: Sequence[Variable]) -> list[Variable]:
        return [names.get(each, each) for each in variables]

    def rewritten(op: Op) -> Op:
        regions = [_substituted(each, names) for each in op.regions]
        return replace(op, operands=renamed(op.operands), regions=regions)

    return Block(block.parameters, list(map(rewritten, block.ops)), renamed(block.results))
