"""Some ops of a model as one program of `numerics`, which derives their tolerance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.ensemble import Runs
from refutil.numerics.error_model import ErrorModel, with_overflows
from refutil.numerics.interpreter import true_values
from refutil.numerics.maths import Traced
from refutil.numerics.program import Node, Program, Value
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Trait, traced_constant

# The reference kernels sum serially. No runtime needs the room for cheap formulas or for CUDA.
ERROR_MODEL = ErrorModel(sums_serially=True, budgets={"rsqrt": Budget(2), "sqrt": Budget(1)})
_LARGEST = float(np.finfo(np.float32).max)


def program_of(
    calls: Sequence[Invocation],
    ranges: Mapping[Invocation, Sequence[NDArray[Any]]] = {},
    *,
    rounds_operands: bool = False,
) -> Program:
    """It gives the result of the last call, with the rounding errors of them all.

    A quantized op in `ranges` may give the least or the greatest value there, for each element.
    If it `rounds_operands` to a narrower type, even an op that only moves floats is inexact.
    """

    def function() -> Traced:
        inexact: dict[int | None, Traced] = {}
        for call in calls:
            for index, each in zip(call.op.inputs, call.operands, strict=True):
                if rounds_operands and each and each.dtype == np.float32:
                    inexact.setdefault(index, traced_constant(each))
            result = _result(call, inexact)
            if call in ranges:
                result = _anywhere_in(ranges[call], call, result)
            if result.data is None:
                inexact[call.tensor] = result
        return result

    return Program(maths.trace(function), [])


def without_flips(program: Program) -> Program:
    """Each rounding to an integer goes the way that it does when there is no rounding error."""
    settled: dict[Node, Node] = {}

    def settle(node: Node, _: Sequence[Runs], results: Sequence[Runs]) -> None:
        if node.primitive == "step_function":
            steps = Value.constant(results[0][0], node.results[0].dtype)
            settled[node] = Node("copy", [steps], node.results)

    true_values(program, settle)
    nodes = [settled.get(node, node) for node in program.body.nodes]
    return replace(program, body=replace(program.body, nodes=nodes))


def _result(call: Invocation, inexact: Mapping[int | None, Traced]) -> Traced:
    plan, dtype = call.plan, call.output.dtype
    moved = {slot: inexact[index] for slot, index in enumerate(call.op.inputs) if index in inexact}
    if Trait.READS_ONLY_SHAPES in call.kernel.traits or not (moved or call.kernel.has_maths(plan)):
        return Traced.constant(call.result, dtype)
    if not call.kernel.has_maths(plan) and any(
        not dtypes.is_inexact(each) for each in (dtype, *(x.dtype for x in moved.values()))
    ):
        function = partial(_stored_result, call, list(moved))
        return maths.apply(
            "step_function", plan.shape, *moved.values(), dtype=dtype, function=function
        )
    operands: list[Any] = [
        each and (moved.get(slot) or traced_constant(each))
        for slot, each in enumerate(call.operands)
    ]
    if call.kernel.has_maths(plan):
        results = call.kernel.maths(plan, operands)
        result = results if isinstance(results, Traced) else results[call.part]
    else:
        read = (each for slot in call.arrays if (each := operands[slot]))
        result = maths.apply("exact", plan.shape, *read, dtype=dtype, function=plan.unsaturated)
    low, high = plan.limits or (-np.inf, np.inf)
    # A value just beyond an activation's limit may be rounded to within it. Other limits are idle.
    result = maths.maximum(result, low) if low > -_LARGEST else result
    result = -maths.maximum(-result, -high) if high < _LARGEST else result
    # Within an op a value may outgrow its type, but a tensor cannot.
    return maths.exactly(lambda x: with_overflows(x.clip(low, high), dtype), plan.shape, result)


def _stored_result(call: Invocation, slots: Sequence[int], *arrays: NDArray[Any]) -> NDArray[Any]:
    types: list[Any] = [each and each.dtype for each in call.operands]
    pairs = zip(slots, arrays, strict=True)
    return call.result_for({slot: dtypes.round_to(array, types[slot]) for slot, array in pairs})


def _anywhere_in(ends: Sequence[NDArray[Any]], call: Invocation, result: Traced) -> Traced:
    offsets = (Traced.constant(end - call.result, np.dtype(np.int64)) for end in ends)
    offset = maths.apply("either", result.shape, *offsets)
    return maths.exactly(
        lambda x, y: call.plan.saturate(np.asarray(x + y)), result.shape, result, offset
    )
