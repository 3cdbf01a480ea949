"""Ops that give Python a number, or whose shape depends on values.

They work on the true values, and are refused if rounding could change those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from refutil.numerics.ensemble import Array
from refutil.torch.rules.registry import reader

Exact = Callable[[Any], Array]


def _indices(values: Any, like: Any) -> Any:
    return torch.tensor(np.asarray(values, np.int64), device=like.device)


reader("_local_scalar_dense item")(lambda exact, x: exact(x).item())
reader("equal")(lambda exact, x, y: x.shape == y.shape and exact((x == y).all()).item())
reader("allclose")(lambda exact, *args: exact(torch.isclose(*args).all()).item())
reader("nonzero")(lambda exact, x: _indices(np.argwhere(exact(x != 0)), x))


@reader("_linalg_check_errors")
def _require_regular(exact: Exact, info: Any, name: str, **_: bool) -> None:
    if exact(info).any():
        raise ValueError(f"the reference fails in {name}: a matrix is singular")


@reader("nonzero_static")
def _nonzero_static(exact: Exact, x: Any, size: int, fill_value: int = -1) -> Any:
    places = np.argwhere(exact(x != 0))[:size]
    return _indices(np.concatenate([places, np.full((size - len(places), x.dim()), fill_value)]), x)


@reader("masked_select")
def _masked_select(exact: Exact, x: Any, mask: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[_indices(np.flatnonzero(exact(mask)), x)]


def _is_mask(index: Any) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _without_masks(exact: Exact, x: Any, indices: Sequence[Any]) -> list[Any]:
    plain: list[Any] = []
    for index in indices:
        if not _is_mask(index):
            plain.append(index)
        elif index.shape != (axes := x.shape[len(plain) :][: index.dim()]):
            raise IndexError(
                f"a mask of shape {list(index.shape)} does not fit axes of {list(axes)}"
            )
        else:
            plain += [_indices(each, x) for each in np.nonzero(exact(index))]
    return plain


@reader("index")
def _index(exact: Exact, x: Any, indices: Sequence[Any]) -> Any:
    if not any(map(_is_mask, indices)):
        return NotImplemented
    return torch.ops.aten.index(x, _without_masks(exact, x, indices))


@reader("index_put _index_put_impl")
def _index_put(
    exact: Exact, x: Any, indices: Sequence[Any], values: Any, adds: bool = False, *_: bool
) -> Any:
    """`x[mask] = number` needs no values, so the mask may be in doubt."""
    if not any(map(_is_mask, indices)):
        return NotImplemented
    (axis, mask), *others = [(at, each) for at, each in enumerate(indices) if each is not None]
    if others or values.numel() != 1 or mask.shape != x.shape[axis:][: mask.dim()]:
        return torch.ops.aten.index_put(x, _without_masks(exact, x, indices), values, adds)
    mask = mask.bool().reshape(*mask.shape, *[1] * (x.dim() - axis - mask.dim()))
    return torch.where(mask, x + values.reshape(()) if adds else values.reshape(()), x)


@reader("repeat_interleave")
def _repeat_interleave(exact: Exact, counts: Any, **_: Any) -> Any:
    return _indices(np.repeat(np.arange(len(counts)), exact(counts)), counts).to(counts.dtype)


@reader("linspace")
def _linspace(exact: Exact, start: Any, end: Any, steps: int, **options: Any) -> Any:
    """For an integer type, the kernel truncates the ends first. Its decomposition does not."""
    dtype = options.get("dtype") or torch.float32
    if dtype.is_floating_point or dtype.is_complex or type(start) is type(end) is int:
        return NotImplemented
    ends = (int(exact(x) if isinstance(x, torch.Tensor) else x) for x in (start, end))
    return torch.linspace(*ends, steps, **options)


@reader("logspace")
def _logspace(_: Exact, start: Any, end: Any, steps: int, base: float = 10, **options: Any) -> Any:
    """The kernel rounds the ends to its type. Its decomposition keeps them in float64."""
    if (options.get("dtype") or torch.get_default_dtype()) != torch.float32:
        return NotImplemented
    return base ** torch.linspace(start, end, steps, **options)


@reader("bincount")
def _bincount(exact: Exact, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if weights is None:
        weights = torch.ones_like(x, dtype=torch.int64)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return weights.new_zeros(len(np.bincount(exact(x), minlength=minlength))).index_add(
        0, x.long(), weights
    )


def _distinct(exact: Exact, x: Any, dim: int | None, sorts: bool) -> tuple[Any, Any, Any]:
    """The distinct slices, which of them each slice is, and how many there are of each."""
    lines = x.reshape(-1) if dim is None else x.movedim(dim, 0)
    rows = exact(lines).reshape(len(lines), lines.numel() // max(len(lines), 1))
    order = np.lexsort(rows.T[::-1]) if sorts and rows.size else np.arange(len(rows))
    is_first = np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(1)][: len(rows)]
    which = (np.cumsum(is_first) - 1)[np.argsort(order)]
    distinct = lines[_indices(order[is_first], x)]
    which = which.reshape(x.shape) if dim is None else which
    return (
        distinct.movedim(0, dim or 0),
        _indices(which, x),
        _indices(np.bincount(which.ravel()), x),
    )


reader("_unique2")(lambda exact, x, *_: _distinct(exact, x, None, True))
reader("_unique")(lambda exact, x, *_: _distinct(exact, x, None, True)[:2])
reader("unique_dim")(lambda exact, x, dim, *_: _distinct(exact, x, dim, True))


@reader("unique_consecutive")
def _distinct_runs(
    exact: Exact, x: Any, _inverse: bool = False, _counts: bool = False, dim: int | None = None
) -> Any:
    return _distinct(exact, x, dim, False)
