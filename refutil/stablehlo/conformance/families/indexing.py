"""Ops that take positions as operands."""

import math
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Array, Builder, Shape, Value, structure
from refutil.stablehlo.conformance.catalog import cases, core, define, extra, large, moves, rare
from refutil.stablehlo.conformance.families import _bodies as bodies
from refutil.stablehlo.conformance.type_sets import ALL, COMMON, REAL

_FEW = ("float32", "int8")
_INDEX_TYPES = ("int8", "uint8", "int16", "uint32", "int64", "uint64")


def _starts(p: Builder, shape: Shape, last: int, reach: str, index_type: str) -> Array:
    """Starts of windows, of which `last` is the highest that fits.

    `reach` is "inside", "near" for up to 3 past either end, or "far" for the type's ends too.
    """
    dtype = dtypes.element_type(index_type)
    margin = 3 * (reach != "inside")
    pool = values.held(dtype, range(-margin, max(last, 0) + margin + 1))
    drawn = p.rng.choice(pool, shape)
    if reach != "far":
        return np.asarray(drawn)
    low, high = dtypes.integer_range(dtype)
    ends = values.held(dtype, [low or high, high, high // 2 + 2, 2**32 + 1])
    return np.asarray(np.where(p.rng.random(shape) < 0.6, p.rng.choice(ends, shape), drawn))


def _slice_starts(p: Builder, starts: Shape, index_type: str, is_constant: bool) -> list[Value]:
    low, high = dtypes.integer_range(dtypes.element_type(index_type))
    make = p.constant if is_constant else p.argument
    return [make(np.array(min(max(each, low), high), index_type)) for each in starts]


_FAR = (2**64, -(2**64), 2**32 + 1)  # each is cut to the range of the index type
_SLICES = {
    "basic": core(shape=(5, 7), sizes=(2, 3), starts=(1, 3)),
    "clamped": extra(shape=(5, 7), sizes=(2, 3), starts=(4, -2)),
    "constant_clamped": extra(shape=(5, 7), sizes=(2, 3), starts=(-1, 6), is_constant=True),
    "whole": rare(shape=(3, 5), sizes=(3, 5), starts=(1, 1)),
    "scalar": rare(shape=(), sizes=(), starts=()).only(COMMON),
    "empty": rare(shape=(3, 5), sizes=(0, 2), starts=(1, 1)).only(COMMON),
    "large": large(shape=(263, 523), sizes=(131, 517), starts=(67, 3)),
    **{
        f"far_{name}": extra(shape=(5, 7, 4), sizes=(2, 3, 2), starts=_FAR, index_type=name).only(
            _FEW
        )
        for name in ("int32", *_INDEX_TYPES)
    },
}


@moves("dynamic_slice", ALL, **_SLICES)
def _dynamic_slice(
    p: Builder,
    shape: Shape,
    sizes: Shape,
    starts: Shape,
    index_type: str = "int32",
    is_constant: bool = False,
) -> Value:
    x, sizes = p.data(p.shape(*shape)), p.shape(*sizes)
    given = _slice_starts(p, starts, index_type, is_constant)
    return p.op("dynamic_slice", x, *given, shape=sizes, slice_sizes=sizes)


@moves("dynamic_update_slice", ALL, **_SLICES)
def _dynamic_update_slice(
    p: Builder,
    shape: Shape,
    sizes: Shape,
    starts: Shape,
    index_type: str = "int32",
    is_constant: bool = False,
) -> Value:
    x, update = p.data(p.shape(*shape)), p.data(p.shape(*sizes))
    return p.op(
        "dynamic_update_slice", x, update, *_slice_starts(p, starts, index_type, is_constant)
    )


class _Windows:
    """The geometry that gather and scatter share.

    Args:
        shape: the operand's.
        window: its size along each axis, where 0 is an axis that the result lacks, and -1 is the
            whole axis.
        indexed: the axes that an index gives the start of.
        batch: the shape of the array of indices.
        offsets: where the window's axes stand in the result. By default they come last.
        vector_axis: where the components of an index lie. None leaves that axis out.
        paired: an axis of the operand and one of `batch` that run together.
    """

    def __init__(
        self,
        p: Builder,
        shape: Shape,
        window: Shape,
        indexed: Shape,
        batch: Shape,
        offsets: Shape = (),
        vector_axis: int | None = -1,
        paired: tuple[int, int] | None = None,
        index_type: str = "int32",
    ) -> None:
        self.shape, self.indexed, self.index_type = p.shape(*shape), indexed, index_type
        self.batch = p.shape(*batch)
        self.sizes = tuple(n if w < 0 else w or 1 for n, w in zip(self.shape, window, strict=True))
        self._is_implicit = vector_axis is None
        self.vector_axis = len(batch) if vector_axis in (None, -1) else vector_axis or 0
        self.operand_batch: Shape = ()
        self.index_batch: Shape = ()
        if paired:
            axis, place = paired
            self.batch = (*self.batch[:place], self.shape[axis], *self.batch[place + 1 :])
            self.operand_batch, self.index_batch = (axis,), (place + (place >= self.vector_axis),)
        self.dropped = [i for i, w in enumerate(window) if not w and i not in self.operand_batch]
        kept = [n for n, w in zip(self.sizes, window, strict=True) if w]
        self.offsets = offsets or tuple(range(len(batch), len(batch) + len(kept)))
        sources = iter(self.batch), iter(kept)
        self.result = tuple(next(sources[i in self.offsets]) for i in range(len(batch) + len(kept)))
        self.lasts = [self.shape[axis] - self.sizes[axis] for axis in indexed]

    def starts(self, p: Builder, reach: str) -> list[Array]:
        return [_starts(p, self.batch, last, reach, self.index_type) for last in self.lasts]

    def distinct_starts(self, p: Builder) -> list[Array]:
        """Of windows that do not overlap."""
        steps = [self.sizes[axis] for axis in self.indexed]
        counts = [last // step + 1 for last, step in zip(self.lasts, steps, strict=True)]
        places = np.unravel_index(
            p.rng.choice(math.prod(counts), self.batch, replace=False), counts
        )
        return [
            np.asarray(i * step, self.index_type) for i, step in zip(places, steps, strict=True)
        ]

    def indices(self, starts: list[Array]) -> Array:
        return starts[0] if self._is_implicit else np.stack(starts, self.vector_axis)


_ROWS = {"shape": (11, 5), "window": (0, -1), "indexed": (0,), "batch": (7,)}
_POINTS = {"shape": (5, 7), "window": (0, 0), "indexed": (1, 0), "batch": (3, 4)}
_BLOCKS = {"shape": (9, 11), "window": (2, 3), "indexed": (0, 1), "batch": (5,)}
_GEOMETRIES = {
    "basic": core(**_ROWS),
    "points": extra(**_POINTS),
    "blocks": extra(**_BLOCKS),
    "columns": extra(shape=(5, 11), window=(-1, 0), indexed=(1,), batch=(7,), offsets=(0,)),
    "interleaved": extra(
        shape=(7, 5, 6), window=(2, 0, 3), indexed=(2, 1), batch=(2, 3), offsets=(0, 2)
    ),
    "vector_first": extra(**_POINTS, vector_axis=0),
    "vector_in_the_middle": extra(**_POINTS, vector_axis=1),
    "implicit_vector": extra(**_ROWS, vector_axis=None),
    "one_index": extra(**_BLOCKS | {"batch": ()}),
    "part_of_a_row": extra(**_ROWS | {"window": (0, 3)}),
    "batching": extra(
        shape=(3, 17, 2), window=(0, 0, -1), indexed=(1,), batch=(3, 4), paired=(0, 0)
    ),
    "batching_last": extra(
        shape=(17, 3), window=(0, 0), indexed=(0,), batch=(4, 3), paired=(1, 1), vector_axis=0
    ),
    "no_index": rare(**_ROWS | {"batch": (0,)}).only(COMMON),
    "large_rows": large(shape=(523, 131), window=(0, -1), indexed=(0,), batch=(263,)),
    "large_points": large(shape=(131, 67), window=(0, 0), indexed=(0, 1), batch=(4099,)),
}


@moves(
    "gather",
    ALL,
    **_GEOMETRIES,
    clamped=extra(**_ROWS | {"batch": (37,)}, reach="near"),
    clamped_blocks=extra(**_BLOCKS | {"batch": (37,)}, reach="near"),
    constant_indices=extra(**_BLOCKS, reach="near", is_constant=True),
    sorted=extra(**_ROWS, is_sorted=True),
    **{
        f"far_{name}": extra(**_ROWS | {"batch": (37,)}, reach="far", index_type=name).only(_FEW)
        for name in ("int32", *_INDEX_TYPES)
    },
    high_uint8=extra(**_ROWS | {"shape": (251, 2), "batch": (37,)}, index_type="uint8").only(_FEW),
)
def _gather(
    p: Builder,
    reach: str = "inside",
    is_sorted: bool = False,
    is_constant: bool = False,
    is_dynamic: bool = False,
    **geometry: Any,
) -> Value:
    w = _Windows(p, **geometry)
    x, indices = p.data(w.shape), w.indices(w.starts(p, reach))
    given = (p.constant if is_constant else p.argument)(
        np.sort(indices, 0) if is_sorted else indices
    )
    numbers = structure(
        "stablehlo.gather",
        offset_dims=w.offsets,
        collapsed_slice_dims=w.dropped,
        operand_batching_dims=w.operand_batch,
        start_indices_batching_dims=w.index_batch,
        start_index_map=w.indexed,
        index_vector_dim=w.vector_axis,
    )
    gather = partial(p.op, shape=w.result, dimension_numbers=numbers, indices_are_sorted=is_sorted)
    if is_dynamic:
        return gather("dynamic_gather", x, given, p.constant(w.sizes, "int64"))
    return gather("gather", x, given, slice_sizes=w.sizes)


define("dynamic_gather", ALL, _gather, basic=core(**_BLOCKS, is_dynamic=True))
_repeated = partial(extra, **_ROWS | {"batch": (37,)}, reach="inside")


@moves(
    "scatter",
    ALL,
    **_GEOMETRIES,
    promised=extra(**_ROWS, is_promised=True),
    variadic=extra(**_ROWS, count=2),
    repeated=_repeated(body=None),
    repeated_maximum=_repeated(body="maximum").only(REAL),
    repeated_product=_repeated(body="multiply"),
    overlapping=extra(**_BLOCKS | {"batch": (11,)}, reach="inside", body=None),
    outside=_repeated(reach="near", body=None),
    partly_outside=extra(**_BLOCKS | {"batch": (11,)}, reach="near", body=None),
    **{
        f"far_{name}": _repeated(reach="far", body=None, index_type=name).only(_FEW)
        for name in ("int32", *_INDEX_TYPES)
    },
    high_uint8=extra(**_ROWS | {"shape": (251, 2), "batch": (37,)}, index_type="uint8").only(_FEW),
    large_repeated=large(
        shape=(67, 19), window=(0, -1), indexed=(0,), batch=(2053,), reach="inside", body=None
    ),
)
def _scatter(
    p: Builder,
    reach: str | None = None,
    body: str | None = "replace",
    is_promised: bool = False,
    count: int = 1,
    **geometry: Any,
) -> list[Value]:
    """Without `reach`, no two updates meet."""
    w, op = _Windows(p, **geometry), body or bodies.usual(p.dtype)
    indices = w.indices(w.starts(p, reach) if reach else w.distinct_starts(p))
    meeting = 2 + 3 * math.prod(w.result) // max(math.prod(w.shape), 1)
    draw = p.data if op == "replace" else partial(bodies.operand, p, op, length=meeting)
    inputs, updates = ([draw(shape) for _ in range(count)] for shape in (w.shape, w.result))
    region = bodies.combining(p, op)
    if count > 1:  # the first is replaced by the second's update, and the second by the first's
        region = p.region(bodies.scalars(p.dtype) * 2 * count, lambda *x: list(x[: count - 1 : -1]))
    return p.variadic(
        "scatter",
        [*inputs, p.argument(np.sort(indices, 0) if is_promised else indices), *updates],
        [each.type for each in inputs],
        [region],
        scatter_dimension_numbers=structure(
            "stablehlo.scatter",
            update_window_dims=w.offsets,
            inserted_window_dims=w.dropped,
            input_batching_dims=w.operand_batch,
            scatter_indices_batching_dims=w.index_batch,
            scatter_dims_to_operand_dims=w.indexed,
            index_vector_dim=w.vector_axis,
        ),
        indices_are_sorted=is_promised,
        unique_indices=is_promised,
    )


@cases("torch_index_select", COMMON, basic=core())
def _torch_index_select(p: Builder) -> Value:
    rows, length, count = p.shape(3, 7, 5)
    given = p.data((rows, length)), p.argument(p.rng.integers(length, size=count), "int32")
    return p.op("torch_index_select", *given, shape=(rows, count), dim=1, batch_dims=0)
