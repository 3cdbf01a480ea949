"""Says in words where in an array the mismatches lie."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_MOST_LISTED = 6


def describe_location(
    flat_indices: NDArray[np.intp],
    shape: tuple[int, ...],
    axis_names: Sequence[str | None] | None = None,
) -> str:
    """`axis_names`, such as ("batch", "row", "column", "channel"), replace "index i of axis n"."""
    if flat_indices.size == math.prod(shape):
        return "everywhere"
    names = axis_names or {1: ["element"], 2: ["row", "column"]}.get(len(shape))
    coordinates = np.unravel_index(flat_indices, shape)
    confined = []
    for axis, (along, size) in enumerate(zip(coordinates, shape, strict=True)):
        hit = np.zeros(size, bool)
        hit[along] = True
        name = names[axis] if names else None
        phrase = _describe_axis(np.flatnonzero(hit), size, name, along.size, len(shape))
        if phrase:
            confined.append(phrase if name else f"{phrase} of axis {axis}")
    if confined:
        return "only " + ", and only ".join(confined)
    return _describe_border(coordinates, shape, axis_names) or "scattered"


def _describe_axis(
    hit: NDArray[np.intp], size: int, name: str | None, count: int, rank: int
) -> str | None:
    one, many = (name, f"{name}s") if name else ("index", "indices")
    first, last = int(hit[0]), int(hit[-1])
    if hit.size == size:
        return None
    if hit.size == 1:
        return f"the last {one}" if name and first == size - 1 else f"{one} {first}"
    if rank > 1 and count < 2 * hit.size:  # a few stray elements make no pattern
        return None
    gaps = np.diff(hit)
    if (gaps == 1).all():
        return f"the last {hit.size} {many}" if last == size - 1 else f"{many} {first} to {last}"
    if hit.size > 2 and (gaps == gaps[0]).all():
        return f"{many} {first} to {last} in steps of {gaps[0]}"
    if hit.size <= _MOST_LISTED:
        return f"{many} {', '.join(map(str, hit[:-1]))} and {last}"
    return None


def _describe_border(
    coordinates: Sequence[NDArray[np.intp]],
    shape: tuple[int, ...],
    names: Sequence[str | None] | None,
) -> str | None:
    for axes in pairwise(range(len(shape))):
        interior = math.prod(max(shape[axis] - 2, 0) / shape[axis] for axis in axes)
        # Too few mismatches, or too small an interior, could lie on the border by chance.
        if (1 - interior) ** coordinates[0].size > 0.01:
            continue
        edges = [(coordinates[axis] == 0) | (coordinates[axis] == shape[axis] - 1) for axis in axes]
        if (edges[0] | edges[1]).all():
            if names and all(names[axis] for axis in axes):
                return f"only on the border of the {names[axes[0]]}s and {names[axes[1]]}s"
            of_axes = f" of axes {axes[0]} and {axes[1]}" if len(shape) > 2 else ""
            return f"only on the border{of_axes}"
    return None
