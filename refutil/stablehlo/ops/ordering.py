"""Sort and top-k."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from refutil.numerics.ensemble import Array
from refutil.numerics.program import Region, Value
from refutil.stablehlo.ops import idioms
from refutil.stablehlo.step import BOOL, Rule, Step


def _sort(step: Step, *operands: Value) -> list[Value]:
    comparator, axis = step.function(), step.get("dimension", -1) % len(step.shape)
    options = {"dimension": axis, "is_stable": step.get("is_stable", False)}
    if keys := idioms.ascending_keys(comparator):
        results = step.several("sort", operands, step.results, num_keys=keys, **options)
    else:
        results = step.several("sort_by", operands, step.results, [comparator], **options)
    if step.scope.filler is None or step.shape[axis] < 2:
        return results

    def marked(value: Value, why: str, function: partial[Array], *arrays: Value) -> Value:
        like = [Value(step.shape, BOOL)]
        (where,) = step.several("exact", [ties, *arrays], like, function=function)
        return step.unspecified(value, why, lambda: where)

    ties, unordered = _ties(step, comparator, results, axis), partial(_lines_with_nan_ties, axis)
    compared = {x for node in comparator.nodes for x in node.operands}
    read = [
        x for x, own in zip(results, comparator.parameters[::2], strict=True) if own in compared
    ]
    results = [marked(x, "compares a NaN, which has no order", unordered, *read) for x in results]
    if options["is_stable"]:
        return results
    why = "is not stable, and has ties"
    return [marked(each, why, partial(_in_mixed_ties, axis), each) for each in results]


def _ties(step: Step, comparator: Region, results: Sequence[Value], axis: int) -> Value:
    """Whether each sorted element ties with the next."""
    shape = [size - (at == axis) for at, size in enumerate(step.shape)]

    def shifted(value: Value, by: int) -> Value:
        starts = [by * (at == axis) for at in range(len(shape))]
        limits = np.add(starts, shape).tolist()
        bounds = {"start_indices": starts, "limit_indices": limits, "strides": None}
        return step.node("slice", [value], shape, **bounds)

    before, after = (
        step.mapped(comparator, *(shifted(each, by) for each in results for by in order))[0]
        for order in ((0, 1), (1, 0))
    )
    return step.test("eq", before, after)


def _lines_with_nan_ties(axis: int, ties: Array, *keys: Array) -> Array:
    shape = [size + (at == axis) for at, size in enumerate(ties.shape)]
    borders = sum((ties & np.diff(key != key, axis=axis) for key in keys), np.zeros_like(ties))
    return np.broadcast_to(np.any(borders, axis, keepdims=True), shape)


def _in_mixed_ties(axis: int, ties: Array, values: Array) -> Array:
    """Marks each run of ties whose values are not all the same."""
    ties, lines = np.moveaxis(ties, axis, -1), np.moveaxis(values, axis, -1)
    edge = [(0, 0)] * (ties.ndim - 1) + [(1, 0)]
    runs = np.cumsum(~np.pad(ties, edge)).reshape(lines.shape)
    changes = runs[..., 1:][ties & (lines[..., 1:] != lines[..., :-1])]
    return np.moveaxis(np.isin(runs, changes), -1, axis)


def _top_k(step: Step, operand: Value) -> list[Value]:
    axis = len(step.shape) - 1
    values, indices = step.several("top_k", [operand], step.results, k=step.shape[axis], axis=axis)
    if step.get("is_stable", True):
        return [values, indices]

    def is_repeated(whole: Array, top: Array) -> Array:
        return np.stack([(whole == x[..., None]).sum(-1) > 1 for x in np.moveaxis(top, -1, 0)], -1)

    def where() -> Value:
        like = [Value(step.shape, BOOL)]
        return step.several("exact", [operand, values], like, function=is_repeated)[0]

    return [values, step.unspecified(indices, "is not stable, and has ties", where)]


RULES: dict[str, Rule] = {"chlo.top_k": _top_k, "stablehlo.sort": _sort}
