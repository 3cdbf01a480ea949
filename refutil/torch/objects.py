"""Python's containers and plain objects, which a call may change as well as the tensors in them."""

from collections.abc import Callable, Iterator
from copy import copy
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from literal.conversion import check_nesting

_Parts = dict[Any, Any]


def leaves_of(root: Any) -> dict[str, Any]:
    """By their paths, such as "1.mask". What a container holds is listed only once."""
    seen: set[int] = set()

    def walk(node: Any, path: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        check_nesting(len(path))
        if (parts := _parts(node)) is None:
            yield ".".join(map(str, path)), node
        elif id(node) not in seen or isinstance(node, tuple):
            seen.add(id(node))
            for at, (key, part) in enumerate(parts.items()):
                # An optimizer keeps its state under the tensor that it is for.
                yield from walk(part, (*path, at if isinstance(key, torch.Tensor) else key))

    return dict(walk(root, ()))


def copied(root: Any, new_leaf: Callable[[Any], Any]) -> Any:
    """New containers and objects of the same types, with other leaves."""
    copies: dict[int, Any] = {}

    def walk(node: Any, depth: int) -> Any:
        check_nesting(depth)
        if (parts := _parts(node)) is None:
            return new_leaf(node)
        if isinstance(node, tuple):
            items = [walk(each, depth + 1) for each in node]
            return type(node)(*items) if pytree.is_namedtuple_instance(node) else type(node)(items)
        if id(node) not in copies:
            copies[id(node)] = copy(node)
            _fill(copies[id(node)], {new_leaf(key): walk(x, depth + 1) for key, x in parts.items()})
        return copies[id(node)]

    return walk(root, 0)


class Snapshot:
    """What some modules hold, at any depth, but not the values of their tensors."""

    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, _Parts]] = {}

    def add(self, module: Any) -> None:
        waiting = [module]
        while waiting:
            node = waiting.pop()
            if id(node) not in self._saved and (parts := _parts(node, True)) is not None:
                self._saved[id(node)] = node, parts
                waiting += parts.values()

    def restore(self) -> None:
        for node, parts in self._saved.values():
            _fill(node, parts)


def _parts(node: Any, opens_modules: bool = False) -> _Parts | None:
    """None for a leaf, such as a callable or an object that has its own way to be made."""
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if isinstance(node, dict):
        return dict(node)
    kind = type(node)
    is_plain = all(getattr(kind, x) is getattr(object, x) for x in ("__new__", "__reduce__"))
    is_plain = is_plain and kind is not object and not callable(node)
    if is_plain or kind is SimpleNamespace or (opens_modules and isinstance(node, torch.nn.Module)):
        state: Any = object.__getstate__(node)  # a pair, if the class has `__slots__`
        return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})
    return None


def _fill(node: Any, parts: _Parts) -> None:
    old = _parts(node, True) or {}
    if [*map(id, old.values())] == [*map(id, parts.values())] and old.keys() == parts.keys():
        return
    if isinstance(node, list):
        node[:] = parts.values()
    elif isinstance(node, dict):
        node.clear()
        for key, part in parts.items():
            node[key] = part
    else:
        for name in old.keys() - parts.keys():
            object.__delattr__(node, name)
        for name, part in parts.items():
            object.__setattr__(node, name, part)
