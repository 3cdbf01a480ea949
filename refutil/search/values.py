"""The kinds of values that a search draws, and the makers by which a user replaces them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import as_array, has_type
from literal.dtypes import DType

Floats: TypeAlias = NDArray[np.float64]

NORMAL = "normal"
MILD = (NORMAL, "positive", "negative")  # of usual size, and with no special value
_INTEGER_SPREAD = 4  # a normal integer's standard deviation
_HEADROOM = 16  # standard deviations, between the largest scale and the end of the type's range


@dataclass(frozen=True)
class Draw:
    """What a maker is given, to make one argument of one trial.

    Attributes:
        values: the array that the search would have passed.
        sizes: the size of every named axis.
        rng: the generator to draw from, so that the seed decides the result.
    """

    values: NDArray[Any]
    sizes: Mapping[str, int]
    rng: np.random.Generator

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


Maker: TypeAlias = Callable[[Draw], Any]


@dataclass(frozen=True)
class _Scales:
    """The least and greatest scales that suit a type, and an offset that takes half its digits."""

    least: float
    greatest: float
    offset: float

    def scaled(self, normal: Floats, scale: float | Floats) -> Floats:
        return np.asarray(normal * np.clip(scale, self.least, self.greatest))


def _sparse(normal: Floats, rng: np.random.Generator) -> Floats:
    """Some rows are all zero, however long they are."""
    rows = rng.random((*normal.shape[:-1], 1)) < 0.75 if normal.ndim > 1 else True
    return np.where((rng.random(normal.shape) < 0.2) & rows, normal, 0.0)


# Each turns standard normal values into its own. The plainer come first.
_KINDS: dict[str, Callable[[Floats, _Scales, np.random.Generator], Floats]] = {
    NORMAL: lambda x, scales, rng: x,
    "positive": lambda x, scales, rng: np.abs(x) + 0.25,
    "negative": lambda x, scales, rng: -np.abs(x) - 0.25,
    "small": lambda x, scales, rng: scales.scaled(x, 1e-3),
    "large": lambda x, scales, rng: scales.scaled(x, 100),
    "tiny": lambda x, scales, rng: scales.scaled(x, 1e-15),
    "huge": lambda x, scales, rng: scales.scaled(x, 1e10),
    "spread": lambda x, scales, rng: scales.scaled(x, 10 ** rng.uniform(-5, 5, x.shape)),
    "offset": lambda x, scales, rng: x + scales.offset,
    "offset below zero": lambda x, scales, rng: x - scales.offset,
    "tied": lambda x, scales, rng: np.clip(np.rint(2 * x), -3, 3) / 2,
    "sparse": lambda x, scales, rng: _sparse(x, rng),
    "constant": lambda x, scales, rng: np.full_like(x, rng.normal()),
    "zero": lambda x, scales, rng: np.zeros_like(x),
}
KINDS = tuple(_KINDS)


def drawn(
    kind: str, shape: tuple[int, ...], dtype: DType, rng: np.random.Generator
) -> NDArray[Any]:
    """Finite values of that kind. An unsigned type takes their magnitudes, and bool their signs."""

    def part() -> Floats:
        return np.asarray(_KINDS[kind](rng.standard_normal(shape), _scales(dtype), rng))

    if dtypes.is_bool(dtype):
        return np.asarray(part() > 0)
    if dtypes.is_complex(dtype):
        return dtypes.round_to(part() + 1j * part(), dtype)
    low, high = _limits(dtype)
    values = part() if low < 0 else np.abs(part())
    if dtypes.is_integer(dtype):
        whole = dtypes.truncate_to(np.asarray(np.rint(values * _INTEGER_SPREAD)), dtype)
        return dtypes.round_to(_any_integers(whole, dtype, rng) if kind == "huge" else whole, dtype)
    return dtypes.round_to(np.clip(values, low, high), dtype)


def _any_integers(like: NDArray[Any], dtype: DType, rng: np.random.Generator) -> NDArray[Any]:
    """From the type's whole range. A quarter of them lie at its ends."""
    low, high = dtypes.integer_range(dtype)
    ends = rng.choice(np.array([low, high], like.dtype), like.shape)
    others = rng.integers(low, high, like.shape, like.dtype, endpoint=True)
    return np.where(rng.random(like.shape) < 0.25, ends, others)


def made(maker: Maker, draw: Draw, position: int) -> Any:
    """What the maker returns. It takes the argument's type if both are integers, or floats."""
    result = maker(draw)
    if not (has_type(result) or isinstance(result, int | float | complex | list)):
        raise TypeError(
            f"the maker of argument {position} must return an array or a number, "
            f"not a {type(result).__name__}"
        )
    array, wanted = as_array(result), draw.values.dtype
    if array.shape != draw.shape:
        raise ValueError(
            f"the maker of argument {position} returned shape {array.shape}, "
            f"but its axes have {draw.shape}"
        )
    if not (has_type(result) or array.ndim):
        return result
    return as_array(result, wanted) if dtypes.kind(array.dtype) == dtypes.kind(wanted) else array


def _limits(dtype: DType) -> tuple[float, float]:
    if dtypes.is_inexact(dtype):
        return float(dtypes.finfo(dtype).min), float(dtypes.finfo(dtype).max)
    return dtypes.integer_range(dtype)


def _scales(dtype: DType) -> _Scales:
    greatest = max(1.0, _limits(dtype)[1] / _HEADROOM)
    if not dtypes.is_inexact(dtype):
        return _Scales(1 / _INTEGER_SPREAD, greatest, min(1000, greatest))
    info = dtypes.finfo(dtype)
    least = min(1.0, float(info.smallest_normal) * 2)
    return _Scales(least, greatest, min(greatest, 2.0 ** (int(info.nmant) // 2 + 1)))
