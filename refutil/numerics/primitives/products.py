"""Sums of products: dots, convolutions and Fourier transforms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import log2, prod
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from refutil import ops
from refutil.numerics.ensemble import Array, Runs, per_run
from refutil.numerics.error_model import FORMATS, FP22, format_unit
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.matrix_units import fp22_truncation, in_format, truncation, with_loss
from refutil.numerics.serial_sums import Terms
from refutil.numerics.summation import Sum, even_cuts, squared

# Formats that an operand may be converted to, each with the number of pieces that stand for it.
_Formats: TypeAlias = Sequence[tuple[str, int]]


def _factors(node: LiveNode, operands: Sequence[Runs], formats: _Formats) -> Iterator[Runs]:
    """The operands in the result's wide type, after a trip through each of `formats`."""
    wide = np.dtype(bool) if dtypes.is_bool(node.dtype) else dtypes.wide_type(node.dtype)
    for source, runs in zip(node.definition.operands, operands[:2], strict=False):
        runs = runs.astype(wide, copy=False)
        if node.rounds and dtypes.is_inexact(source.dtype):
            for name, pieces in formats:
                runs = in_format(runs, source.dtype, name, pieces, -node.salt)
        yield runs


def _suits_matrix_units(node: LiveNode, formats: _Formats) -> bool:
    """Whether the operands are TF32 or have 16 bits or fewer."""
    return (
        node.get("narrow_operands", False)
        or any(format_unit(name) > FORMATS["float32"] for name, _ in formats)
        or all(each.dtype.itemsize <= 2 for each in node.definition.operands[:2])
    )


def _sum_of_products(
    node: LiveNode,
    operands: Sequence[Runs],
    total: Callable[[Array, Array], Array],
    terms: Callable[[Array, Array], Terms],
    count: int,
    partials: Callable[[Sum], ArrayLike],
    axes: tuple[tuple[int, ...], ...] = (),
) -> Runs:
    """A third operand is a bias, which a kernel may add first or last."""
    # An algorithm splits each operand into some pieces of one format, and sums in another.
    operand_format, pieces, sum_format = node.get("algorithm", (None, 1, None))
    named = dict.fromkeys([(operand_format, pieces), (node.model.precision, 1)])
    formats = [(name, pieces) for name, pieces in named if name is not None]
    lhs, rhs = _factors(node, operands, formats)
    result = per_run(total, lhs, rhs)
    sums = Sum(total, [lhs[0, ...], rhs[0, ...]], result[0], count, axes)
    for bias in operands[2:]:
        result, sums = result + bias, replace(sums, start=bias[0])
    if not node.rounds:
        return result
    unit = max(format_unit(sum_format), node.model.accumulator_unit(node.dtype))
    running = partials(sums)
    error, loss = sums.error(unit, running), None
    if FP22 in (sum_format, node.model.accumulate):
        error, loss = fp22_truncation(sums, running, 0.0 if error is None else error)
    elif error is not None and unit == FORMATS["float32"] and _suits_matrix_units(node, formats):
        error, loss = truncation(sums, running, error)
    result = node.rounded_sum(result, sums, partial(terms, *sums.factors), error)
    return result if loss is None else with_loss(result, loss, node.salt)


def _dot_general(node: LiveNode, lhs: Runs, *others: Runs) -> Runs:
    numbers = node["dimension_numbers"]
    total = partial(ops.dot_general, dimension_numbers=numbers)
    count = prod(lhs.shape[1 + axis] for axis in numbers[0][0])
    terms, partials = partial(ops.dot_terms, dimension_numbers=numbers), Sum.partials_along_axes
    return _sum_of_products(node, (lhs, *others), total, terms, count, partials, numbers[0])


def _convolution(node: LiveNode, lhs: Runs, rhs: Runs, *bias: Runs) -> Runs:
    names = """window_strides padding lhs_dilation rhs_dilation dimension_numbers
        feature_group_count batch_group_count"""
    total = ops.convolver(lhs.shape[1:], rhs.shape[1:], *(node[name] for name in names.split()))
    _, features, *spatial = node["dimension_numbers"][1]
    summed = [*spatial, features]
    sizes = [rhs.shape[1 + axis] for axis in summed]

    def partials(sums: Sum) -> Array:
        image, kernel = sums.factors
        taps = ops.broadcast_in_dim(np.arange(prod(sizes)).reshape(sizes), kernel.shape, summed)
        masks = ((cut.start <= taps) & (taps < cut.stop) for cut in even_cuts(prod(sizes))[:-1])
        return sums.partials(total(image, kernel * mask) for mask in masks)

    return _sum_of_products(node, (lhs, rhs, *bias), total, total.terms, total.count, partials)


def _fft(node: LiveNode, operand: Runs) -> Runs:
    """Every stage mixes all the elements, so each has an error in proportion to their RMS."""
    lengths = node["fft_lengths"]
    axes = tuple(range(-len(lengths), 0))
    transform = getattr(np.fft, f"{node['fft_type']}n")
    result = transform(operand, lengths, axes)
    rms = np.sqrt(np.mean(squared(result[0]), axes, keepdims=True))
    stages = 1 + log2(max(prod(lengths), 1))
    return node.rounded(result, 2 * node.unit * np.sqrt(stages) * (rms + np.abs(result[0])))


PRIMITIVES: dict[str, Primitive] = {
    "conv_general_dilated": _convolution,
    "dot_general": _dot_general,
    "fft": _fft,
}
