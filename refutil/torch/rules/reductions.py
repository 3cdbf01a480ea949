"""Reductions and scans. PyTorch sums 16-bit floats in float32."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced, apply, approximate, pointwise
from refutil.numerics.program import Value
from refutil.torch.attention import weighted_sum
from refutil.torch.expressions import (
    BOOL,
    along,
    cast,
    conjugate,
    moved,
    real_type,
    reduced,
    widened,
)
from refutil.torch.rules.registry import rule

_MASK = 2.0**13  # a row whose peak is this far below zero is masked throughout
Dims = int | Sequence[int] | None
_OF_BOOLS = {"max": "or", "min": "and", "sum": "or", "prod": "and"}


def axes_of(x: Traced, dims: Dims) -> tuple[int, ...]:
    """No dims mean all of them."""
    dims = [dims] if isinstance(dims, int) else dims or range(len(x.shape))
    return tuple(sorted(dim % len(x.shape) for dim in dims)) if x.shape else ()


def reduction(kind: str, x: Traced, axes: Sequence[int]) -> Traced:
    kind = _OF_BOOLS.get(kind, kind) if x.dtype == BOOL else kind
    return reduced(f"reduce_{kind}", x, *axes) if axes else x


def _accumulated(x: Traced, dtype: DType) -> Traced:
    return widened(cast(x, dtype))


@rule("sum")
def _sum(out: Value, x: Traced, dims: Dims = None, *_: Any, **__: Any) -> Traced:
    return reduction("sum", _accumulated(x, out.dtype), axes_of(x, dims))


def _plain(kind: str, out: Value, x: Traced, dims: Dims = None, *_: Any, **__: Any) -> Traced:
    return reduction(kind, x, axes_of(x, dims))


def _logical(kind: str, out: Value, x: Traced, dims: Dims = None, *_: Any) -> Traced:
    """Here an empty list means no axes."""
    return reduction(kind, cast(x, BOOL), () if dims == [] else axes_of(x, dims))


rule("prod")(lambda out, x, *args, **_: _plain("prod", out, cast(x, out.dtype), *args))
rule("xor_sum")(partial(_plain, "xor"))
rule("amax")(partial(_plain, "max"))
rule("amin")(partial(_plain, "min"))
rule("any")(partial(_logical, "or"))
rule("all")(partial(_logical, "and"))
rule("_is_any_true")(partial(_logical, "or"))
rule("_is_all_true")(partial(_logical, "and"))


@rule("mean")
def _mean(out: Value, x: Traced, dims: Dims = None, *_: Any, **__: Any) -> Traced:
    return _average(_accumulated(x, out.dtype), axes_of(x, dims))


def _average(x: Traced, axes: Sequence[int]) -> Traced:
    """The count is a literal, so that a diagnosis may find another one in its place."""
    count = cast(math.prod(x.shape[axis] for axis in axes), x.dtype)
    return x.sum(*axes, is_of_mean=True) / count if axes else x


def _moments(
    x: Traced, dims: Dims = None, correction: float | None = None, **_: Any
) -> list[Traced]:
    """The variance and the mean.

    Welford's update, which PyTorch uses, subtracts a running mean that has been rounded. So it is
    allowed that error. The difference of the mean square and the squared mean is far worse.
    """
    x, axes = widened(x), axes_of(x, dims)
    mean, count = _average(x, axes), math.prod(x.shape[axis] for axis in axes)
    centred = x - mean
    squares = centred * conjugate(centred)
    if dtypes.is_complex(x.dtype):
        squares = pointwise("real", squares, dtype=real_type(x.dtype))
    total = squares.sum(*axes, is_of_mean=True) if axes else squares
    variance = total / cast(max(count - (1 if correction is None else correction), 0), total.dtype)
    budget = Budget(0, lambda size, _, mean: np.abs(mean) * np.sqrt(size) / 2)
    variance = approximate(lambda variance, _: variance, budget, variance, mean)
    return [variance, approximate(np.positive, Budget(1), mean)]


rule("var")(lambda out, *args, **kwargs: _moments(*args, **kwargs)[0])
rule("var_mean")(lambda outs, *args, **kwargs: _moments(*args, **kwargs))


def _scan(primitive: str, out: Value, x: Traced, dim: int, **_: Any) -> Traced:
    x, axis = along(_accumulated(x, out.dtype), dim)
    return apply(primitive, x.shape, x, axis=axis, reverse=False)


rule("cumsum")(partial(_scan, "cumsum"))
rule("cumprod")(partial(_scan, "cumprod"))
rule("logcumsumexp _logcumsumexp")(partial(_scan, "cumlogsumexp"))


@rule("_softmax")
def _softmax(out: Value, x: Traced, dim: int, _half_to_float: bool) -> Traced:
    """Attention's backward pass works it out again as exp(x - logsumexp), which is rounded."""
    x, axis = along(widened(x), dim)
    exponentials = maths.exp(x - (peak := x.max(axis)))
    budget = Budget(0, lambda size, _, peak: size * np.where(peak > -_MASK, 2 * np.abs(peak), 0))
    return exponentials / approximate(lambda total, _: total, budget, exponentials.sum(axis), peak)


@rule("_softmax_backward_data")
def _softmax_gradient(out: Value, gradient: Traced, weights: Traced, dim: int, _: Any) -> Traced:
    (gradient, axis), (weights, _) = (along(widened(x), dim) for x in (gradient, weights))
    return gradient * weights - weights * weighted_sum(gradient, weights, axis)


@rule("_log_softmax")
def _log_softmax(out: Value, x: Traced, dim: int, _half_to_float: bool) -> Traced:
    x, axis = along(widened(x), dim)
    return moved(maths.log_softmax(moved(x, axis, -1)), -1, axis)
