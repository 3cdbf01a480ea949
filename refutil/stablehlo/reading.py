"""Reads a program from a file, text, bytecode or a `jax.export` artifact."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend.mlir import ir

from literal import dtypes
from literal.extras import import_extra
from refutil.stablehlo.dense import text_of_values
from refutil.stablehlo.locations import source_of
from refutil.stablehlo.mlir import BYTECODE_MAGIC, parsed
from refutil.stablehlo.module import Block, Module, Op, Variable
from refutil.stablehlo.value_types import Type

Source: TypeAlias = "str | bytes | PathLike[str] | jax.export.Exported | Module"

_RESOURCE = re.compile(r'^\s*"?([^\s"]+)"?: "0x[0-9A-F]{8}([0-9A-F]*)"', re.MULTILINE)
_USE_OF_RESOURCE = re.compile(r'dense_resource<"?(.*?)"?> : ')
_LONGEST_ERROR = 300  # characters: MLIR may quote a whole constant


def read(program: Source) -> Module:
    """A string is a program's text if it has a brace or a line break, and otherwise a path."""
    if isinstance(program, Module):
        return program
    if isinstance(program, jax.export.Exported):
        return _exported(program)
    if isinstance(program, bytes | bytearray):
        return _from_bytes(bytes(program), "")
    if isinstance(program, str) and (not program or "{" in program or "\n" in program):
        return _module(program.removeprefix("\ufeff"), "")
    if isinstance(program, str | PathLike):
        return _from_bytes(Path(program).read_bytes(), str(program))
    raise TypeError(
        "a program is a path, text, bytecode or a jax.export artifact, "
        f"not a {type(program).__name__}"
    )


def _from_bytes(data: bytes, file: str) -> Module:
    name = file or "the program"
    if data.startswith(BYTECODE_MAGIC):
        return _module(data, file)
    if BYTECODE_MAGIC in data:
        import_extra("flatbuffers", "stablehlo")
        try:
            artifact = jax.export.deserialize(bytearray(data))
        except Exception as error:  # a damaged flatbuffer fails in any way
            raise ValueError(f"{name} is no jax.export artifact that JAX reads: {error}") from error
        return _exported(artifact)
    try:
        return _module(data.decode("utf-8-sig"), file)
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is neither MLIR bytecode nor text in UTF-8: {error}") from None


def _module(program: str | bytes, file: str) -> Module:
    name = file or "the program"
    try:
        whole = parsed(program)
    except (ir.MLIRError, ValueError) as error:
        raise ValueError(f"{name} is not valid StableHLO: {_reason(error)}") from None
    reader = _Reader(whole, file)
    functions, declarations = {}, []
    for op in (each.operation for each in whole.body.operations):
        if op.name != "func.func":
            declarations.append(op.get_asm())
        elif len(op.regions[0].blocks):
            symbol = op.attributes["sym_name"].value
            functions[symbol] = reader.block(op.regions[0], None if symbol == "main" else "")
    if not functions and any(each.startswith("module") for each in declarations):
        raise ValueError(f"{name} has several modules, or one inside another: give one at a time")
    if "main" not in functions:
        if len(functions) != 1:
            found = ", ".join(f"@{each}" for each in list(functions)[:5]) or "no function at all"
            raise ValueError(f"{name} has no function @main: it has {found}")
        return Module({"main": functions.popitem()[1]}, declarations)
    module = Module(functions, declarations)
    object.__setattr__(module, "text", program if isinstance(program, str) else str(whole))
    return module


def _reason(error: Exception) -> str:
    for each in getattr(error, "error_diagnostics", ()):
        place = re.search(r'"-":(\d+)', str(each.location))
        return f"{f'line {place[1]}: ' if place else ''}{each.message[:_LONGEST_ERROR]}"
    return "the bytecode is damaged, or from a newer StableHLO than jaxlib's"


class _Reader:
    def __init__(self, whole: Any, file: str) -> None:
        self.whole, self.file = whole, file
        self.variables: dict[Any, Variable] = {}

    def block(self, region: Any, around: str | None) -> Block:
        """An op that has no line takes that of the op `around` it, or else its place in `main`."""
        if len(region.blocks) != 1:
            name = self.file or "the program"
            raise ValueError(f"{name} has a region that is not one block, as StableHLO's are")
        (block,) = region.blocks
        parameters = self._defined(block.arguments)
        ops = [self._op(each.operation, at, around) for at, each in enumerate(block.operations)]
        return Block(parameters, ops[:-1], ops[-1].operands)

    def _op(self, op: Any, position: int, around: str | None) -> Op:
        fallback = f"op {position} of @main" if around is None else around
        source = source_of(op.location, self.file) or fallback
        return Op(
            op.name,
            [self.variables[each] for each in op.operands],
            self._defined(op.results),
            dict(self._attributes(op)),
            [self.block(each, source) for each in op.regions],
            source,
        )

    def _defined(self, values: Any) -> list[Variable]:
        return [self.variables.setdefault(x, Variable(Type(str(x.type)))) for x in values]

    def _attributes(self, op: Any) -> Iterator[tuple[str, str]]:
        for position in range(len(op.attributes)):
            # Only as a pair can a complex constant be printed.
            pair = op.attributes[position]
            text = repr(pair)[len(f"NamedAttribute({pair.name}=") : -1]
            if (use := _USE_OF_RESOURCE.match(text)) and use[1] in self._resources:
                text = f'dense<"0x{self._resources[use[1]]}"> : {text[use.end() :]}'
            yield pair.name, text

    @cached_property
    def _resources(self) -> dict[str, str]:
        """The blobs in which exporters keep weights, in hex, without their alignment."""
        return dict(_RESOURCE.findall(str(self.whole).partition("{-#")[2]))


def _exported(artifact: jax.export.Exported) -> Module:
    """Its `main` lacks the arguments that it does not use, and may first take a platform."""
    module = _module(artifact.mlir_module_serialized, "")
    main, kept = module.main, artifact.module_kept_var_idx
    extra = len(main.parameters) - len(kept)
    if not extra and len(kept) == len(artifact.in_avals):
        return module
    own = dict(zip(kept, main.parameters[extra:], strict=True))
    parameters = [own.get(at) or _unused(aval) for at, aval in enumerate(artifact.in_avals)]
    platform = artifact.platforms.index("cpu") if "cpu" in artifact.platforms else 0
    first = [
        Op("stablehlo.constant", [], [each], {"value": _scalar(platform, each.type)})
        if each.type.leaves
        else Op("stablehlo.after_all", [], [each])
        for each in main.parameters[:extra]
    ]
    main = Block(parameters, [*first, *main.ops], main.results)
    return replace(module, functions={**module.functions, "main": main})


def _unused(aval: Any) -> Variable:
    if jax.numpy.issubdtype(aval.dtype, jax.dtypes.prng_key):
        aval = jax.eval_shape(jax.random.key_data, aval)
    is_gradient_of_integer = aval.dtype == jax.dtypes.float0
    return Variable(Type.of(aval.shape, np.bool_ if is_gradient_of_integer else aval.dtype))


def _scalar(number: int, declared: Type) -> str:
    return text_of_values(dtypes.round_to(number, declared.dtype))
