"""Recovers the numbers that a reference has in its source, which tracing rounds to 16 bits."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from refutil.jax.translation import traced
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.narrow.constants import as_written, has_narrow_numbers
from refutil.numerics.program import Program
from refutil.numerics.rewriting import inlined


def as_written_by(fn: Callable[..., Any], args: Sequence[Any], program: Program) -> Program:
    """Traces `fn` again with float32 arguments, and takes its numbers from there."""

    def upcast(leaf: Any) -> Any:
        dtype = getattr(leaf, "dtype", None)
        return (
            np.asarray(leaf, np.float32)
            if isinstance(dtype, np.dtype) and is_narrow(dtype)
            else leaf
        )

    body = inlined(program.body)
    if not has_narrow_numbers(body):
        return program
    try:
        wide, _ = traced(fn, jax.tree.map(upcast, args))
    except Exception:  # the user's function may refuse float32, in any way
        return program
    return Program(as_written(body, inlined(wide.body)), program.arguments)
