"""`embedding_bag`, and its gradients."""

from typing import Any

import torch

from refutil.torch.rules.norms import in_float32
from refutil.torch.rules.registry import composite

_SUM, _MEAN, _MAX = range(3)


@composite("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    table: Any,
    indices: Any,
    offsets: Any,
    _scales_gradient: bool = False,
    mode: int = _SUM,
    _sparse: bool = False,
    weights: Any = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> tuple[Any, None, None, None]:
    """The other results are scratch space for the backward pass, which here does without them."""
    count = len(offsets) - has_last_offset
    bags, rows = _bags(indices, offsets, count, padding), _rows(table, indices, weights)
    sums = rows.new_zeros(count + 1, table.shape[1])
    if mode == _MAX:
        places = bags.unsqueeze(1).expand_as(rows)
        maxima = sums.scatter_reduce(0, places, rows, "amax", include_self=False)
        return maxima[:-1], None, None, None
    sums = sums.index_add(0, bags, rows)
    return (sums / _sizes(bags, count) if mode == _MEAN else sums)[:-1], None, None, None


@composite("_embedding_bag_backward")
def _table_gradient(gradient: Any, indices: Any, offsets: Any, *rest: Any) -> Any:
    rows, scales_gradient, mode, _sparse, weights, padding = (*rest[3:], -1)[:6]
    if mode == _MAX or scales_gradient:
        return NotImplemented
    bags = _bags(indices, offsets, len(gradient), padding)
    shares = torch.nn.functional.pad(in_float32(gradient), [0, 0, 0, 1])
    shares = _rows(shares / _sizes(bags, len(gradient)) if mode == _MEAN else shares, bags, weights)
    return shares.new_zeros(rows, gradient.shape[1]).index_add(0, indices, shares)


@composite("_embedding_bag_per_sample_weights_backward")
def _weights_gradient(gradient: Any, table: Any, indices: Any, offsets: Any, *rest: Any) -> Any:
    bags = _bags(indices, offsets, len(gradient), (*rest, -1)[2])
    shares = _rows(torch.nn.functional.pad(gradient, [0, 0, 0, 1]), bags)
    return (shares * _rows(table, indices)).sum(1)


def _bags(indices: Any, offsets: Any, count: int, padding: int) -> Any:
    """The bag of each index. Those that are in none go to an extra one at the end."""
    places = torch.arange(len(indices), device=indices.device)
    bags = torch.searchsorted(offsets, places, right=True) - 1
    return torch.where(indices == padding, count, bags)


def _sizes(bags: Any, count: int) -> Any:
    return bags.new_zeros(count + 1).index_add(0, bags, torch.ones_like(bags)).clamp(1).unsqueeze(1)


def _rows(table: Any, indices: Any, weights: Any = None) -> Any:
    rows = in_float32(table.index_select(0, indices))
    return rows if weights is None else rows * weights.unsqueeze(1)
