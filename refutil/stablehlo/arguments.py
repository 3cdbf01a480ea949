"""The arrays that a program is run on."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from literal.conversion import as_array, has_type
from literal.report.rendering import type_and_shape
from refutil.numerics.ensemble import Array
from refutil.stablehlo.module import Module
from refutil.stablehlo.value_types import Type


def arguments_for(module: Module, args: Sequence[Any]) -> list[Array]:
    """One array for each that `main` takes, from tuples and other pytrees too.

    Python's numbers, and lists of them, take the declared type. An array must have it already.
    """
    leaves, types = jax.tree.leaves(tuple(args), is_leaf=_is_list_of_numbers), module.argument_types
    if len(leaves) != len(types):
        listed = f": {', '.join(map(str, types[:8]))}{', ...' * (len(types) > 8)}" * bool(types)
        raise TypeError(
            f"the program was given {len(leaves)} arrays, and takes {len(types)}{listed}"
        )
    return [_checked(at, *pair) for at, pair in enumerate(zip(leaves, types, strict=True))]


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and not any(map(has_type, jax.tree.leaves(value)))


def _checked(position: int, given: Any, declared: Type) -> Array:
    if isinstance(given, jax.Array) and jax.numpy.issubdtype(given.dtype, jax.dtypes.prng_key):
        given = jax.random.key_data(given)
    array = as_array(given, None if has_type(given) else declared.dtype)
    if (array.shape, array.dtype) != (declared.shape, declared.dtype):
        wanted, found = (type_and_shape(x.dtype, x.shape) for x in (declared, array))
        raise TypeError(f"argument {position} must be {wanted}, not {found}")
    return np.asarray(array)
