"""Traces a JAX function, and turns its jaxpr into the program form of `refutil.numerics`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from refutil.jax import keys, refusals
from refutil.jax.attributes import plain_attributes
from refutil.jax.exported import exported_body
from refutil.jax.tracing import jaxpr_of
from refutil.jax.uniform import with_folded_constants
from refutil.jax.values import held_array, held_type, is_float0
from refutil.numerics.pivoting import with_hidden_choices
from refutil.numerics.primitives import unsupported
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.sharding import on_one_device

_HIGH_LEVEL = "call_hi_primitive"
_CALLS = """closed_call composite custom_jvp_call custom_linear_solve custom_vjp_call
    custom_vmap_call eval_jaxpr jit linear_call remat2"""
_COPIES = """check copy dce_sink debug_callback debug_print device_put layout_constraint name
    optimization_barrier pvary random_clone reshard sharding_constraint stop_gradient
    xla_metadata_value"""
# Every other primitive keeps its name.
_RENAMED = {
    **dict.fromkeys(_CALLS.split(), "call"),
    **dict.fromkeys(_COPIES.split(), "copy"),
    **dict.fromkeys(("empty", "empty2", "platform_index"), "fill"),
    _HIGH_LEVEL: "composite",
    "add_any": "add",
    "all_gather_invariant": "all_gather",
    "psum_invariant": "psum",
}
# Under vmap, a collective reduces over an array's own axes.
_REDUCTIONS = {"psum": "reduce_sum", "pmax": "reduce_max", "pmin": "reduce_min"}
# Older releases ignore the order in which a ppermute names its axes.
_PERMUTES_IN_MESH_ORDER = "jax_raise_on_ppermute_sort_diff" not in jax.config.values


def traced(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Program, Any]:
    """The program on the leaves of `args`, and the treedef of its results.

    The results have the form that `comparable` gives.
    """
    jaxpr, results = jaxpr_of(fn, args)
    line = refusals.function_line(fn)
    body = with_hidden_choices(on_one_device(_region(jaxpr, line)))
    unknown = filter(None, map(refusals.refused_type, jaxpr.out_avals))
    refusals.refuse(unsupported(body) or [(f"a result of type {each}", line) for each in unknown])
    if not body.results:
        raise ValueError(f"the function at {line} returns no array, so there is nothing to check")
    arguments = list(map(held_array, jax.tree.leaves(args), jaxpr.in_avals))
    return Program(_with_key_data(body, jaxpr, line), arguments), jax.tree.structure(results)


def _with_key_data(body: Region, jaxpr: ClosedJaxpr, line: str) -> Region:
    nodes, results = list(body.nodes), list(body.results)
    for position, aval in enumerate(jaxpr.out_avals):
        if keys.is_key(aval.dtype):
            words = Value((*aval.shape, 2), np.dtype(np.uint32))
            attributes = {"function": keys.unwrapped}
            nodes.append(Node("exact", [results[position]], [words], attributes, source=line))
            results[position] = words
    return replace(body, nodes=nodes, results=results)


def _region(callee: Any, caller: str) -> Region:
    jaxpr, constants = (callee.jaxpr, callee.consts) if hasattr(callee, "consts") else (callee, [])
    values = {v: _value(v, data) for v, data in zip(jaxpr.constvars, constants, strict=True)}

    def value(variable: Any) -> Value:
        if isinstance(variable, Literal):
            return _value(variable, variable.val)
        return values.get(variable) or values.setdefault(variable, _value(variable))

    nodes = [
        _node(each, list(map(value, each.invars)), list(map(value, each.outvars)), caller)
        for each in jaxpr.eqns
    ]
    return Region(list(map(value, jaxpr.invars)), nodes, list(map(value, jaxpr.outvars)))


def _value(variable: Any, data: Any = None) -> Value:
    aval, dtype = variable.aval, held_type(variable.aval)
    if data is not None:
        array = held_array(data, aval)
        return Value.constant(array, array.dtype, isinstance(variable, Literal))
    return Value((0,), np.dtype(bool)) if dtype is None else Value(aval.shape, dtype)


def _node(equation: JaxprEqn, operands: list[Value], results: list[Value], caller: str) -> Node:
    # Inside a library function, the user's line is that of the call.
    line = source_info_util.summarize(equation.source_info)
    line = caller if not line or refusals.is_ours(line) else line
    name, params = equation.primitive.name, equation.params
    if name == "call_exported":
        body = exported_body(equation, operands, results, line)
        return Node("call", operands, results, {"is_opaque": True}, [body], line, equation)
    primitive = refusals.refused_use(equation) or _RENAMED.get(name, name)
    attributes = {**params, **plain_attributes(primitive, params)}
    made: Any = equation.outvars[0].aval if results else None
    if primitive == name and (generate := keys.generator(equation)):
        primitive, attributes = "generate", {"generate": generate}
    elif primitive in _REDUCTIONS and all(isinstance(axis, int) for axis in params["axes"]):
        primitive = _REDUCTIONS[primitive]
    elif primitive == "convert_element_type" and is_float0(made):
        primitive, operands = "fill", []
    elif name == "gather" and keys.is_key(made.dtype):
        attributes["fill_value"] = keys.wrapped(np.full(2, params["fill_value"] or 0))
    elif name == "ppermute" and _PERMUTES_IN_MESH_ORDER:
        attributes["axes"] = sorted(attributes["axes"], key=made.sharding.mesh.axis_names.index)
    regions = [_region(body, line) for body in _bodies(primitive, equation)]
    if name == "custom_linear_solve":
        regions = [_taking_every_operand(regions[0], operands, params["const_lengths"])]
    elif name == "jit" and params["name"] == "_uniform":
        regions = [with_folded_constants(regions[0])]
    return Node(primitive, operands, results, attributes, regions, line, equation)


def _bodies(primitive: str, equation: JaxprEqn) -> Sequence[Any]:
    params = equation.params
    match primitive:
        case "composite":
            return [_expansion(equation)]
        case "cond":
            return list(params["branches"])
        case "while":
            return [params["cond_jaxpr"], params["body_jaxpr"]]
        case "call" if "jaxprs" in params:
            return [params["jaxprs"].solve]
        case "call" | "scan" | "reduce" | "reduce_window" | "shard_map":
            # The name differs from one primitive, and one JAX release, to the next.
            names = "call_jaxpr", "jaxpr", "call", "callee"
            return [next(params[key] for key in names if key in params)]
    return []


def _taking_every_operand(solve: Region, operands: Sequence[Value], counts: Any) -> Region:
    """A linear solve also has the constants of three other functions, which only gradients use."""
    parameters = [Value(each.shape, each.dtype) for each in operands]
    first = counts.matvec + counts.vecmat
    parameters[first : first + counts.solve] = solve.parameters[: counts.solve]
    parameters[sum(counts) :] = solve.parameters[counts.solve :]
    return replace(solve, parameters=parameters)


@lru_cache(maxsize=256)
def _expansion(equation: JaxprEqn) -> ClosedJaxpr:
    """A high-level primitive (`jax.experimental.hijax`) in terms of ordinary ones."""
    high = equation.params["_prim"]
    expand = jax.make_jaxpr(lambda *flat: high.expand(*high.in_tree.unflatten(flat)))
    return expand(*high.in_avals_flat)
