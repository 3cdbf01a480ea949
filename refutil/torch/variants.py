"""The plain form of an op that works in place, writes to `out=`, or copies a view."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch.utils import _pytree as pytree


def tensors_in(*trees: Any) -> list[Any]:
    return [each for each in pytree.tree_leaves(trees) if isinstance(each, torch.Tensor)]


def written_by(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    parameters = op._schema.arguments
    given = dict(zip((each.name for each in parameters), args, strict=False)) | dict(kwargs)
    return tensors_in([given.get(each.name) for each in parameters if each.is_write])


def without_outs(op: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    outs = {each.name for each in op._schema.arguments if each.is_out}
    return {name: value for name, value in kwargs.items() if name not in outs}


@cache
def functional_form(op: Any) -> Any:
    """The op that returns what this one writes, such as `add` for `add_`. None if there is none."""
    name = op.overloadpacket.__name__
    name = name.replace("__i", "__") if name.startswith("__") else name.removesuffix("_")
    return next((each for each in _alike(op, name) if not each._schema.is_mutable), None)


@cache
def view_form(op: Any) -> Any:
    """The view of which this op gives a copy, such as `permute` for `permute_copy`, or None."""
    name = op.overloadpacket.__name__.removesuffix("_copy")
    return next((each for each in _alike(op, name) if each.is_view), None)


def _alike(op: Any, name: str) -> Iterator[Any]:
    """The overloads of `name` that take the same arguments."""
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    overloads = (getattr(packet, each) for each in (packet.overloads() if packet else ()))
    return (each for each in overloads if _signature(each) == _signature(op))


def _signature(op: Any) -> list[tuple[Any, ...]]:
    inputs = (each for each in op._schema.arguments if not each.is_out)
    return [(str(each.type), each.kwarg_only, each.default_value) for each in inputs]
