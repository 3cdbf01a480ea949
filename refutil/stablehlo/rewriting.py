"""Makes one program from another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from refutil.stablehlo.module import Block, Module, Op, Variable

MOST_CALL_DEPTH = 100
MOST_OPS = 2_000_000

_CALLING = {"func.call": "callee", "stablehlo.composite": "decomposition"}


@dataclass(frozen=True)
class Stack:
    """The functions that are running, and the line of the last call."""

    functions: tuple[str, ...] = ("main",)
    source: str = ""

    def entered(self, callee: str, call: Op) -> "Stack":
        if callee in self.functions:
            raise ValueError(f"@{callee} calls itself at {call.source}, which is not supported")
        if len(self.functions) >= MOST_CALL_DEPTH:
            raise ValueError(f"calls are nested over {MOST_CALL_DEPTH} deep at {call.source}")
        return Stack((*self.functions, callee), call.source)

    def located(self, op: Op) -> Op:
        return replace(op, source=self.source) if self.source and not op.source else op


def inlined(module: Module) -> Module:
    """The same program with each call replaced by its body. A composite stays as it is."""
    inliner = _Inliner(module.functions)
    return _from_main(module, lambda name, body: inliner.block(body, {}, Stack((name,))))


def pruned(module: Module) -> Module:
    """Without the ops that no result needs, whatever their effects, and the uncalled functions."""
    return _from_main(module, lambda name, body: _pruned(body))


def with_main(module: Module, main: Block) -> Module:
    """A program with another `main`, which may call the same functions. It is pruned."""
    return pruned(replace(module, functions={**module.functions, "main": main}))


def _from_main(module: Module, rewrite: Callable[[str, Block], Block]) -> Module:
    """Rewrites `main`, and then each function that is still called."""
    functions, waiting = {}, ["main"]
    while waiting:
        if (name := waiting.pop()) not in functions:
            functions[name] = rewrite(name, module.functions[name])
            waiting += _callees(functions[name], module)
    return replace(module, functions=functions)


def _callees(block: Block, module: Module) -> Iterator[str]:
    for op in block.walk():
        names = (
            [op[_CALLING[op.name]]] if op.name in _CALLING else op.get("called_computations", ())
        )
        yield from (each for each in names if each in module.functions)


def _pruned(block: Block) -> Block:
    needed, ops = set(block.results), []
    for op in reversed(block.ops):
        if not needed.isdisjoint(op.results):
            ops.append(replace(op, regions=list(map(_pruned, op.regions))) if op.regions else op)
            needed.update(ops[-1].inputs)
    return Block(block.parameters, ops[::-1], block.results)


class _Inliner:
    """One body may serve several calls, so every op gets results of its own."""

    def __init__(self, functions: Mapping[str, Block]) -> None:
        self.functions, self.count = functions, 0

    def block(self, block: Block, names: dict[Variable, Variable], stack: Stack) -> Block:
        ops: list[Op] = []
        parameters = list(map(replace, block.parameters))
        return Block(parameters, ops, self._expand(block, parameters, names, ops, stack))

    def _expand(
        self,
        block: Block,
        operands: Iterable[Variable],
        names: dict[Variable, Variable],
        ops: list[Op],
        stack: Stack,
    ) -> list[Variable]:
        names.update(zip(block.parameters, operands, strict=True))
        for op in block.ops:
            self.count += 1
            if self.count > MOST_OPS:
                raise ValueError(
                    f"with its calls written out, the program has over {MOST_OPS:,} ops"
                )
            op, given = stack.located(op), [names[each] for each in op.operands]
            if op.name == "func.call" and (callee := op["callee"]) in self.functions:
                deeper = stack.entered(callee, op)
                results = self._expand(self.functions[callee], given, {}, ops, deeper)
            else:
                results = list(map(replace, op.results))
                regions = [self.block(each, names, stack) for each in op.regions]
                ops.append(replace(op, operands=given, results=results, regions=regions))
            names.update(zip(op.results, results, strict=True))
        return [names[each] for each in block.results]
