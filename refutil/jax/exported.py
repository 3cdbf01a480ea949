"""A call of a `jax.export` artifact, whose StableHLO has a front end of its own."""

from collections.abc import Sequence

from jax.extend.core import JaxprEqn

from refutil.jax import keys
from refutil.numerics.program import Node, Region, Value
from refutil.stablehlo.reading import read
from refutil.stablehlo.translation import region_of


def exported_body(
    equation: JaxprEqn, operands: Sequence[Value], results: Sequence[Value], line: str
) -> Region:
    """StableHLO holds a typed key as its words."""
    inner = region_of(read(equation.params["exported"]))
    parameters = [Value(each.shape, each.dtype) for each in operands]
    before, given = [], list(parameters)
    for at, (variable, words) in enumerate(zip(equation.invars, inner.parameters, strict=True)):
        if keys.is_key(variable.aval.dtype):  # type: ignore[attr-defined]
            given[at] = Value(words.shape, words.dtype)
            unwrap = {"function": keys.unwrapped}
            before.append(Node("exact", [parameters[at]], [given[at]], unwrap, source=line))
    made = [Value(each.shape, each.dtype) for each in inner.results]
    after, returned = [], list(made)
    for at, variable in enumerate(equation.outvars):
        if keys.is_key(variable.aval.dtype):  # type: ignore[attr-defined]
            returned[at] = Value(results[at].shape, results[at].dtype)
            wrap = {"function": keys.wrapped}
            after.append(Node("exact", [made[at]], [returned[at]], wrap, source=line))
    call = Node("call", given, made, regions=[inner], source=line)
    return Region(parameters, [*before, call, *after], returned)
