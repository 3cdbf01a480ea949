"""Calls, branches and loops, and the ops that stand for another op."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from refutil.errors import NotApplicableError
from refutil.numerics.program import Value
from refutil.stablehlo.attributes import fields_of
from refutil.stablehlo.ops import elementwise
from refutil.stablehlo.step import Rule, Step, number

_HINTS = "Sharding LayoutConstraint annotate_device_placement xla.sdy.FuncResultSharding"


def _branches(step: Step, index: Value, order: int = 1) -> list[Value]:
    captured = step.op.captured
    bodies = [step.scope.region(each, captured) for each in step.op.regions[::order]]
    return step.several("cond", [index, *step.scope.passed(captured)], step.results, bodies)


def _if(step: Step, predicate: Value) -> list[Value]:
    return _branches(step, step.converted(predicate, np.int32), order=-1)


def _case(step: Step, index: Value) -> list[Value]:
    """An index out of range, on either side, takes the last branch."""
    zero, last = (number(each, index.dtype) for each in (0, len(step.op.regions) - 1))
    return _branches(step, step.each("select_n", step.test("lt", index, zero), index, last))


def _while(step: Step, *carry: Value) -> list[Value]:
    bodies = [step.scope.region(each, each.captured) for each in step.op.regions]
    for_condition, for_body = (step.scope.passed(each.captured) for each in step.op.regions)
    counts = {"cond_nconsts": len(for_condition), "body_nconsts": len(for_body)}
    operands = [*for_condition, *for_body, *carry]
    return step.several("while", operands, step.results, bodies, **counts)


def _map(step: Step, *operands: Value) -> list[Value]:
    (block,) = step.op.regions
    function = step.scope.region(block, block.captured)
    return step.mapped(function, *step.scope.passed(block.captured), *operands)


def _scan(step: Step, *operands: Value) -> list[Value]:
    """It has the carry last and any axis, where the primitive has the carry and that axis first."""
    (inputs, carried), axis = step["operandSegmentSizes"], step["dimension"]
    outputs, body = len(step.results) - carried, step.function()

    def first(value: Value) -> list[int]:
        return [axis, *(each for each in range(len(value.shape)) if each != axis)]

    body = replace(
        body,
        parameters=[*body.parameters[inputs:], *body.parameters[:inputs]],
        results=[*body.results[outputs:], *body.results[:outputs]],
    )
    scanned = [step.transposed(each, first(each)) for each in operands[:inputs]]
    stacks = [Value(tuple(x.shape[a] for a in first(x)), x.dtype) for x in step.results[:outputs]]
    made = step.several(
        "scan",
        [*operands[inputs:], *scanned],
        [*step.results[outputs:], *stacks],
        [body],
        num_consts=0,
        num_carry=carried,
        length=scanned[0].shape[0] if scanned else step["scan_dim_size"],
        reverse=step.get("is_reverse", False),
    )
    restored = [step.transposed(x, np.argsort(first(x)).tolist()) for x in made[carried:]]
    return [*restored, *made[:carried]]


RULES: dict[str, Rule] = {
    "chlo.scan": _scan,
    "func.call": lambda step, *operands: step.scope.called(step["callee"], step.op, operands),
    "stablehlo.case": _case,
    "stablehlo.if": _if,
    "stablehlo.map": _map,
    "stablehlo.while": _while,
}


def rules_for_wrapped_ops(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """A CHLO op travels as a composite or a custom call, and a backend may have a kernel for it."""

    def is_wrapped(name: str) -> bool:
        """Other ops' attributes change their form on the way, so their decompositions serve."""
        return name == "chlo.top_k" or (name.startswith("chlo.") and name in elementwise.RULES)

    def unwrapped(step: Step, name: str, attributes: str) -> Step:
        fields = fields_of(step.op.attributes.get(attributes, "{}"))
        return replace(step, op=replace(step.op, name=name, attributes=fields))

    def composite(step: Step, *operands: Value) -> Value | Sequence[Value]:
        if is_wrapped(name := step["name"]):
            return rules[name](unwrapped(step, name, "composite_attributes"), *operands)
        return step.scope.called(step["decomposition"], step.op, operands)

    def custom_call(step: Step, *operands: Value) -> Value | Sequence[Value]:
        if (target := step["call_target_name"]) in _HINTS.split():
            return operands
        name = target.replace("mhlo.topk", "mhlo.top_k").replace("mhlo.", "chlo.")
        if not is_wrapped(name):
            raise NotApplicableError(f"@{target}")
        return rules[name](unwrapped(step, name, "mhlo.attributes"), *operands)

    return {"stablehlo.composite": composite, "stablehlo.custom_call": custom_call}
