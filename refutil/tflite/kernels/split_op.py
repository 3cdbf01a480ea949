"""SPLIT and SPLIT_V."""

import numpy as np

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import axis_of, integers, one_integer, require, require_positive
from refutil.tflite.kernels._moves import MOST_PARTS, NUMBERS, parts
from refutil.tflite.samples import Draw, Samples, int32s


def _samples(draw: Draw) -> Samples:
    for name, (shape, axis, count) in {
        "channels": ((1, 2, 3, 38), 3, 2),
        "first_axis": ((6, 7), 0, 3),
        "negative_axis": ((2, 8, 5), -2, 4),
        "one_part": ((3, 7), 1, 1),
    }.items():
        yield draw.case(name, int32s(axis), draw.operand(shape), num_splits=count)


@kernel(
    "SPLIT",
    types=NUMBERS,
    typed_by="input",
    options_table="SplitOptions",
    floats="exact",
    samples=_samples,
)
def split(context: Context, axis: Constant, input: Tensor, *, num_splits: int = 1) -> list[Plan]:
    """A list of `num_splits` equal parts of the input, along `axis`."""
    require_positive(num_splits=num_splits)
    along = axis_of("input", input, one_integer("axis", axis))
    size, rest = divmod(input.shape[along], num_splits)
    require(not rest, f"axis {along} of input {input} does not divide into {num_splits} parts")
    require(num_splits <= MOST_PARTS, f"num_splits must be at most 65,536, got {num_splits}")
    return _split(context, input, along, [size] * num_splits)


def _uneven_samples(draw: Draw) -> Samples:
    for name, (shape, sizes, axis) in {
        "channels": ((1, 2, 3, 24), [19, 5], 3),
        "inferred": ((7, 9), [2, -1, 1], 0),
        "negative_axis": ((2, 8, 5), [1, 4, 3], -2),
    }.items():
        yield draw.case(name, draw.operand(shape), int32s(sizes), int32s(axis))


@kernel(
    "SPLIT_V",
    types=NUMBERS,
    options_table="SplitVOptions",
    floats="exact",
    samples=_uneven_samples,
)
def split_v(
    context: Context,
    input: Tensor,
    size_splits: Constant,
    axis: Constant,
    *,
    num_splits: int | None = None,
) -> list[Plan]:
    """A list of parts of the input, of these sizes along `axis`. One size may be -1: the rest."""
    given = integers("size_splits", size_splits, num_splits)
    along = axis_of("input", input, one_integer("axis", axis))
    require(given.count(-1) <= 1, f"size_splits may have one -1, got {given}")
    rest = input.shape[along] - sum(size for size in given if size != -1)
    sizes = [rest if size == -1 else size for size in given]
    require(
        min(sizes, default=0) >= 0 and sum(sizes) == input.shape[along],
        f"size_splits {given} do not make up axis {along} of input {input}",
    )
    return _split(context, input, along, sizes)


def _split(context: Context, input: Tensor, axis: int, sizes: list[int]) -> list[Plan]:
    shapes = [(*input.shape[:axis], size, *input.shape[axis + 1 :]) for size in sizes]
    cuts = np.cumsum(sizes[:-1], dtype=np.int64)
    return parts(context, input, shapes, lambda x: np.split(x, cuts, axis), num_splits=len(sizes))
