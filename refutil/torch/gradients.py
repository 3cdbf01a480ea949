"""The backward pass: the gradients that go into it, and those that come out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from literal import Bounded, dtypes
from literal.tensors import to_tensor
from refutil.torch import trees
from refutil.torch.trees import Keys


def output_gradients(output: Any, given: Any) -> dict[Keys, Any]:
    """Real tensors, for the differentiable results. They are seeded and normal if `given` is True.

    Ones would hide faults: a softmax's gradient is then zero.
    """
    wanted = {each.keys: each for each in trees.leaves(output) if _is_differentiable(each.value)}
    if not wanted:
        raise ValueError(
            "backward=True, but no result of the reference has a gradient: pass a float argument, "
            "and do not detach it or run under no_grad"
        )
    if given is True:
        random = np.random.default_rng(0x6BAD)  # not a seed with which users draw their inputs
        return {keys: _normal(random, each.value) for keys, each in wanted.items()}
    gradients = {each.keys: each.value for each in trees.leaves(given)}
    for keys, gradient in gradients.items():
        if keys not in wanted or not _is_alike(gradient, wanted[keys].value):
            forms = ", ".join(
                f"{f'{name}: ' if name else ''}{value.dtype}{list(value.shape)}"
                for _, name, value in wanted.values()
            )
            raise ValueError(
                f"backward must be True, False, or tensors like the reference's results ({forms})"
            )
    return gradients


def input_gradients(
    output: Any, gradients: Mapping[Keys, Any], inputs: Mapping[str, Any]
) -> dict[str, Any]:
    """By the name of each input. None stands for one that no result depends on."""
    pairs = [
        (value, gradients[keys])
        for keys, _, value in trees.leaves(output)
        if keys in gradients and _is_differentiable(value) and _is_alike(gradients[keys], value)
    ]
    wanted = {name: each for name, each in inputs.items() if each.requires_grad}
    found = dict.fromkeys(inputs)
    if pairs and wanted:
        results, given = zip(*pairs, strict=True)
        each = torch.autograd.grad(results, [*wanted.values()], given, allow_unused=True)
        found.update(zip(wanted, each, strict=True))
    return found


def with_zeros_in_scale(leaves: Sequence[trees.Leaf], truths: Sequence[Bounded]) -> list[Bounded]:
    """Some gradients cancel to zero, as that of a bias before a normalization does.

    What is left is rounding error, which is small or large only beside the layer's other gradients.
    """
    layers = [
        each.name.rpartition(".")[0] if each.keys[:1] == ("grad",) else None for each in leaves
    ]
    cancels = [bool((np.abs(each.value) <= each.tolerance / 64).all()) for each in truths]
    scales: dict[str | None, float] = {}
    for layer, truth, is_zero in zip(layers, truths, cancels, strict=True):
        if layer and not is_zero:
            scales[layer] = min(truth.scale, scales.get(layer, np.inf))
    return [
        replace(truth, scale=max(scales[layer], truth.scale))
        if is_zero and layer in scales
        else truth
        for layer, truth, is_zero in zip(layers, truths, cancels, strict=True)
    ]


def _is_differentiable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _is_alike(gradient: Any, result: Any) -> bool:
    is_tensor = isinstance(gradient, torch.Tensor)
    return is_tensor and (gradient.shape, gradient.is_complex()) == (
        result.shape,
        result.is_complex(),
    )


def _normal(random: np.random.Generator, like: Any) -> Any:
    values = random.standard_normal(like.shape)
    if like.is_complex():
        values = values + 1j * random.standard_normal(like.shape)
    return to_tensor(dtypes.round_to(values, dtypes.element_type(like.dtype))).to(like.device)
