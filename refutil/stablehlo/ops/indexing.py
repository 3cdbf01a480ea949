"""Gather and scatter."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from literal import dtypes
from refutil.numerics.program import Region, Value
from refutil.stablehlo.ops import idioms
from refutil.stablehlo.ops.reductions import promoted, window_of, with_init
from refutil.stablehlo.step import Rule, Step, number

_GATHER = """offset_dims collapsed_slice_dims start_index_map operand_batching_dims
    start_indices_batching_dims"""
_SCATTER = """update_window_dims inserted_window_dims scatter_dims_to_operand_dims
    input_batching_dims scatter_indices_batching_dims"""
_COMBINERS = "add max min mul sub"
_SCATTERS = {"second": "scatter", **{x: f"scatter-{x}" for x in _COMBINERS.split()}}
_SCATTERS_OF_BOOLS = {"second": "scatter", "or": "scatter-max", "and": "scatter-min"}
_INDEX = np.dtype(np.int64)


def _with_vectors_last(
    step: Step, indices: Value, fields: dict[str, Any], names: str
) -> tuple[Value, tuple[Any, ...]]:
    """The indices with each index vector along the last axis, and their dimension numbers."""
    axis, rank = fields.get("index_vector_dim", 0), len(indices.shape)
    *numbers, batched = (fields.get(name, ()) for name in names.split())
    if axis == rank:
        indices = step.reshaped(indices, (*indices.shape, 1))
    else:
        indices = step.transposed(indices, [*range(axis), *range(axis + 1, rank), axis])
    return indices, (*numbers, tuple(each - (each > axis) for each in batched))


def _gather(step: Step, operand: Value, indices: Value, *_: Value) -> Value:
    """The sizes of a slice follow from the result's shape, for a dynamic gather too."""
    indices, numbers = _with_vectors_last(step, indices, step["dimension_numbers"], _GATHER)
    return _gathered(step, operand, indices, numbers)


def _gathered(step: Step, operand: Value, indices: Value, numbers: Any) -> Value:
    offset_axes, collapsed, _, batched, _ = numbers
    window = iter(step.shape[axis] for axis in offset_axes)
    rank = len(operand.shape)
    sizes = tuple(1 if axis in (*collapsed, *batched) else next(window) for axis in range(rank))
    if 0 in operand.shape:
        zeros, why = step.expanded(number(0, step.dtype), step.shape), "reads an empty array"
        return step.unspecified(zeros, why, lambda: number(True, np.dtype(bool)))
    options = {"dimension_numbers": numbers, "slice_sizes": sizes, "clip": True}
    return step.result("gather", operand, indices, **options)


def _index_select(step: Step, operand: Value, indices: Value) -> Value:
    axis, batched = step["dim"] % len(operand.shape), step["batch_dims"]
    batched += len(indices.shape) * (batched < 0)
    after = axis + len(indices.shape) - batched
    offset_axes = (*range(batched, axis), *range(after, len(step.shape)))
    numbers = offset_axes, (axis,), (axis,), tuple(range(batched)), tuple(range(batched))
    return _gathered(step, operand, step.reshaped(indices, (*indices.shape, 1)), numbers)


def _scatter(step: Step, *operands: Value) -> list[Value]:
    count, fields = len(step.results), step["scatter_dimension_numbers"]
    indices, numbers = _with_vectors_last(step, operands[count], fields, _SCATTER)
    sources = [each for at, each in enumerate(step.op.operands) if at != count]
    given = *operands[:count], *operands[count + 1 :]
    values = [
        promoted(step, *x) for x in zip(given, sources, step.op.regions[0].parameters, strict=True)
    ]
    return _scattered(step, step.function(), values[:count], indices, values[count:], numbers)


def _scattered(
    step: Step,
    function: Region,
    targets: Sequence[Value],
    indices: Value,
    updates: Sequence[Value],
    numbers: Any,
) -> list[Value]:
    options = {"dimension_numbers": numbers, "clip": False, "splits_windows": True}
    names, shape = idioms.combiners(function) or ["unknown"], targets[0].shape
    known = _SCATTERS_OF_BOOLS if dtypes.is_bool(targets[0].dtype) else _SCATTERS
    if len(names) == len(targets) == 1 and names[0] in known:
        operands = [*targets, indices, *updates]
        results = [step.node(known[names[0]], operands, shape, **options)]
        free = 2 if names == ["second"] else None  # of two updates, the primitive allows either
    else:
        operands = [*targets, indices, *updates]
        results = step.several("scatter_by", operands, targets, [function], **options)
        free = None if idioms.COMMUTING.issuperset(names) or set(names) == {"first"} else 1

    def count(**changes: bool) -> Value:
        zeros = step.expanded(number(0, _INDEX), shape)
        ones = step.expanded(number(1, _INDEX), updates[0].shape)
        return step.node("scatter-add", [zeros, indices, ones], shape, **options | changes)

    def marked(value: Value) -> Value:
        if most := 1 if step.get("unique_indices") else free:
            why = "updates one place several times, in an order that may matter"
            value = step.unspecified(
                value, why, lambda: step.test("gt", count(), number(most, _INDEX))
            )
        why = "has a window that is partly out of bounds, all of which XLA drops"
        return step.unspecified(
            value, why, lambda: step.test("ne", count(), count(splits_windows=False))
        )

    return list(map(marked, results))


def _select_and_scatter(step: Step, operand: Value, source: Value, init: Value) -> Value:
    target = step.op.regions[1].parameters[0]
    source, init = map(promoted, [step] * 2, (source, init), step.op.operands[1:], [target] * 2)
    select, scatter, window = step.function(0), step.function(1), window_of(step, len(step.shape))
    (formula,), is_sum = idioms.formulas(select), idioms.combiners(scatter) == ["add"]
    if is_sum and formula in (("ge", 0, 1), ("le", 0, 1)):
        sums = step.result("select_and_scatter_add", source, operand, select=formula[0], **window)
        return with_init(step, "add", sums, init)
    like = [Value(source.shape, _INDEX)]
    (chosen,) = step.several("choose_by", [operand], like, [select], **window)
    places, flat = step.reshaped(chosen, (*source.shape, 1)), [math.prod(step.shape)]
    numbers = (), (0,), (0,), (), ()
    (result,) = _scattered(step, scatter, [step.expanded(init, flat)], places, [source], numbers)
    return step.reshaped(result, step.shape)


RULES: dict[str, Rule] = {
    "stablehlo.dynamic_gather": _gather,
    "stablehlo.gather": _gather,
    "stablehlo.scatter": _scatter,
    "stablehlo.select_and_scatter": _select_and_scatter,
    "stablehlo.torch_index_select": _index_select,
}
