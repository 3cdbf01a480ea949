"""Ops that make a tensor from numbers, or copy and rearrange the elements of others."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import dropwhile
from typing import Any

import numpy as np

from literal import dtypes
from refutil.numerics.maths import Traced, apply, pointwise
from refutil.numerics.program import Value
from refutil.torch.expressions import (
    INDEX,
    Operand,
    along,
    broadcast,
    cast,
    flipped,
    joined,
    undefined,
    working_type,
)
from refutil.torch.rules.registry import rule

_EMPTY = "empty empty_like empty_permuted empty_strided new_empty new_empty_strided"
_SATURATING = dtypes.element_type("float8_e4m3fn")


def _filled(number: Operand, out: Value, *_: Any, **__: Any) -> Traced:
    return cast(number, out.dtype)


rule(_EMPTY)(lambda out, *_, **__: undefined((), out.dtype))
rule("zeros zeros_like new_zeros zero _efficientzerotensor")(partial(_filled, 0))
rule("ones ones_like new_ones")(partial(_filled, 1))
rule("scalar_tensor")(lambda out, number, **_: _filled(number, out))
rule("full full_like fill")(lambda out, _, number, **__: _filled(number, out))
rule("new_full")(lambda out, _, __, number, **___: _filled(number, out))
rule("_unsafe_view reshape collapse")(lambda out, x, *_: x)
rule("flip rev")(lambda out, x, dims: flipped(x, *(along(x, d)[1] for d in dims)) if x.shape else x)


@rule("copy copy_to")
def _copied(out: Value, _: Traced, source: Traced, *__: Any) -> Traced:
    squeezed = source.reshape(*dropwhile(lambda size: size == 1, source.shape))
    return broadcast(_converted(out, squeezed), out.shape)


@rule("_to_copy clone convert_element_type copy_strided device_put _lazy_clone")
def _converted(out: Value, x: Operand, *_: Any, **__: Any) -> Traced:
    if not isinstance(x, Traced) or x.dtype == out.dtype:
        return cast(x, out.dtype)
    if out.dtype == _SATURATING:  # it has no infinity, and PyTorch gives its largest value instead
        limit = float(dtypes.finfo(out.dtype).max)
        x = (
            x
            if dtypes.is_float(x.dtype) and x.dtype.itemsize > 1
            else cast(x, working_type(out.dtype))
        )
        return pointwise("clamp", -limit, x, limit, dtype=x.dtype)
    if out.dtype == np.uint8 and dtypes.is_inexact(x.dtype):  # a negative number wraps
        return cast(x, INDEX)
    return x


@rule("cat")
def _concatenated(out: Value, parts: Sequence[Traced], dim: int = 0) -> Traced:
    return joined([cast(each, out.dtype) for each in parts if math.prod(each.shape)], dim)


@rule("constant_pad_nd")
def _padded(out: Value, x: Traced, pad: Sequence[int], value: Operand = 0) -> Traced:
    if not math.prod(x.shape):
        return cast(value, out.dtype)
    ends = [(low, high, 0) for low, high in zip(pad[::2], pad[1::2], strict=True)]
    config = [(0, 0, 0)] * (len(x.shape) - len(ends)) + ends[::-1]
    return apply("pad", out.shape, x, cast(value, out.dtype), padding_config=tuple(config))


def _triangle(
    indices: Any, out: Value, rows: int, columns: int, offset: int = 0, **_: Any
) -> Traced:
    return Traced.constant(indices(rows, offset, columns), out.dtype)


rule("tril_indices")(partial(_triangle, np.tril_indices))
rule("triu_indices")(partial(_triangle, np.triu_indices))


@rule("iota")
def _iota(out: Value, length: int, *, start: int, step: int, **_: Any) -> Traced:
    return Traced.constant(start + step * np.arange(length), out.dtype)


@rule("arange")
def _arange(out: Value, *numbers: Any, **_: Any) -> Traced:
    start, _end, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if all(float(each).is_integer() for each in (start, step)) or dtypes.is_integer(out.dtype):
        return Traced.constant(int(start) + int(step) * np.arange(out.shape[0]), INDEX)
    dtype = working_type(out.dtype)
    return cast(start, dtype) + cast(step, dtype) * Traced.constant(np.arange(out.shape[0]), dtype)
