"""XLA's convolution, at any rank."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from refutil.ops._arguments import Array, Ints, distinct_axes, integers, per_axis, steps
from refutil.ops.linalg import sum_products
from refutil.ops.window import Padding, Window

DimensionNumbers: TypeAlias = Sequence[str | Sequence[int]] | None
_Index: TypeAlias = tuple[Any, ...]

# Windows are copied out a block at a time, so that the copy is still in cache when BLAS reads it.
_BLOCK_BYTES = 1 << 21


class ConvDimensionNumbers(NamedTuple):
    """Which axis is which, as in JAX."""

    lhs_spec: Ints  # batch, feature, spatial...
    rhs_spec: Ints  # output feature, input feature, spatial...
    out_spec: Ints  # batch, feature, spatial...


def conv_dimension_numbers(layouts: DimensionNumbers, rank: int) -> ConvDimensionNumbers:
    """Reads three strings, such as ("NHWC", "HWIO", "NHWC"), or three tuples of axes.

    None means ("NCHW", "OIHW", "NCHW"). Spatial axes count in the order of the kernel's string.
    """
    if layouts is None:
        layouts = (range(rank),) * 3
    if isinstance(layouts, str) or len(layouts) != 3:
        raise ValueError(f"dimension numbers need an input, kernel and output, got {layouts!r}")
    spatial = [letter for letter in layouts[1] if letter not in ("O", "I")]
    specs = []
    for layout, letters in zip(layouts, ("NC", "OI", "NC"), strict=True):
        if isinstance(layout, str):
            wanted = [*letters, *map(str, spatial)]
            if len(set(layout)) != rank or sorted(layout) != sorted(wanted):
                raise ValueError(
                    f"layouts {tuple(layouts)} must each have {rank} distinct letters: N and C, "
                    "or O and I for the kernel, and the same spatial letters"
                )
            layout = [layout.index(letter) for letter in wanted]
        specs.append(distinct_axes("dimension numbers", layout, rank, rank))
    return ConvDimensionNumbers(*specs)


def convolve(
    lhs: Array,
    rhs: Array,
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: DimensionNumbers = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
) -> Array:
    """Slides the kernel `rhs`, not flipped, over `lhs`. The arguments are those of JAX.

    Padding and dilation holes add nothing, even under an infinite or NaN weight, as in XLA's
    evaluator. "SAME" is worked out from the dilated sizes.
    """
    options = strides, padding, lhs_dilation, rhs_dilation, dimension_numbers
    groups = feature_group_count, batch_group_count
    return convolver(lhs.shape, rhs.shape, *options, *groups)(lhs, rhs)


def convolver(
    lhs_shape: Ints,
    rhs_shape: Ints,
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: DimensionNumbers = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
) -> "Convolver":
    """`convolve` for operands of just these shapes, with the arguments checked once."""
    if len(lhs_shape) != len(rhs_shape) or len(lhs_shape) < 2:
        raise ValueError(f"lhs {lhs_shape} and rhs {rhs_shape} must have one rank, of at least 2")
    rank = len(lhs_shape) - 2
    if dimension_numbers is not None and not isinstance(dimension_numbers, str):
        dimension_numbers = tuple(
            spec if isinstance(spec, str) else integers("dimension numbers", spec)
            for spec in dimension_numbers
        )
    return _plan(
        lhs_shape,
        rhs_shape,
        steps("strides", strides, rank),
        padding if isinstance(padding, str) else per_axis("padding", padding, rank, "low", "high"),
        steps("lhs_dilation", lhs_dilation, rank),
        steps("rhs_dilation", rhs_dilation, rank),
        dimension_numbers,
        *integers("group counts", (feature_group_count, batch_group_count), least=1),
    )


@dataclass(frozen=True)
class Convolver:
    """All that follows from the shapes and options. Call it on the two operands."""

    lhs_order: Ints  # to (batch, feature, spatial...), or with the feature last
    rhs_order: Ints  # likewise, with the output feature for the batch
    out_order: Ints  # back from there
    features_last: bool
    window: Window
    groups: int
    batch_groups: int
    count: int  # of the terms in each sum

    def __call__(self, lhs: Array, rhs: Array) -> Array:
        return sum_products(partial(_evaluate, self), lhs, rhs, self.count)

    def terms(self, lhs: Array, rhs: Array) -> Callable[[Array], Array]:
        """A function from flat positions in the result to the products of each, tap by tap."""
        lhs, rhs, shape = _arranged(self, lhs, rhs)
        axis = lhs.ndim - 1 if self.features_last else 1
        windows, kernel, inputs = self.window.view(lhs), np.moveaxis(rhs, axis, 1), rhs.shape[axis]

        def at(positions: Array) -> Array:
            found = np.unravel_index(positions, [shape[each] for each in self.out_order])
            index = [found[each][:, None] for each in np.argsort(self.out_order)]
            output = index[axis]
            group = output // (len(kernel) // self.groups)
            index[axis] = group * inputs + np.arange(inputs)
            values = windows[tuple(index)].reshape(len(output), inputs, -1)
            return np.asarray((values * kernel[output].reshape(values.shape)).swapaxes(1, 2))

        return at


@lru_cache(maxsize=1024)
def _plan(
    lhs_shape: Ints,
    rhs_shape: Ints,
    strides: Ints,
    padding: Padding,
    lhs_dilation: Ints,
    rhs_dilation: Ints,
    layouts: DimensionNumbers,
    feature_groups: int,
    batch_groups: int,
) -> Convolver:
    specs = conv_dimension_numbers(layouts, len(lhs_shape))
    batch, features, *sizes = (lhs_shape[axis] for axis in specs.lhs_spec)
    outputs, inputs, *kernel = (rhs_shape[axis] for axis in specs.rhs_spec)
    _check_groups(batch, features, outputs, inputs, feature_groups, batch_groups)
    spatial = Window.over(sizes, kernel, strides, padding, lhs_dilation, rhs_dilation)
    groups = feature_groups * batch_groups
    # Work in the layout that the data has, so that windows are copied in long runs.
    features_last = specs.lhs_spec[1] == len(lhs_shape) - 1 and (groups == 1 or inputs == 1)

    def arranged(first: Any, feature: Any, rest: Sequence[Any]) -> tuple[Any, ...]:
        return (first, *rest, feature) if features_last else (first, feature, *rest)

    lhs_order, rhs_order, out_axes = (arranged(spec[0], spec[1], spec[2:]) for spec in specs)
    window = Window(
        arranged(1, 1, spatial.shape),
        arranged(1, 1, spatial.strides),
        arranged(1, 1, spatial.dilation),
        arranged((0, 0, 0), (0, 0, 0), spatial.pad_config),
        arranged(batch // batch_groups, inputs * groups, spatial.counts),
    )
    out_order = tuple(map(out_axes.index, range(len(out_axes))))
    terms = inputs * prod(kernel)
    return Convolver(
        lhs_order, rhs_order, out_order, features_last, window, groups, batch_groups, terms
    )


def _check_groups(
    batch: int, features: int, outputs: int, inputs: int, feature_groups: int, batch_groups: int
) -> None:
    if feature_groups > 1 and batch_groups > 1:
        raise ValueError("feature_group_count and batch_group_count cannot both exceed 1")
    if features != inputs * feature_groups:
        each = f" in each of {feature_groups} groups" if feature_groups > 1 else ""
        raise ValueError(f"lhs has {features} features, but the kernel takes {inputs}{each}")
    if batch % batch_groups:
        raise ValueError(f"a batch of {batch} does not divide into {batch_groups} groups")
    if outputs % (groups := feature_groups * batch_groups):
        raise ValueError(f"{outputs} output features do not divide into {groups} groups")


def _arranged(plan: Convolver, lhs: Array, rhs: Array) -> tuple[Array, Array, list[int]]:
    """The operands and the result's shape, in the layout that the work is done in."""
    lhs, rhs = lhs.transpose(plan.lhs_order), rhs.transpose(plan.rhs_order)
    feature_axis = lhs.ndim - 1 if plan.features_last else 1
    if plan.batch_groups > 1:  # a batch group is a feature group that lies on another axis
        lhs = np.concatenate(np.split(lhs, plan.batch_groups), feature_axis)
    shape = list(plan.window.counts)
    shape[feature_axis] = len(rhs)
    return lhs, rhs, shape


def _evaluate(plan: Convolver, lhs: Array, rhs: Array) -> Array:
    lhs, rhs, shape = _arranged(plan, lhs, rhs)
    if plan.count == 0 or 0 in shape:
        result = np.zeros(shape, lhs.dtype)
    elif plan.window.pads and not np.isfinite(rhs).all():
        result = _sum_skipping_padding(plan, lhs, rhs, shape)
    else:
        result = _sum_windows(plan, plan.window.view(lhs), rhs, shape)
    return np.ascontiguousarray(result.transpose(plan.out_order))


def _sum_skipping_padding(plan: Convolver, lhs: Array, kernel: Array, shape: list[int]) -> Array:
    """Zeros cannot stand in for padding when 0 x weight is NaN, so each tap is masked."""
    windows, present = plan.window.view(lhs), plan.window.presence(lhs.shape)
    feature_axis = lhs.ndim - 1 if plan.features_last else 1
    result = np.zeros(shape, lhs.dtype)
    for offset in np.ndindex(plan.window.shape):
        tap: _Index = tuple(
            slice(None) if axis in (0, feature_axis) else slice(i, i + 1)
            for axis, i in enumerate(offset)
        )
        products = _sum_windows(plan, windows[(..., *tap)], kernel[tap], shape)
        inside = present[(..., *offset)].take([0], feature_axis)
        np.add(result, products, out=result, where=inside)
    return result


def _sum_windows(plan: Convolver, windows: Array, kernel: Array, shape: list[int]) -> Array:
    result = np.empty(shape, kernel.dtype)
    if not plan.features_last:
        _features_first(windows, kernel, plan.groups, result)
    elif plan.groups == 1:
        _features_last(windows, kernel, result)
    else:
        _depthwise(windows, kernel, result)
    return result


def _features_first(windows: Array, kernel: Array, groups: int, result: Array) -> None:
    """Per group, the matrix (outputs, inputs x taps) times (inputs x taps, places)."""
    rank = result.ndim
    weights = kernel.reshape(groups, len(kernel) // groups, -1)
    terms = weights.shape[2]
    # To (batch, feature, window..., place...).
    windows = windows.transpose(0, 1, *range(rank, 2 * rank), *range(2, rank))
    places = (len(result), *result.shape[2:])
    for images, *rest in _blocks(places, groups * terms * result.itemsize):
        target = result[(images, ..., *rest)]
        columns = np.ascontiguousarray(windows[(images, ..., *rest)])
        np.matmul(
            weights,
            columns.reshape(len(target), groups, terms, -1),
            out=target.reshape((len(target), *weights.shape[:2], -1), copy=False),
        )


def _features_last(windows: Array, kernel: Array, result: Array) -> None:
    """The matrix (places, taps x inputs) times (taps x inputs, outputs)."""
    rank = result.ndim
    weights = kernel.reshape(len(kernel), -1).T
    # To (batch, place..., window..., feature).
    windows = windows.transpose(*range(rank - 1), *range(rank, 2 * rank), rank - 1)
    for block in _blocks(result.shape[:-1], len(weights) * result.itemsize):
        rows = np.ascontiguousarray(windows[block]).reshape(-1, len(weights))
        np.matmul(rows, weights, out=result[block].reshape((len(rows), -1), copy=False))


def _depthwise(windows: Array, kernel: Array, result: Array) -> None:
    """One input feature per group, features last: too thin for BLAS, so summed tap by tap."""
    rank = result.ndim
    features, taps = windows.shape[rank - 1], prod(kernel.shape[1:])
    # To (window..., batch, place..., feature).
    windows = windows.transpose(*range(rank, 2 * rank), *range(rank))
    weights = kernel.reshape(features, -1, taps).T
    for block in _blocks(result.shape[:-1], taps * features * result.itemsize):
        target = result[block]
        width = target.shape[-2]
        # Repeating the weights along a row lets each NumPy loop run over width x features.
        rows = np.ascontiguousarray(windows[(..., *block, slice(None))])
        rows = rows.reshape(taps, -1, width * features)
        target = target.reshape((rows.shape[1], width * features, -1), copy=False)
        for copy in range(weights.shape[1]):
            repeated = weights[:, copy, None].repeat(width, 1).reshape(taps, -1)
            np.einsum("trx,tx->rx", rows, repeated, out=target[..., copy])


def _blocks(shape: Ints, item_bytes: int) -> Iterator[_Index]:
    """Cuts an array into runs, in row-major order, of about _BLOCK_BYTES."""
    whole = (slice(None),) * len(shape)
    room = max(_BLOCK_BYTES // item_bytes, 64)  # fewer places would starve BLAS
    if prod(shape) <= room:
        yield whole
        return
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= room)
    pieces = -(-shape[axis] // (room // prod(shape[axis + 1 :])))
    step = -(-shape[axis] // pieces)
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            cut = slice(start, start + step)
            yield (*(slice(i, i + 1) for i in outer), cut, *whole[axis + 1 :])
