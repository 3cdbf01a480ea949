"""What a reference may not do, and how the user is told where it does so."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from refutil.errors import UnsupportedOpError
from refutil.jax import keys
from refutil.jax.values import held_type

_OURS = f"{Path(__file__).parent.parent}/"
_LIBRARIES = _OURS, f"{Path(jax.__file__).parent}/"
_OTHER_GENERATOR = "a generator other than threefry2x32"
_BACKENDS_BITS = "a generator whose bits depend on the backend"
_USE_THREEFRY = 'Make the key with impl="threefry2x32", or pass the random numbers as arguments.'
# Words of a refusal, and what to do about it.
_ADVICE = {
    "pallas_call": "A kernel belongs in `fn`; `reference` says in plain JAX what it computes.",
    "_callback": "Call the host outside the reference, and pass what it returns as an argument.",
    "new_ref": "Write the reference with arrays and `.at[]`, in place of refs.",
    "random_gamma": "Draw these samples outside the function, and pass them as arguments.",
    "random_poisson": "Draw these samples outside the function, and pass them as arguments.",
    _OTHER_GENERATOR: _USE_THREEFRY,
    _BACKENDS_BITS: _USE_THREEFRY,
}


class UnsupportedPrimitiveError(UnsupportedOpError):
    """The function uses primitives that cannot be evaluated."""


def refuse(found: Sequence[tuple[str, str]]) -> None:
    """Raises, if anything was found. Each item is a thing that is refused, and its source line."""
    if found:
        heading = "these primitives are not supported, so the true result cannot be worked out:"
        lines = [f"  {what} at {source}" for what, source in found]
        advice = [text for words, text in _ADVICE.items() if any(words in f[0] for f in found)]
        raise UnsupportedPrimitiveError("\n".join([heading, *lines, *dict.fromkeys(advice)]))


def refused_use(equation: JaxprEqn) -> str | None:
    """Words for a use that cannot be evaluated, though others of the primitive can."""
    name, params = equation.primitive.name, equation.params
    if name in ("rng_bit_generator", "rng_uniform"):
        return f"{name} ({_BACKENDS_BITS})"
    if name.startswith("random_") or name in ("eq", "ne"):  # anything else only moves keys
        for variable in (*equation.invars, *equation.outvars):
            if reason := refused_type(variable.aval):
                return f"{name} of {reason}"
    if name == "scatter" and params["update_jaxpr"] is not None:
        return "scatter with a function (.at[].apply)"
    if name == "qr" and params["pivoting"]:
        return "qr with column pivoting"
    if name == "ragged_dot_general" and params["group_offset"] is not None:
        return "ragged_dot_general with a group_offset"
    if name == "shard_map" and any(
        s.unreduced for s in (*params["in_specs"], *params["out_specs"])
    ):
        return "shard_map of an unreduced array"
    return None


def refused_type(aval: Any) -> str | None:
    """Words for a type whose values are not known."""
    if held_type(aval) is None:
        return str(aval)
    if keys.is_key(aval.dtype) and not keys.is_threefry(aval.dtype):
        return f"{aval.dtype} ({_BACKENDS_BITS if 'rbg' in str(aval.dtype) else _OTHER_GENERATOR})"
    return None


def is_ours(source: str) -> bool:
    return source.startswith(_OURS)


def function_line(fn: Callable[..., Any]) -> str:
    """Where the user defines `fn` or, if it is JAX's own, where they hand it over."""
    while isinstance(fn := inspect.unwrap(fn), partial):
        fn = fn.func
    code = getattr(fn, "__code__", None)
    if code is not None and not code.co_filename.startswith(_LIBRARIES):
        return f"{code.co_filename}:{code.co_firstlineno} ({code.co_qualname})"
    return _users_line(traceback.walk_stack(inspect.currentframe()))


def failing_line(error: BaseException) -> str:
    """The last of the user's lines before `error` was raised, if there is one."""
    return _users_line(reversed(list(traceback.walk_tb(error.__traceback__))))


def _users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    for frame, line in frames:
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return f"{frame.f_code.co_filename}:{line} ({frame.f_code.co_qualname})"
    return ""
