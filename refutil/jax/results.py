"""The results of a function by name, so that a caller can skip some or give them a floor."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import jax


class ResultNames:
    """A result's name is its path in the pytree, such as "params.bias", or "1" in a tuple."""

    def __init__(self, structure: Any) -> None:
        leaves = jax.tree.leaves_with_path(structure.unflatten(range(structure.num_leaves)))
        self.names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves]

    def named(self, name: str | int) -> list[int]:
        """The positions of that result, or of all those under it."""
        found = [at for at, each in enumerate(self.names) if f"{each}.".startswith(f"{name}.")]
        if not found:
            known = f"they are {self.names}" if any(self.names) else "the only one has no name"
            raise ValueError(f"no result is named {name!r}: {known}")
        return found

    def kept(self, skip: str | int | Collection[str | int]) -> list[int]:
        names = [skip] if isinstance(skip, str | int) else skip
        skipped = {at for name in names for at in self.named(name)}
        if len(skipped) == len(self.names):
            raise ValueError("skip leaves no result to check")
        return [at for at in range(len(self.names)) if at not in skipped]

    def floors(self, floor: float | Mapping[Any, float]) -> list[float]:
        """For each result. Where names overlap, the narrowest counts."""
        if isinstance(floor, Mapping):
            groups = [(self.named(name), number) for name, number in floor.items()]
        else:
            groups = [(list(range(len(self.names))), floor)]
        floors = [0.0] * len(self.names)
        for positions, number in sorted(groups, key=lambda group: -len(group[0])):
            if not (isinstance(number, Real) and 0 <= float(number) < math.inf):
                raise ValueError(f"a floor must be a finite number, 0 or more, not {number!r}")
            for at in positions:
                floors[at] = float(number)
        return floors


def plain(tree: Any) -> Any:
    """The same tree, with each registered class as a dict, so that `compare` can walk it."""
    children, form = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    if jax.tree_util.treedef_is_leaf(form):
        return tree if children else None
    if isinstance(tree, dict | list | tuple):
        return jax.tree.unflatten(form, [plain(child) for _, child in children])
    return {jax.tree_util.keystr(path, simple=True): plain(child) for path, child in children}
