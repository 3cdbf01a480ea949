"""What gathers, scatters and dynamic slices ask of their indices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from numpy.random import Generator

from refutil.numerics.ensemble import Array
from refutil.stablehlo.drawing.flow import combiner
from refutil.stablehlo.drawing.need import Need
from refutil.stablehlo.drawing.values import distinct_below
from refutil.stablehlo.module import Op, Variable

_IN_ANY_ORDER = ("add", "subtract", "multiply", "maximum", "minimum", "and", "or", "xor")


def needs_of_indices(op: Op, random: Generator) -> Iterator[tuple[Variable, Need]]:
    match op.name:
        case "dynamic_slice":
            yield from _starts(op.operands[0], op["slice_sizes"], op.operands[1:])
        case "dynamic_update_slice":
            yield from _starts(op.operands[0], op.operands[1].type.shape, op.operands[2:])
        case "gather":
            numbers, indices = op["dimension_numbers"], op.operands[1]
            axes = numbers.get("start_index_map", ())
            yield indices, _vectors(op, indices, numbers, axes, op["slice_sizes"], False, random)
        case "scatter":
            numbers, indices = op["scatter_dimension_numbers"], op.operands[len(op.results)]
            axes = numbers.get("scatter_dims_to_operand_dims", ())
            combiners = {combiner(op, at) for at in range(len(op.results))}
            distinct = op.get("unique_indices", False) or not combiners.issubset(_IN_ANY_ORDER)
            yield indices, _vectors(op, indices, numbers, axes, _window(op), distinct, random)


def _starts(
    operand: Variable, window: Sequence[int], starts: Sequence[Variable]
) -> Iterator[tuple[Variable, Need]]:
    for start, size, length in zip(starts, operand.type.shape, window, strict=True):
        # A start of 0 would pass a backend that ignores it.
        yield start, Need(0, size - length, nonzero=True, spread=True)


def _window(scatter: Op) -> list[int]:
    """The size of one update along each axis of the operand."""
    numbers, updates = scatter["scatter_dimension_numbers"], scatter.operands[-1].type.shape
    sizes = (updates[axis] for axis in numbers.get("update_window_dims", ()))
    absent = *numbers.get("inserted_window_dims", ()), *numbers.get("input_batching_dims", ())
    rank = len(scatter.operands[0].type.shape)
    return [1 if axis in absent else next(sizes) for axis in range(rank)]


def _vectors(
    op: Op,
    indices: Variable,
    numbers: dict[str, int],
    axes: Sequence[int],
    window: Sequence[int],
    distinct: bool,
    random: Generator,
) -> Need:
    """Of an array of index vectors, each of which starts a `window` along `axes` of the operand."""
    shape, vector_axis = indices.type.shape, numbers.get("index_vector_dim", 0)
    if not prod(shape):
        return Need()
    batch = shape[:vector_axis] + shape[vector_axis + 1 :]

    def laid_out(vectors: Array) -> Array:
        vectors = np.broadcast_to(vectors, (*batch, len(axes)))
        return np.moveaxis(vectors, -1, vector_axis).reshape(shape).astype(float)

    lengths = np.array([window[axis] for axis in axes])
    last = np.maximum(np.array([op.operands[0].type.shape[axis] for axis in axes]) - lengths, 0)
    high = laid_out(last) if np.ptp(last) else float(last[0])
    ascending = op.get("indices_are_sorted", False)
    need = Need(0, high, not batch or prod(shape) == 1, True, distinct, ascending)
    if not (distinct or ascending or op.name == "scatter") or prod(batch) == 1:
        return need
    steps = np.maximum(lengths, 1) if distinct else 1  # so that windows do not overlap
    cells = _cells(batch, (last // steps + 1).tolist(), need, random)
    return replace(need, values=laid_out(cells * steps + random.integers(last % steps + 1)))


def _cells(batch: tuple[int, ...], grid: list[int], need: Need, random: Generator) -> Array:
    """Positions in `grid`, along a last axis."""
    if not need.distinct:
        flat = random.integers(prod(grid), size=batch)
        flat.flat[1::4] = flat.flat[:-1:4]  # a scatter must combine the updates of one place
    elif prod(batch) <= min(grid):  # then each component is distinct, as x.at[i, i] needs
        flat = np.ravel_multi_index([distinct_below(n, batch, random) for n in grid], grid)
    else:
        flat = distinct_below(prod(grid), batch, random)
    if need.ascending:
        must_repeat = need.distinct and prod(batch) > prod(grid)
        flat = np.sort(flat, -1 if must_repeat else None).reshape(batch)
    return np.stack(np.unravel_index(flat, grid), -1)
