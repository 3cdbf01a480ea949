"""Nested results, in the few forms that `compare` can walk."""

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from torch.utils import _pytree as pytree

from literal.conversion import check_nesting
from refutil.numerics.program import Value

Keys = tuple[Any, ...]  # of dicts, and positions in sequences


class Leaf(NamedTuple):
    """`name` is for `skip` and `floor`. It has named tuples' fields where `keys` has positions."""

    keys: Keys
    name: str
    value: Any


def leaves(tree: Any, keys: Keys = (), names: Keys = ()) -> Iterator[Leaf]:
    """None is no leaf."""
    check_nesting(len(keys))
    if (children := _children(tree)) is not None:
        for (key, child), name in zip(children.items(), _fields(tree) or children, strict=True):
            yield from leaves(child, (*keys, key), (*names, name))
    elif tree is not None:
        yield Leaf(keys, ".".join(map(str, names)), tree)


def rebuilt(tree: Any, leaf_at: Callable[[Keys], Any], keys: Keys = ()) -> Any:
    """A tree of the same form with other leaves. A dataclass becomes a dict."""
    if (children := _children(tree)) is None:
        return None if tree is None else leaf_at(keys)
    new = {key: rebuilt(child, leaf_at, (*keys, key)) for key, child in children.items()}
    if names := _fields(tree):
        return namedtuple(type(tree).__name__, names, rename=True)(*new.values())
    if isinstance(tree, list):
        return list(new.values())
    return tuple(new.values()) if isinstance(tree, tuple) else new


def _children(node: Any) -> Mapping[Any, Any] | None:
    if isinstance(node, Mapping):
        return node
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if is_dataclass(type(node)) and not isinstance(node, Value):
        return {each.name: getattr(node, each.name) for each in fields(node)}
    return None


def _fields(node: Any) -> tuple[str, ...]:
    is_named = pytree.is_namedtuple_instance(node) or pytree.is_structseq_instance(node)
    return node.__match_args__ if is_named else ()
