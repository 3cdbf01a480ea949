"""The true result of a JAX function, with the tolerance that its rounding calls for."""

from collections.abc import Callable
from typing import Any

import jax

from refutil.jax.error_model import ErrorModel
from refutil.jax.interpreter import evaluate
from refutil.jax.program import Program, as_arguments
from refutil.jax.step import dtype_of
from refutil.jax.tolerance import bounded_results


def ground_truth(
    fn: Callable[..., Any],
    *args: Any,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
) -> Any:
    """What `fn(*args)` returns, with a `literal.Bounded` in place of each array.

    `fn` is traced and then evaluated in NumPy, in float64 and exact integers, never through XLA.

    Each option names a format ("bfloat16", "float16", "tf32" or "float32") to allow for where the
    declared type is finer: `precision` for the operands of dots and convolutions, `accumulate` for
    running sums, and `intermediates` for the arguments and the result of every operation.
    """
    model = ErrorModel(precision, accumulate, intermediates)
    return truth_of(Program.traced(fn, as_arguments(args)), model)


def truth_of(program: Program, model: ErrorModel) -> Any:
    results, flips = evaluate(program, model)
    types = list(map(dtype_of, program.jaxpr.jaxpr.outvars))
    return jax.tree.unflatten(
        program.results, bounded_results(results, types, flips, program.arguments)
    )
