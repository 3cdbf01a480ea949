"""Operands for an elementwise op, kept to those whose result StableHLO defines."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Array, Builder, Shape
from refutil.stablehlo.conformance.type_sets import Types

VECTOR = (263,)  # a prime, and room for every pair of 16 values
USUAL = (-4.0, 4.0)
ORDERS = range(6)

_CANDIDATES = 2048


@dataclass(frozen=True)
class Function:
    """What the cases need to know of an elementwise op.

    Attributes:
        domains: for each operand, the bounds of its ordinary floats, or the whole numbers it takes.
        model: a rough form of the op. It only picks operands, and never gives an expected value.
            Without one, every result fits the type.
        requires: a further condition on the operands, in their own type.
        is_ieee: whether IEEE 754 says what it gives at poles and outside its domain.
        gives: the result's type, where it is not the operands'.
    """

    types: Types
    domains: Sequence[tuple[float, float] | range] = (USUAL,)
    model: Callable[..., Any] | None = None
    requires: Callable[..., Any] | None = None
    is_ieee: bool = True
    gives: Callable[[DType], DType] = lambda dtype: dtype

    def is_defined(self, operands: Sequence[Array], wraps: bool = False) -> Array:
        dtype = operands[0].dtype
        allowed = np.ones(operands[0].shape, bool)
        if self.requires:
            allowed &= self.requires(*operands)
        if self.model is None or wraps or dtypes.is_bool(dtype):
            return allowed
        wide = [dtypes.widen(each)[allowed] for each in operands]
        if dtypes.is_integer(dtype):
            low, high = dtypes.integer_range(dtype)
            exact = self.model(*(each.astype(object) for each in wide))
            allowed[allowed] = (low <= exact) & (exact <= high)
        else:
            allowed[allowed] = self._fits(self.model(*wide), wide, dtype)
        return allowed

    def _fits(self, result: Array, operands: Sequence[Array], dtype: DType) -> Array:
        info, size = dtypes.finfo(dtype), np.abs(result)
        fits = size <= float(info.max)
        if dtypes.is_complex(dtype):  # overflow and underflow are left to the implementation
            underflows = (size < float(info.smallest_normal)) & (np.abs(operands).max(axis=0) > 8)
            return np.asarray((size <= math.sqrt(float(info.max))) & ~underflows)
        if not values.has(dtype, 0.0):
            fits &= result >= float(info.min)
        if not self.is_ieee:
            return np.asarray(fits & np.isfinite(operands).all(axis=0))
        if values.has(dtype, math.inf):
            return np.ones_like(fits)
        return np.asarray(fits | (np.isnan(result) & values.has(dtype, math.nan)))


def candidates(p: Builder, function: Function, kind: str) -> list[Array]:
    """Values of one kind for each operand, before any is ruled out."""
    rng, dtype, many = p.rng, p.dtype, (_CANDIDATES,)
    if kind in _POOLS:
        pool = _POOLS[kind](dtype)
        places = np.array(list(product(range(len(pool)), repeat=len(function.domains))))
        return [pool[column] for column in rng.permutation(places).T]
    if kind == "mixed":
        pairs = zip(*(candidates(p, function, k) for k in ("special", "ordinary")), strict=True)
        return [np.concatenate([first[:256], second]) for first, second in pairs]
    most = 12 if dtypes.is_complex(dtype) else math.inf
    draws: dict[str, Callable[..., Array]] = {
        "ordinary": lambda *domain: values.ordinary(rng, dtype, many, *domain),
        "wrapping": lambda *_: values.any_integers(rng, dtype, many),
        "near_zero": lambda *_: values.scaled(rng, dtype, many, -30, -2),
        "near_one": lambda *_: values.fitted(
            dtype, 1 + dtypes.widen(values.scaled(rng, dtype, many, -12, -2))
        ),
        "tiny": lambda *_: values.scaled(rng, dtype, many, -math.inf, -64),
        "tens": lambda *_: values.scaled(rng, dtype, many, 1, 7),
        "any_size": lambda *_: values.scaled(rng, dtype, many, -most, most),
    }
    return [
        rng.choice(values.held(dtype, each), many)
        if isinstance(each, range)
        else draws[kind](*each)
        for each in function.domains
    ]


def _zeros(dtype: DType) -> Array:
    return values.held(dtype, [0.0, -0.0, 1, -1, 0.25, -0.25])


_POOLS: dict[str, Callable[[DType], Array]] = {
    "special": values.special,
    "extreme": values.extreme,
    "subnormal": values.subnormal,
    "zeros": _zeros,
}


def kept(p: Builder, function: Function, drawn: Sequence[Array], shape: Shape) -> list[Array]:
    """Fills `shape` with the operands that are defined. If it has room, each of them is in it."""
    (places,) = np.nonzero(function.is_defined(drawn))
    return _spread(p, [each[places] for each in drawn], shape)


def _spread(p: Builder, columns: Sequence[Array], shape: Shape) -> list[Array]:
    """Repeats in no regular order, so that a value from the wrong tile shows."""
    count, size = len(columns[0]), math.prod(shape)
    places = np.concatenate([np.arange(count), p.rng.integers(count, size=max(size - count, 0))])
    return [each[places[:size]].reshape(shape) for each in columns]


def operands(p: Builder, function: Function, kind: str, shape: Shape) -> list[Array]:
    drawn = candidates(p, function, kind)
    if not (is_defined := function.is_defined(drawn, wraps=kind == "wrapping")).any():
        drawn = candidates(p, function, "mixed")  # a type of few bits has none of that kind
        is_defined = function.is_defined(drawn)
    return _spread(p, [each[is_defined] for each in drawn], shape)
