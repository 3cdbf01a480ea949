"""Writes a program as text."""

import json
from collections.abc import Iterator, Sequence

from refutil.stablehlo.mlir import parsed
from refutil.stablehlo.module import Block, Module, Op, Variable


def text_of(module: Module) -> str:
    """The user's own text for an unchanged module. Or else MLIR verifies and prints it."""
    if module.text is not None:
        return module.text
    lines = [*module.declarations]
    for name, body in module.functions.items():
        lines += _Printer().function(name, body)
    return str(parsed("\n".join(["module {", *lines, "}"])))


class _Printer:
    """In MLIR's generic form, which is the same for every op."""

    def __init__(self) -> None:
        self.names: dict[Variable, str] = {}

    def function(self, name: str, body: Block) -> Iterator[str]:
        symbol = f"{'public' if name == 'main' else 'private'} @{json.dumps(name)}"
        yield f"func.func {symbol}({self._parameters(body)}) -> ({_types(body.results)}) {{"
        yield from self._body(body, "func.return")
        yield "}"

    def _body(self, block: Block, terminator: str) -> Iterator[str]:
        for op in *block.ops, Op(terminator, block.results, []):
            yield from self._op(op)

    def _op(self, op: Op) -> Iterator[str]:
        results = f"{self._list(op.results)} = " if op.results else ""
        yield f'{results}"{op.name}"({self._list(op.operands)})'
        for position, block in enumerate(op.regions):
            yield f"{', ' if position else '('}{{ ^bb0({self._parameters(block)}):"
            yield from self._body(block, "stablehlo.return")
            yield "})" if position == len(op.regions) - 1 else "}"
        attributes = ", ".join(f'"{name}" = {text}' for name, text in op.attributes.items())
        yield f"{{{attributes}}} : ({_types(op.operands)}) -> ({_types(op.results)})"

    def _parameters(self, block: Block) -> str:
        return ", ".join(f"{self._list([each])}: {each.type}" for each in block.parameters)

    def _list(self, variables: Sequence[Variable]) -> str:
        return ", ".join(self.names.setdefault(x, f"%v{len(self.names)}") for x in variables)


def _types(variables: Sequence[Variable]) -> str:
    return ", ".join(each.type.text for each in variables)
