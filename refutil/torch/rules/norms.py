"""Normalizations and distances, where PyTorch's own decomposition is not what its kernels do."""

from typing import Any

import torch

from refutil.torch.rules.registry import composite
from refutil.torch.rules.resampling import pulled_back


def in_float32(x: Any) -> Any:
    """Or in its own type, if that is wider."""
    return x.float() if x.itemsize < 4 else x


def _folded(x: Any, mean: Any, scale: Any, weight: Any, bias: Any) -> Any:
    """As x a + b. Kernels fold the statistics into a and b, which loses digits if x is offset."""
    scale = scale if weight is None else scale * weight
    shift = -mean * scale
    return x * scale + (shift if bias is None else shift + bias)


@composite("native_batch_norm _native_batch_norm_legit")
def _batch_norm(x: Any, weight: Any, bias: Any, *rest: Any) -> tuple[Any, Any, Any]:
    """In training it updates the running statistics, though its schema may not say so."""
    *running, training, momentum, eps = rest
    wide, axes, state = in_float32(x), [0, *range(2, x.dim())], (weight, bias, *running)
    if training:
        variance, mean = torch.var_mean(wide, axes, correction=0)
        count = x.numel() // max(x.shape[1], 1)
        for kept, new in zip(running, (mean, variance * (count / max(count - 1, 1))), strict=False):
            if kept is not None:
                kept.copy_(momentum * new.to(kept.dtype) + (1 - momentum) * kept)
    else:
        mean, variance = map(in_float32, running)
    scale = torch.rsqrt(variance + eps)
    if training and x.is_cpu and all(each is None or each.dtype == x.dtype for each in state):
        # It saves them in the type of x, and normalizes with what it saved.
        mean, scale = (in_float32(each.to(x.dtype)) for each in (mean, scale))
    lines = (
        None if each is None else each.view(-1, *[1] * (x.dim() - 2))
        for each in (mean, scale, weight, bias)
    )
    return _folded(wide, *lines), mean, scale


@composite("_native_batch_norm_legit_no_training")
def _batch_norm_in_eval(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any
) -> Any:
    return _batch_norm(x, weight, bias, mean, variance, False, *rest)


@composite("logsumexp")
def _log_sum_exp(x: Any, dims: Any, keepdim: bool = False) -> Any:
    """On every device it is made of other ops, each of which rounds to the type of x."""
    x = x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())
    if not x.numel():
        return x.exp().sum(dims, keepdim).log()
    peak = x.real.amax(dims, True)
    peak = peak.masked_fill(peak.isinf(), 0)
    return (x - peak).exp().sum(dims, True).log() + peak


@composite("_weight_norm_interface_backward")
def _weight_norm_gradient(gradient: Any, v: Any, g: Any, _norms: Any, dim: int) -> Any:
    return pulled_back(lambda v, g: v * (g / torch.norm_except_dim(v, 2, dim)), gradient, [v, g])


@composite("_cdist_backward")
def _distances_gradient(gradient: Any, first: Any, second: Any, p: float, _distances: Any) -> Any:
    if not (differences := first.unsqueeze(-2) - second.unsqueeze(-3)).numel():
        return differences.sum(-2)
    return pulled_back(torch.linalg.vector_norm, gradient, [differences], p, -1)[0].sum(-2)


@composite("_pdist_backward")
def _pair_distances_gradient(gradient: Any, x: Any, p: float, _distances: Any) -> Any:
    return pulled_back(_pair_distances, gradient, [x], p)


@composite("_cdist_forward")
def _distances(first: Any, second: Any, p: float, _mode: int | None = None) -> Any:
    return torch.linalg.vector_norm(first.unsqueeze(-2) - second.unsqueeze(-3), p, -1)


@composite("_pdist_forward")
def _pair_distances(x: Any, p: float = 2.0) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)
