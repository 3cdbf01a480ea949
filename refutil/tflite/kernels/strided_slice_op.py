"""STRIDED_SLICE."""

from types import EllipsisType
from typing import Any

import numpy as np

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.kernels._moves import ANY_TYPE, moved
from refutil.tflite.samples import Draw, Sample, Samples, int32s


def _samples(draw: Draw) -> Samples:
    def case(name: str, *vectors: list[int], **masks: Any) -> Sample:
        return draw.case(name, draw.operand((4, 5, 7)), *map(int32s, vectors), **masks)

    yield case("typical", [1, 0, 2], [3, 4, 7], [1, 1, 1])
    yield case("strides", [0, 1, 0], [4, 5, 7], [2, 3, 2])
    yield case("backwards", [3, -1, 5], [0, -5, 0], [-1, -2, -3])
    yield case("clamped", [-9, 1, -3], [9, -1, 99], [1, 1, 1])
    yield case("masks", [2, 2, 2], [3, 3, 3], [1, -1, 1], begin_mask=0b011, end_mask=0b110)
    yield case("shrink", [1, -2, 0], [3, -1, 7], [1, 1, 1], shrink_axis_mask=0b010)


@kernel(
    "STRIDED_SLICE",
    types=ANY_TYPE,
    options_table="StridedSliceOptions",
    floats="exact",
    samples=_samples,
)
def strided_slice(
    context: Context,
    input: Tensor,
    begin: Constant,
    end: Constant,
    strides: Constant,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Plan:
    """input[begin[0]:end[0]:strides[0], ...], as in NumPy.

    Bit i of each mask changes entry i: it leaves out the begin or the end, or makes the entry
    `...`, `None` or the one index begin[i]. With `offset`, each end counts from its begin.
    """
    for name, vector in {"begin": begin, "end": end, "strides": strides}.items():
        require_type(name, vector, "int32")
        require_rank(name, vector, 1)
        require(
            vector.size == begin.size, f"{name} must be as long as begin, {begin}; got {vector}"
        )
    require(begin.size <= 31, f"begin must have at most 31 entries, got {begin.size}")
    entries = list(zip(begin.data.tolist(), end.data.tolist(), strides.data.tolist(), strict=True))
    axes = _axes(input, len(entries), ellipsis_mask, new_axis_mask)

    def term(i: int, start: int, stop: int, step: int) -> slice | int | EllipsisType | None:
        if i not in axes:
            return ... if ellipsis_mask >> i & 1 else None
        require(step != 0, f"strides[{i}] must not be 0")
        size = input.shape[axes[i]]
        first = None if begin_mask >> i & 1 else start
        if shrink_axis_mask >> i & 1:
            require(step > 0, f"strides[{i}] must be positive to shrink an axis, got {step}")
            require(
                -size <= (first or 0) < size, f"begin[{i}] is {start}, outside an axis of {size}"
            )
            return first or 0
        if end_mask >> i & 1:
            return slice(first, None, step)
        if offset:
            stop += range(size)[first::step].start
            stop = stop if stop >= 0 else -size - 1  # before the axis, not counted from its end
        return slice(first, stop, step)

    index = tuple(term(i, *entry) for i, entry in enumerate(entries))
    shape = np.shape(np.broadcast_to(False, input.shape)[index])
    return moved(context, shape, lambda values: values[index], input=input)


def _axes(input: Tensor, count: int, ellipsis_mask: int, new_axis_mask: int) -> dict[int, int]:
    """The input's axis for each entry that has one. After an ellipsis, they count from the end."""
    ellipses = [i for i in range(count) if ellipsis_mask >> i & 1]
    require(len(ellipses) <= 1, f"ellipsis_mask must have at most one bit set, got {ellipsis_mask}")
    entries = [i for i in range(count) if not (ellipsis_mask | new_axis_mask) >> i & 1]
    require(len(entries) <= input.ndim, f"begin indexes {len(entries)} axes of input {input}")
    ellipsis = min(ellipses, default=count)
    return {i: place if i < ellipsis else place - len(entries) for place, i in enumerate(entries)}
