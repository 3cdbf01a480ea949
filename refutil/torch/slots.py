"""Which tensor or number lies under each name, since a call may put another one there."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from refutil.torch.objects import leaves_of

Slots = dict[str, Any]
_NUMBER = int | float | complex


def slots_of(args: Sequence[Any], state: Mapping[str, Any]) -> Slots:
    """Of arguments and modules' state. A tensor's gradient is under its name and ".grad"."""
    leaves = {**leaves_of(args), **state}
    slots = {name: x for name, x in leaves.items() if isinstance(x, torch.Tensor | _NUMBER)}
    return slots | {
        f"{name}.grad": x.grad
        for name, x in slots.items()
        if isinstance(x, torch.Tensor) and x.is_leaf and x.grad is not None
    }


def replaced(before: Slots, after: Slots) -> Slots:
    """What lies now where something else did, or nothing did. None stands for what is gone."""
    return {x: after.get(x) for x in before | after if not _is_same(before.get(x), after.get(x))}


def kept_in(names: Iterable[str], slots: Slots) -> Slots:
    """Those of the names, and their gradients."""
    kept = set(names)
    return {name: x for name, x in slots.items() if {name, name.removesuffix(".grad")} & kept}


def _is_same(first: Any, second: Any) -> bool:
    are_numbers = isinstance(first, _NUMBER) and isinstance(second, _NUMBER)
    return first is second or (are_numbers and bool(first == second))
