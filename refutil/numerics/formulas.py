"""Decides where in a program a function may be worked out by a formula that cancels.

tanh, the sigmoid, erf and erfc have usual formulas whose error is absolute. That is harmless where
the result is one term among others, and ruinous where its small values matter in themselves.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from literal import dtypes
from literal.comparison.bounded import typical_size
from refutil.numerics.budgets import BUDGETS, Budget
from refutil.numerics.dataflow import PRODUCTS
from refutil.numerics.error_model import working_unit
from refutil.numerics.interpreter import true_values
from refutil.numerics.pieces.excerpt import excerpt
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.rewriting import inlined, rewritten

_Makers: TypeAlias = Mapping[Value, Node]

_CANCELLING = {"erf", "erfc", "logistic", "tanh"}
_EXPONENTIALS = {"exp", "exp2"}
_ARITHMETIC = {"add", "convert_element_type", "div", "mul", "neg", "sub"}
_COPYING = {"broadcast_in_dim", "convert_element_type", "narrowed"}
# Near zero, these magnify an absolute error in their first operand without limit.
_MAGNIFYING = {"cbrt", "log", "log2", "pow", "rsqrt", "sqrt"}
# The result of these does not depend on the last digits of one small operand.
_ABSORBING = {"add", "add_mask", "cumsum", "reduce_sum", "sub", *PRODUCTS}
_ABSORBING |= {"cos", "cosh", "erfc", "log1p", "logistic", "reduce_window_sum", *_EXPONENTIALS}
_SAMPLE = 1024


def with_formulas_placed(program: Program) -> Program:
    """Allows the formulas for a sigmoid that is spelled out, and forbids them where they do harm.

    They do harm if the result goes on to be magnified, or if most of its elements are tiny.
    """
    if not any(node.primitive in _CANCELLING | _EXPONENTIALS for node in program.body.walk()):
        return program
    body = inlined(program.body)
    makers = {value: node for node in body.walk() for value in node.results}
    gates = {
        node.results[0]: gate
        for node in body.walk()
        if (gate := _cancelling_value(node, makers)) is not None
    }
    if not gates:
        return program
    harmed = _magnified(body, makers)
    harmed |= _mostly_tiny(Program(body, program.arguments), gates, harmed)

    def placed(node: Node) -> Iterator[Node]:
        if gates.keys().isdisjoint(node.results):
            yield node
        elif node.primitive in _CANCELLING:
            strict = {"accuracy": "highest"} if node.results[0] in harmed else {}
            yield replace(node, attributes={**node.attributes, **strict})
        else:
            yield node if node.results[0] in harmed else _as_sigmoid(node, gates[node.results[0]])

    return Program(rewritten(body, placed), program.arguments)


def _cancelling_value(node: Node, makers: _Makers) -> Value | None:
    """The result, if a formula could give it, or 1 + e^z in a spelled-out a / (1 + e^z)."""
    if not (node.results and dtypes.is_float(node.results[0].dtype)):
        return None
    if node.primitive in _CANCELLING:
        return node.results[0] if node.attributes.get("accuracy") is None else None
    is_reciprocal = node.primitive == "integer_pow" and node.attributes["y"] == -1
    if not (is_reciprocal or node.primitive == "div"):
        return None
    *numerator, denominator = node.operands
    if (exponential := _added_to_one(denominator, makers)) is None:
        return None
    if not any(_is_exponential(each, makers) for each in numerator):
        return denominator
    above = makers[numerator[0]]  # e^z / (1 + e^z) is a sigmoid too
    same = (above.primitive, above.operands) == (exponential.primitive, exponential.operands)
    return node.results[0] if same else None


def _added_to_one(value: Value, makers: _Makers) -> Node | None:
    """The exponential, if `value` is 1 plus one of default accuracy."""
    if (total := makers.get(value)) is not None and total.primitive == "add":
        for one, other in total.operands, total.operands[::-1]:
            if _constant(one, makers) == 1 and (term := makers.get(other)) is not None:
                usual = term.primitive in _EXPONENTIALS and not term.attributes.get("accuracy")
                return term if usual else None
    return None


def _as_sigmoid(node: Node, gate: Value) -> Node:
    of_sigmoid = BUDGETS["logistic"].formula
    assert of_sigmoid is not None
    if node.primitive == "div" and gate is node.operands[1]:
        budget = Budget(0, formula=lambda size, a, _: np.abs(a) * of_sigmoid(size))
    else:
        budget = Budget(0, formula=of_sigmoid)
    function = np.divide if node.primitive == "div" else np.reciprocal
    attributes = {"function": function, "budget": budget}
    return replace(node, primitive="approximate", attributes=attributes)


def _constant(value: Value, makers: _Makers) -> float | None:
    while value in makers and makers[value].primitive in _COPYING:
        value = makers[value].operands[0]
    is_number = value.data is not None and not value.shape and dtypes.is_float(value.dtype)
    return float(np.asarray(value.data)) if is_number else None


def _is_exponential(value: Value, makers: _Makers, depth: int = 3) -> bool:
    """Whether it is a short formula in an exponential, and so may offset a tail."""
    if (node := makers.get(value)) is None or not depth:
        return False
    return node.primitive in _EXPONENTIALS or (
        node.primitive in _ARITHMETIC
        and any(_is_exponential(each, makers, depth - 1) for each in node.operands)
    )


def _magnified(region: Region, makers: _Makers) -> set[Value]:
    """The values, at any depth, whose relative error matters however small they are."""
    found: set[Value] = set()
    for node in reversed(region.nodes):
        name, operands = node.primitive, node.operands
        for inner in node.regions:
            found |= _magnified(inner, makers)
            if not found.isdisjoint(inner.parameters):
                found.update(operands)
        if name in _MAGNIFYING or (name == "integer_pow" and node.attributes["y"] < 0):
            found.add(operands[0])
        if name == "div":
            found.add(operands[1])
        if name in ("mul", "div"):
            pairs = operands, operands[::-1]
            found.update(one for one, other in pairs if _is_exponential(other, makers, 1))
        if not (found.isdisjoint(node.results) or _absorbs(node, makers)):
            found.update(operands)
    return found


def _absorbs(node: Node, makers: _Makers) -> bool:
    """A tiny constant, such as the epsilon in log(p + 1e-12), absorbs nothing."""
    numbers = (_constant(each, makers) for each in node.operands)
    sizes = [abs(each) for each in numbers if each is not None]
    return node.primitive in _ABSORBING and not any(
        size < _tiny(node.operands[0]) for size in sizes
    )


def _mostly_tiny(program: Program, gates: Mapping[Value, Value], known: set[Value]) -> set[Value]:
    """Values inside loops and branches are not looked at."""
    nodes = program.body.nodes
    asked = [at for at, node in enumerate(nodes) if gates.keys() & set(node.results) - known]
    if not asked:
        return set()
    results = [nodes[at].results[0] for at in asked]
    head = Region(program.body.parameters, nodes[: asked[-1] + 1], [gates[r] for r in results])
    samples = true_values(excerpt(Program(head, program.arguments), _SAMPLE).program)
    with np.errstate(all="ignore"):
        return {
            result
            for result, sample in zip(results, samples, strict=True)
            if typical_size(sample if gates[result] is result else 1 / sample) < _tiny(result)
        }


def _tiny(value: Value) -> float:
    """Below this, a formula that cancels loses over half of the digits."""
    return math.sqrt(working_unit(value.dtype)) if dtypes.is_inexact(value.dtype) else 0.0
