"""Hands a PyTorch function its operands as tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from literal.tensors import to_tensor
from refutil.processes.loading import Imported


@dataclass(frozen=True)
class OnTensors:
    function: Callable[..., Any]

    def __call__(self, *operands: Any) -> Any:
        return self.function(*map(to_tensor, operands))


def is_pytorchs(function: object) -> bool:
    """Whether it is one of PyTorch's own functions, or an `nn.Module`, and so takes no arrays."""
    if isinstance(function, Imported):
        return is_pytorchs(function.__wrapped__)
    if isinstance(function, partial):
        return is_pytorchs(function.func)
    owners = function, getattr(function, "__objclass__", None), *type(function).__mro__
    return any(str(getattr(each, "__module__", "")).partition(".")[0] == "torch" for each in owners)
