"""Gets the jaxpr of a reference."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from refutil.jax.refusals import failing_line, function_line
from refutil.jax.values import held_array

_NEEDS_VALUES = jax.errors.JAXTypeError, jax.errors.JAXIndexError


def jaxpr_of(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[ClosedJaxpr, Any]:
    """The jaxpr, which takes every leaf of `args`, and the shapes of the results.

    A plain specification often loops or slices by lengths that are arguments. The truth is wanted
    for these arguments alone, so a function that cannot be traced otherwise is given their values.
    """
    try:
        return jax.make_jaxpr(fn, return_shape=True)(*args)
    except (TypeError, IndexError) as error:
        if any(map(_is_whole, jax.tree.leaves(args))):
            with suppress(TypeError, IndexError):
                return jax.make_jaxpr(_with_known_integers(fn, args), return_shape=True)(*args)
        if not isinstance(error, _NEEDS_VALUES):
            raise
        line = failing_line(error) or function_line(fn)
        raise TypeError(f"the reference cannot be traced at {line}: {error}") from error


def _with_known_integers(fn: Callable[..., Any], args: Sequence[Any]) -> Callable[..., Any]:
    def known(value: Any, tracer: Any) -> Any:
        if not _is_whole(value):
            return tracer
        return value if isinstance(value, int) else held_array(value, tracer.aval)

    return lambda *tracers: fn(*jax.tree.map(known, tuple(args), tracers))


def _is_whole(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", None)
    return isinstance(leaf, int) or (isinstance(dtype, np.dtype) and dtype.kind in "biu")
