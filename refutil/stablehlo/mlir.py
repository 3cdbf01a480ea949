"""jaxlib's MLIR bindings, which parse, verify and print a module."""

from functools import cache
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters.mlir import make_ir_context

BYTECODE_MAGIC = b"ML\xefR"
UNNAMED = "-"  # MLIR's name for a file that it was given as a string


def parsed(program: str | bytes) -> Any:
    """An `ir.Module`, from text or bytecode. Keep it alive while its ops are in use."""
    context = make_ir_context()
    context.allow_unregistered_dialects = True
    stablehlo.deserialize_portable_artifact(context, _empty_artifact())  # this loads `quant`
    if isinstance(program, bytes):
        return stablehlo.deserialize_portable_artifact(context, program)
    return ir.Module.parse(program, context)


@cache
def _empty_artifact() -> bytes:
    version = stablehlo.get_current_version()
    return bytes(stablehlo.serialize_portable_artifact_str("module {}", version))
