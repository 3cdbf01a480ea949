"""The pytree of a function's results."""

from typing import Any

import jax

from refutil.numerics.result_names import ResultNames


def names_of(structure: Any) -> ResultNames:
    leaves = jax.tree.leaves_with_path(structure.unflatten(range(structure.num_leaves)))
    return ResultNames([jax.tree_util.keystr(at, simple=True, separator=".") for at, _ in leaves])


def plain(tree: Any) -> Any:
    """The same tree, with each registered class as a dict, so that `compare` can walk it."""
    children, form = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    if jax.tree_util.treedef_is_leaf(form):
        return tree if children else None
    if isinstance(tree, dict | list | tuple):
        return jax.tree.unflatten(form, [plain(child) for _, child in children])
    return {jax.tree_util.keystr(path, simple=True): plain(child) for path, child in children}
