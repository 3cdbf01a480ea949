"""JAX's arrays as NumPy's, with the two types that NumPy lacks: random keys and float0."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from literal import dtypes
from literal.conversion import as_array, has_type
from literal.dtypes import DType
from refutil.jax import keys
from refutil.numerics.ensemble import Array


def as_arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    """Unwraps containers such as Array2D, which a jitted function does not take."""

    def unwrapped(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            raise TypeError("the arguments must be values: call this outside jit, vmap and grad")
        is_foreign = has_type(leaf) and not isinstance(leaf, jax.Array) and not is_float0(leaf)
        return as_array(leaf) if is_foreign else leaf

    return tuple(jax.tree.map(unwrapped, list(args)))


def comparable(results: Any) -> Any:
    """A function's results on the host, as `ground_truth` gives them.

    A typed key becomes its `key_data`, and an array of float0 becomes one of False.
    """

    def plain(leaf: Any) -> Any:
        if is_float0(leaf):
            return np.zeros(leaf.shape, bool)
        is_key = isinstance(leaf, jax.Array) and keys.is_key(leaf.dtype)
        return jax.device_get(jax.random.key_data(leaf) if is_key else leaf)

    return jax.tree.map(plain, results)


def is_float0(array: Any) -> bool:
    """Whether an array, or an abstract one, has the type of an integer's gradient."""
    return bool(getattr(array, "dtype", None) == jax.dtypes.float0)


def held_type(aval: Any) -> DType | None:
    """The type that a program declares. None for a token, say, which it can only pass around."""
    if not hasattr(aval, "dtype"):
        return None
    if is_float0(aval):
        return np.dtype(bool)
    if keys.is_key(aval.dtype):
        return np.dtype(np.uint64)
    return dtypes.element_type(aval.dtype) if isinstance(aval.dtype, np.dtype) else None


def held_array(data: Any, aval: Any) -> Array:
    """`data` in that type. Zeros stand for what a program is not allowed to read."""
    dtype = held_type(aval)
    if dtype is None:
        return np.zeros(0, bool)
    if keys.is_threefry(aval.dtype):
        return keys.wrapped(np.asarray(jax.random.key_data(data)))
    if is_float0(aval) or keys.is_key(aval.dtype):
        return np.zeros(aval.shape, dtype)
    return dtypes.round_to(data, dtype)
