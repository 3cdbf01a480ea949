"""Calls, branches and loops. After a near-tie, members may part ways."""

from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from refutil.jax.ensemble import Runs, held, in_full
from refutil.jax.rules.loops import call_for, merged, while_loop
from refutil.jax.step import Rule, Step, dtype_of


def _call(step: Step, *operands: Runs) -> list[Runs]:
    """The body's parameter differs from one primitive, and one JAX release, to the next."""
    name = next(name for name in ("call_jaxpr", "jaxpr", "call") if name in step.equation.params)
    return step.call(step[name], operands)


@lru_cache(maxsize=256)
def expansion(equation: JaxprEqn) -> ClosedJaxpr:
    """A high-level primitive (`jax.experimental.hijax`) in terms of ordinary ones."""
    high = equation.params["_prim"]
    expand = jax.make_jaxpr(lambda *flat: high.expand(*high.in_tree.unflatten(flat)))
    return expand(*high.in_avals_flat)


def _cond(step: Step, index: Runs, *operands: Runs) -> list[Runs]:
    index = np.clip(index, 0, len(step["branches"]) - 1)
    results: list[Runs] = []
    for branch in np.unique(index):
        taken = call_for(step, step["branches"][branch], operands, index == branch)
        results = merged(index == branch, taken, results) if results else taken
    return results


def _scan(step: Step, *operands: Runs) -> list[Runs]:
    if "ft_in" in step.equation.params:  # newer releases group the operands in a tree
        first, carried, _ = map(len, step["ft_in"].unpack())
    else:
        first, carried = step["num_consts"], step["num_carry"]
    carry, scanned = list(operands[first : first + carried]), operands[first + carried :]
    outputs: list[Any] = step.equation.outvars[carried:]
    stacks = [held(np.zeros((1, *each.aval.shape)), dtype_of(each)) for each in outputs]
    for trip in range(step["length"])[:: -1 if step["reverse"] else 1]:
        items = [each[:, trip] for each in scanned]
        results = step.call(step["jaxpr"], [*operands[:first], *carry, *items])
        carry = results[:carried]
        for position, result in enumerate(results[carried:]):
            if len(result) > len(stacks[position]):
                stacks[position] = in_full(stacks[position]).copy()
            stacks[position][:, trip] = result
    return carry + stacks


def _platform_index(step: Step) -> Runs:
    """Of code that differs by platform, the truth is the default branch, or else the CPU's."""
    options = step["platforms"]
    on_cpu = [index for index, names in enumerate(options) if names is None or "cpu" in names]
    return np.array([on_cpu[-1] if on_cpu else 0])


_CALLS = """closed_call composite custom_jvp_call custom_vjp_call custom_vmap_call eval_jaxpr jit
    remat2"""
HIGH_LEVEL = "call_hi_primitive"

CALLS: dict[str, Rule] = dict.fromkeys(_CALLS.split(), _call)

RULES: dict[str, Rule] = CALLS | {
    HIGH_LEVEL: lambda step, *operands: step.call(expansion(step.equation), operands),
    "cond": _cond,
    "platform_index": _platform_index,
    "scan": _scan,
    "while": while_loop,
}
