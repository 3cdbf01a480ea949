"""Traces a JAX function, and turns its jaxpr into the program form of `refutil.numerics`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from literal import dtypes
from literal.conversion import as_array, has_type
from literal.dtypes import DType
from refutil.jax.attributes import plain_attributes
from refutil.numerics.error_model import format_unit
from refutil.numerics.primitives import PRIMITIVES, unsupported
from refutil.numerics.program import Node, Program, Region, Value

_HIGH_LEVEL = "call_hi_primitive"
_CALLS = """closed_call composite custom_jvp_call custom_vjp_call custom_vmap_call eval_jaxpr jit
    remat2"""
_COPIES = """copy dce_sink debug_callback debug_print device_put name optimization_barrier reshard
    sharding_constraint stop_gradient"""
# Every other primitive keeps its name.
_RENAMED = {
    **dict.fromkeys(_CALLS.split(), "call"),
    **dict.fromkeys(_COPIES.split(), "copy"),
    **dict.fromkeys(("empty", "empty2", "platform_index"), "fill"),
    _HIGH_LEVEL: "composite",
    "add_any": "add",
}
_ADVICE = {
    "pallas_call": "A kernel belongs in `fn`; `reference` says in plain JAX what it computes.",
    "random_": "Draw random numbers outside the function, and pass them as arguments.",
}


class UnsupportedPrimitiveError(ValueError):
    """The function uses primitives that cannot be evaluated."""


def traced(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Program, Any]:
    """The program on the leaves of `args`, and the treedef of its results."""
    jaxpr, results = jax.make_jaxpr(fn, return_shape=True)(*args)
    body = _region(jaxpr, "")
    if found := unsupported(body):
        lines = [f"  {what} at {source}" for what, source in found]
        lines += [
            text for name, text in _ADVICE.items() if any(f[0].startswith(name) for f in found)
        ]
        heading = "these primitives are not supported, so the true result cannot be worked out:"
        raise UnsupportedPrimitiveError("\n".join([heading, *lines]))
    if not body.results:
        raise ValueError("the function returns no array, so there is nothing to check")
    for result in jaxpr.out_avals:
        dtypes.element_type(result.dtype)
    arguments = [
        np.zeros(0, bool)
        if _dtype(variable) is None
        else dtypes.round_to(leaf, variable.aval.dtype)
        for leaf, variable in zip(jax.tree.leaves(args), jaxpr.jaxpr.invars, strict=True)
    ]
    return Program(body, arguments), jax.tree.structure(results)


def as_arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    """Unwraps containers such as Array2D, which a jitted function does not take."""

    def unwrapped(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            raise TypeError("the arguments must be values: call this outside jit, vmap and grad")
        return as_array(leaf) if has_type(leaf) and not isinstance(leaf, jax.Array) else leaf

    return tuple(jax.tree.map(unwrapped, list(args)))


def _region(callee: Any, caller: str) -> Region:
    jaxpr, constants = (callee.jaxpr, callee.consts) if hasattr(callee, "consts") else (callee, [])
    values = {v: _value(v, data) for v, data in zip(jaxpr.constvars, constants, strict=True)}

    def value(variable: Any) -> Value:
        if isinstance(variable, Literal):
            return _value(variable, variable.val)
        return values.get(variable) or values.setdefault(variable, _value(variable))

    nodes = []
    for equation in jaxpr.eqns:
        # Inside a library function, the user's line is that of the call.
        line = source_info_util.summarize(equation.source_info)
        line = caller if not line or line.startswith(__file__) else line
        primitive = _primitive(equation)
        operands, results = list(map(value, equation.invars)), list(map(value, equation.outvars))
        attributes = {**equation.params, **plain_attributes(primitive, equation.params)}
        if algorithm := attributes.get("algorithm"):
            attributes["algorithm"] = _modelled(algorithm[0]), algorithm[1], _modelled(algorithm[2])
        regions = [_region(body, line) for body in _bodies(primitive, equation)]
        nodes.append(Node(primitive, operands, results, attributes, regions, line, equation))
    return Region(list(map(value, jaxpr.invars)), nodes, list(map(value, jaxpr.outvars)))


def _dtype(variable: Any) -> DType | None:
    """None for a random key or a token, which a program may pass around but not compute with."""
    try:
        return dtypes.element_type(variable.aval.dtype)
    except (TypeError, AttributeError):
        return None


def _value(variable: Any, data: Any = None) -> Value:
    if (dtype := _dtype(variable)) is None:
        return Value((0,), np.dtype(bool), None if data is None else np.zeros(0, bool))
    if data is None:
        return Value(variable.aval.shape, dtype)
    return Value.constant(data, dtype, isinstance(variable, Literal))


def _primitive(equation: JaxprEqn) -> str:
    """Its name in `numerics`, or else words that say what is not supported."""
    name = equation.primitive.name
    if name == "scatter" and equation.params["update_jaxpr"] is not None:
        return "scatter with a function (.at[].apply)"
    primitive = _RENAMED.get(name, name)
    for variable in equation.outvars:
        if _dtype(variable) is None and primitive in PRIMITIVES and primitive != "call":
            return f"{name} of {variable.aval}"
    return primitive


def _bodies(primitive: str, equation: JaxprEqn) -> Sequence[Any]:
    params = equation.params
    match primitive:
        case "composite":
            return [_expansion(equation)]
        case "cond":
            return list(params["branches"])
        case "while":
            return [params["cond_jaxpr"], params["body_jaxpr"]]
        case "call" | "scan" | "reduce" | "reduce_window":
            # The name differs from one primitive, and one JAX release, to the next.
            return [next(params[key] for key in ("call_jaxpr", "jaxpr", "call") if key in params)]
    return []


@lru_cache(maxsize=256)
def _expansion(equation: JaxprEqn) -> ClosedJaxpr:
    """A high-level primitive (`jax.experimental.hijax`) in terms of ordinary ones."""
    high = equation.params["_prim"]
    expand = jax.make_jaxpr(lambda *flat: high.expand(*high.in_tree.unflatten(flat)))
    return expand(*high.in_avals_flat)


def _modelled(name: str | None) -> str | None:
    """A format that the error model lacks is left open, which can only tighten the tolerance."""
    try:
        format_unit(name)
    except KeyError:
        return None
    return name
