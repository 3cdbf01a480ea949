"""Sums of products: dots, convolutions and Fourier transforms."""

from collections.abc import Callable, Iterator
from functools import partial
from math import log2, prod

import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from literal import dtypes
from refutil import ops
from refutil.jax.ensemble import Array, Runs, per_run, with_noise
from refutil.jax.error_model import FORMATS, format_unit, unit_roundoff
from refutil.jax.step import Rule, Step, dtype_of
from refutil.jax.summation import Sum, even_cuts, squared

_ALGORITHM_FORMATS = {"BF16": "bfloat16", "F16": "float16", "TF32": "tf32", "F32": "float32"}


def _algorithm_units(step: Step) -> tuple[float, float]:
    """The precision of the operands and of the sums, if the equation asks for a dot algorithm."""
    if not isinstance(step["precision"], lax.DotAlgorithmPreset):
        return 0.0, 0.0
    operands, _, sums, passes, *_ = [*step["precision"].name.split("_"), "", "", ""]
    units = [format_unit(_ALGORITHM_FORMATS.get(name)) for name in (operands, sums)]
    return units[0] ** {"": 1, "X3": 2}.get(passes, 3), units[1]


def _factors(step: Step, operands: tuple[Runs, Runs], unit: float) -> Iterator[Runs]:
    """The operands in the result's wide type, rounded to `unit` if that is coarser than theirs."""
    wide = np.dtype(bool) if dtypes.is_bool(step.dtype) else dtypes.wide_type(step.dtype)
    for source, runs in zip(step.equation.invars, operands, strict=True):
        dtype, runs = dtype_of(source), runs.astype(wide, copy=False)
        if step.rounds and dtypes.is_inexact(dtype) and unit > unit_roundoff(dtype):
            runs = with_noise(runs.copy(), unit * np.abs(runs[0]), runs[0], -step.salt)
        yield runs


def _sum_of_products(
    step: Step,
    operands: tuple[Runs, Runs],
    total: Callable[[Array, Array], Array],
    count: int,
    partials: Callable[[Sum], ArrayLike],
    axes: tuple[tuple[int, ...], ...] = (),
) -> Runs:
    operand_unit, sum_unit = _algorithm_units(step)
    operand_unit = max(operand_unit, format_unit(step.model.precision))
    lhs, rhs = _factors(step, operands, operand_unit)
    result = per_run(total, lhs, rhs)
    if not step.rounds:
        return result
    sums = Sum(total, [lhs[0, ...], rhs[0, ...]], result[0], count, axes)
    error = sums.error(max(sum_unit, step.model.accumulator_unit(step.dtype)), partials(sums))
    result = step.rounded_unless_exact(result, error)
    if operand_unit == FORMATS["tf32"]:  # tensor cores may truncate, which shrinks every product
        result = with_noise(result, 2 * operand_unit * result[0].real, 0.0, -step.salt)
    return result


def _dot_general(step: Step, lhs: Runs, rhs: Runs) -> Runs:
    numbers = step["dimension_numbers"]
    total = partial(ops.dot_general, dimension_numbers=numbers)
    count = prod(lhs.shape[1 + axis] for axis in numbers[0][0])
    return _sum_of_products(step, (lhs, rhs), total, count, Sum.partials_along_axes, numbers[0])


def _convolution(step: Step, lhs: Runs, rhs: Runs) -> Runs:
    names = """window_strides padding lhs_dilation rhs_dilation dimension_numbers
        feature_group_count batch_group_count"""
    options = [step[name] for name in names.split()]
    _, features, *spatial = step["dimension_numbers"].rhs_spec
    summed = [*spatial, features]
    sizes = [rhs.shape[1 + axis] for axis in summed]
    taps = ops.broadcast_in_dim(np.arange(prod(sizes)).reshape(sizes), rhs.shape[1:], summed)

    def total(image: Array, kernel: Array) -> Array:
        return ops.convolve(image, kernel, *options)

    def partials(sums: Sum) -> Array:
        image, kernel = sums.factors
        masks = ((cut.start <= taps) & (taps < cut.stop) for cut in even_cuts(prod(sizes))[:-1])
        return sums.partials(total(image, kernel * mask) for mask in masks)

    return _sum_of_products(step, (lhs, rhs), total, prod(sizes), partials)


def _fft(step: Step, operand: Runs) -> Runs:
    """Every stage mixes all the elements, so each has an error in proportion to their RMS."""
    lengths = step["fft_lengths"]
    axes = tuple(range(-len(lengths), 0))
    transform = getattr(np.fft, f"{lax.FftType(step['fft_type']).name.lower()}n")
    result = transform(operand, lengths, axes)
    rms = np.sqrt(np.mean(squared(result[0]), axes, keepdims=True))
    stages = 1 + log2(max(prod(lengths), 1))
    return step.rounded(result, 2 * step.unit * np.sqrt(stages) * (rms + np.abs(result[0])))


RULES: dict[str, Rule] = {
    "conv_general_dilated": _convolution,
    "dot_general": _dot_general,
    "fft": _fft,
}
