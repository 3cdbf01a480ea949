"""SEGMENT_SUM and the UNSORTED_SEGMENT ops, which combine the rows that share an id."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Constant, Context, Kernel, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.kernels._reduction import finite_range
from refutil.tflite.samples import Draw, Samples, int32s

_TYPES = ["float32", "int32"]
_PRIMITIVES: dict[np.ufunc, str] = {np.add: "scatter-add", np.multiply: "scatter-mul"}


@dataclass(frozen=True)
class _Segments:
    """`function` takes each row into the segment that its id names. A negative id names none."""

    function: np.ufunc
    start: float
    shape: Shape

    def checked(self, ids: NDArray[Any]) -> NDArray[Any]:
        count, greatest = self.shape[0], ids.max(initial=-1)
        require(greatest < count, f"segment id {greatest} is out of range for {count} segments")
        return ids

    def __call__(self, data: NDArray[Any], ids: NDArray[Any]) -> NDArray[Any]:
        result, named = np.full(self.shape, self.start, data.dtype), self.checked(ids) >= 0
        self.function.at(result, ids[named], data[named])
        return result


def _in_floats(data: Traced, ids: Traced, *_: Traced, segments: _Segments) -> Traced:
    start = Traced.constant(np.full(segments.shape, segments.start, data.dtype), data.dtype)
    indices = maths.exactly(segments.checked, ids.shape, ids).reshape(*ids.shape, 1)
    numbers = tuple(range(len(ids.shape), len(data.shape))), (0,), (0,), (), ()
    primitive, operands = _PRIMITIVES[segments.function], (start, indices, data)
    return maths.apply(primitive, start.shape, *operands, dimension_numbers=numbers, clip=False)


def _sorted_samples(draw: Draw) -> Samples:
    data = partial(draw.values, within=50)
    yield draw.case("typical", data((7, 19)), int32s([0, 0, 0, 1, 2, 2, 3]))
    yield draw.case("vector", data((19,)), int32s(np.arange(19) // 4))
    yield draw.case("one_segment", data((4, 2, 3)), int32s([0, 0, 0, 0]))


def _unsorted_samples(draw: Draw) -> Samples:
    data = partial(draw.values, within=50)
    yield draw.case("typical", data((7, 19)), int32s([2, 0, 2, 1, 0, 2, 1]), int32s(3))
    yield draw.case("dropped_and_empty", data((5, 3)), int32s([3, -1, 0, 3, 0]), int32s([4]))
    yield draw.case("matrix_of_ids", data((2, 3, 5)), int32s([[1, 0, 1], [0, 2, 1]]), int32s(3))


@kernel(
    "SEGMENT_SUM",
    types=_TYPES,
    options_table="SegmentSumOptions",
    floats=_in_floats,
    samples=_sorted_samples,
)
def segment_sum(context: Context, data: Tensor, segment_ids: Constant) -> Plan:
    """The sum of each run of rows that share an id. The ids count up from 0, with no gaps."""
    require_rank("segment_ids", segment_ids, 1)
    _check_ids(data, segment_ids)
    ids = segment_ids.data
    require(
        not ids[:1].any() and np.isin(np.diff(ids), (0, 1)).all(),
        "segment_ids must start at 0, and rise by 0 or 1",
    )
    segments = _Segments(np.add, 0, (int(ids.max(initial=-1)) + 1, *data.shape[1:]))
    compute = partial(segments, ids=ids)
    return Plan(segments.shape, data.dtype, compute, settings={"segments": segments})


def _check_ids(data: Tensor, segment_ids: Tensor) -> None:
    require_type("segment_ids", segment_ids, "int32")
    require(
        data.shape[: segment_ids.ndim] == segment_ids.shape,
        f"the shape of data {data} must start with that of segment_ids {segment_ids}",
    )


def _unsorted(
    function: np.ufunc, start: float, data: Tensor, segment_ids: Tensor, num_segments: Constant
) -> Plan:
    _check_ids(data, segment_ids)
    require_type("num_segments", num_segments, "int32")
    counts = num_segments.data.ravel().tolist()
    require(
        len(counts) == 1 and counts[0] >= 0,
        f"num_segments must be one number, not negative; got {counts}",
    )
    segments = _Segments(function, start, (*counts, *data.shape[segment_ids.ndim :]))
    return Plan(segments.shape, data.dtype, segments, settings={"segments": segments})


def _unsorted_kernel(name: str, floats: Any) -> Callable[[Callable[..., Plan]], Kernel]:
    return kernel(
        f"UNSORTED_SEGMENT_{name.upper()}",
        types=_TYPES,
        options_table=f"UnsortedSegment{name}Options",
        floats=floats,
        samples=_unsorted_samples,
    )


@_unsorted_kernel("Sum", _in_floats)
def unsorted_segment_sum(
    context: Context, data: Tensor, segment_ids: Tensor, num_segments: Constant
) -> Plan:
    """The sum of the rows that have each id. Rows with a negative id are dropped."""
    return _unsorted(np.add, 0, data, segment_ids, num_segments)


@_unsorted_kernel("Prod", _in_floats)
def unsorted_segment_prod(
    context: Context, data: Tensor, segment_ids: Tensor, num_segments: Constant
) -> Plan:
    """The product of the rows that have each id. Rows with a negative id are dropped."""
    return _unsorted(np.multiply, 1, data, segment_ids, num_segments)


@_unsorted_kernel("Max", "exact")
def unsorted_segment_max(
    context: Context, data: Tensor, segment_ids: Tensor, num_segments: Constant
) -> Plan:
    """The greatest of the rows that have each id, NaNs aside, and of the least finite value."""
    return _unsorted(np.fmax, finite_range(data.dtype)[0], data, segment_ids, num_segments)


@_unsorted_kernel("Min", "exact")
def unsorted_segment_min(
    context: Context, data: Tensor, segment_ids: Tensor, num_segments: Constant
) -> Plan:
    """The least of the rows that have each id, NaNs aside, and of the greatest finite value."""
    return _unsorted(np.fmin, finite_range(data.dtype)[1], data, segment_ids, num_segments)
