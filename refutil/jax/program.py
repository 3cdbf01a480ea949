"""A traced function with its arguments, and whether every part of it can be evaluated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

from literal import dtypes
from literal.conversion import as_array, has_type
from refutil.jax.ensemble import Array
from refutil.jax.rules import ELEMENTWISE, RULES, control_flow, folds
from refutil.jax.step import dtype_of

_ADVICE = {
    "pallas_call": "A kernel belongs in `fn`; `reference` says in plain JAX what it computes.",
    "random_": "Draw random numbers outside the function, and pass them as arguments.",
}


class UnsupportedPrimitiveError(ValueError):
    """The function uses primitives for which there is no rule."""


@dataclass(frozen=True)
class Program:
    """`arguments` are the leaves, in the types that JAX gives them. `results` is a treedef."""

    jaxpr: ClosedJaxpr
    arguments: list[Array]
    results: Any

    @classmethod
    def traced(cls, fn: Callable[..., Any], args: Sequence[Any]) -> Self:
        jaxpr, results = jax.make_jaxpr(fn, return_shape=True)(*args)
        _refuse_unsupported(jaxpr.jaxpr)
        if not jaxpr.jaxpr.outvars:
            raise ValueError("the function returns no array, so there is nothing to check")
        leaves = zip(jax.tree.leaves(args), jaxpr.jaxpr.invars, strict=True)
        arguments = [_as_declared(leaf, variable) for leaf, variable in leaves]
        return cls(jaxpr, arguments, jax.tree.structure(results))


def _as_declared(leaf: Any, variable: Any) -> Array:
    if jax.numpy.issubdtype(variable.aval.dtype, jax.dtypes.prng_key):
        return np.zeros(0, bool)  # no rule reads a key, so only the kernel can be using it
    return dtypes.round_to(leaf, dtype_of(variable))


def as_arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    """Unwraps containers such as Array2D, which a jitted function does not take."""

    def unwrapped(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            raise TypeError("the arguments must be values: call this outside jit, vmap and grad")
        return as_array(leaf) if has_type(leaf) and not isinstance(leaf, jax.Array) else leaf

    return tuple(jax.tree.map(unwrapped, list(args)))


def located(jaxpr: Jaxpr, caller: str = "") -> Iterator[tuple[JaxprEqn, str]]:
    """Every equation with its source line, which inside a jitted library function is the call's."""
    for equation in jaxpr.eqns:
        line = source_info_util.summarize(equation.source_info) or caller
        yield equation, line
        for body in bodies(equation):
            if equation.primitive.name == control_flow.HIGH_LEVEL:
                # We traced this body, so its own lines are in our source.
                yield from ((inner, line) for inner in equations(body))
            else:
                yield from located(body, line)


def bodies(equation: JaxprEqn) -> list[Jaxpr]:
    """The jaxprs that evaluating `equation` runs."""
    name = equation.primitive.name
    if name == control_flow.HIGH_LEVEL:
        return [control_flow.expansion(equation).jaxpr]
    runs_bodies = name in control_flow.RULES or name in folds.RULES
    return list(jaxprs_in_params(equation.params)) if runs_bodies else []


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """All of them, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for body in bodies(equation):
            yield from equations(body)


def _refuse_unsupported(jaxpr: Jaxpr) -> None:
    if any(map(_unsupported, equations(jaxpr))):
        found = {
            f"  {what} at {line}": None
            for equation, line in located(jaxpr)
            if (what := _unsupported(equation))
        }
        advice = [text for name, text in _ADVICE.items() if any(f"  {name}" in f for f in found)]
        heading = "there is no rule for these primitives, so the true result cannot be worked out:"
        raise UnsupportedPrimitiveError("\n".join([heading, *found, *advice]))


def _unsupported(equation: JaxprEqn) -> str | None:
    name, params = equation.primitive.name, equation.params
    if name not in RULES:
        return name
    if name == "scatter" and params["update_jaxpr"] is not None:
        return "scatter with a function (.at[].apply)"
    if name == "bitcast_convert_type":
        types = map(dtype_of, (*equation.invars, *equation.outvars))
        if min(map(jax.dtypes.itemsize_bits, types)) < 8:
            return "bitcast_convert_type of a type narrower than a byte"
    if name in folds.RULES:
        used = {inner.primitive.name for body in bodies(equation) for inner in equations(body)}
        if others := used - ELEMENTWISE.keys() - control_flow.CALLS.keys() - {"stop_gradient"}:
            return f"{name} with a function that uses {', '.join(sorted(others))}"
    return None
