"""Resizing to the nearest element, and the gradients that PyTorch has no decomposition for."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table

from refutil.torch.rules.registry import COMPOSITES, composite

_BLENDS = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d"


def _nearest(shift: float, x: Any, sizes: Sequence[int], *scales: float | None) -> Any:
    """Which element is nearest is defined by float32 arithmetic, so no rounding is in doubt."""
    for axis, (size, scale) in enumerate(zip_longest(sizes, scales), 2):
        step = np.float32(1 / scale if scale else x.shape[axis] / size)
        places = np.floor((np.arange(size, dtype=np.float32) + shift) * step).astype(np.int64)
        x = x.index_select(axis, torch.tensor(places.clip(0, x.shape[axis] - 1), device=x.device))
    return x


def pulled_back(
    forward: Callable[..., Any], gradient: Any, inputs: Sequence[Any], *options: Any
) -> Any:
    """The gradients of the inputs. Autograd is off within an op, unless it is let in again."""
    with torch.overrides.enable_reentrant_dispatch(), torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in inputs]
        return torch.autograd.grad(
            forward(*leaves, *options), leaves, gradient, materialize_grads=True
        )


def _pulled_back(name: str, *args: Any) -> Any:
    op = getattr(torch.ops.aten, name).default
    return pulled_back(COMPOSITES.get(name) or decomposition_table[op], *args)


def _of_resizing(name: str) -> Callable[..., Any]:
    return lambda gradient, sizes, shape, *rest: _pulled_back(
        name, gradient, [gradient.new_zeros(shape)], sizes, *rest
    )


def _of_first_operand(name: str) -> Callable[..., Any]:
    return lambda gradient, x, *rest: _pulled_back(name, gradient, [x], *rest)


for _kind, _shift in {"upsample_nearest": 0.0, "_upsample_nearest_exact": 0.5}.items():
    for _name in (f"{_kind}{rank}d" for rank in (1, 2, 3)):
        composite(_name)(partial(_nearest, _shift))
        composite(f"{_name}_backward")(_of_resizing(_name))
for _name in _BLENDS.split():
    composite(f"{_name}_backward")(_of_resizing(_name))
for _name in (f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)):
    composite(f"{_name}_backward")(_of_first_operand(_name))
for _name in "hardshrink", "softshrink", "multi_margin_loss":
    composite(f"{_name}_backward")(_of_first_operand(_name))
composite("grid_sampler_2d_backward")(
    lambda gradient, x, grid, *options: _pulled_back(
        "grid_sampler_2d", gradient, [x, grid], *options[:3]
    )
)
