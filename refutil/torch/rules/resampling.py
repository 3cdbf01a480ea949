"""The gradients of resizing, sampling and padding, taken from their forward definitions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table

from refutil.torch.rules.registry import composite

_RESIZES = """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d
    upsample_trilinear3d upsample_bicubic2d"""


def _pulled_back(name: str, gradient: Any, inputs: Sequence[Any], *options: Any) -> Any:
    """By autograd through the op's decomposition. Autograd is off within an op, unless let in."""
    op = getattr(torch.ops.aten, name).default
    with torch.overrides.enable_reentrant_dispatch(), torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in inputs]
        result = decomposition_table.get(op, op.decompose)(*leaves, *options)
        return torch.autograd.grad(result, leaves, gradient, materialize_grads=True)


def _of_resizing(name: str) -> Callable[..., Any]:
    return lambda gradient, sizes, shape, *rest: _pulled_back(
        name, gradient, [gradient.new_zeros(shape)], sizes, *rest
    )


def _of_padding(name: str) -> Callable[..., Any]:
    return lambda gradient, x, padding: _pulled_back(name, gradient, [x], padding)


for _name in _RESIZES.split():
    composite(f"{_name}_backward")(_of_resizing(_name))
for _name in (f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)):
    composite(f"{_name}_backward")(_of_padding(_name))
composite("grid_sampler_2d_backward")(
    lambda gradient, x, grid, *options: _pulled_back(
        "grid_sampler_2d", gradient, [x, grid], *options[:3]
    )
)
