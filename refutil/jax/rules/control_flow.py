"""Calls, branches and loops. After a near-tie, members may part ways."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from refutil.jax.ensemble import RUNS, Array, Runs, aligned, held, in_full, varies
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


def _call_for(step: Step, jaxpr: Any, operands: Sequence[Runs], taking: Array) -> list[Runs]:
    """Evaluates `jaxpr` for some of the runs. The others copy one, as theirs might never end."""
    if not taking.all():
        stand_ins = np.where(taking, np.arange(RUNS), taking.argmax())
        operands = [each[stand_ins] if varies(each) else each for each in operands]
    return step.call(jaxpr, operands)


def _merged(taking: Runs, taken: Sequence[Runs], others: Sequence[Runs]) -> list[Runs]:
    if taking.all():
        return list(taken)
    return [np.where(*aligned(taking, *pair)) for pair in zip(taken, others, strict=True)]


def _cond(step: Step, index: Runs, *operands: Runs) -> list[Runs]:
    index = np.clip(index, 0, len(step["branches"]) - 1)
    results: list[Runs] = []
    for branch in np.unique(index):
        taken = _call_for(step, step["branches"][branch], operands, index == branch)
        results = _merged(index == branch, taken, results) if results else taken
    return results


def _while(step: Step, *operands: Runs) -> Sequence[Runs]:
    first, second = step["cond_nconsts"], step["cond_nconsts"] + step["body_nconsts"]
    carry: Sequence[Runs] = operands[second:]
    clean_trips = 0
    for trip in count():
        # Under vmap there is a condition for each item of the batch.
        (going,) = step.call(step["cond_jaxpr"], [*operands[:first], *carry])
        active = np.asarray(going.any(axis=tuple(range(1, going.ndim))))
        clean_trips += bool(active[0])
        # Noise can keep a member from the fixed point on which real arithmetic settles.
        if not active.any() or trip > 2 * clean_trips + 32:
            break
        advanced = _call_for(step, step["body_jaxpr"], [*operands[first:second], *carry], active)
        carry = _merged(going, advanced, carry)
    return carry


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
    "while": _while,
}
