"""What a backend's worker process does with a request."""

import pickle
import traceback
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal.conversion import as_array
from literal.extras import MissingExtraError
from refutil.stablehlo.backends.errors import BackendError, CrashError, RefusedError

BackendFunction: TypeAlias = Callable[[str, list[NDArray[Any]]], Sequence[ArrayLike]]
"""Takes a module's text and the inputs of its `main`, and returns the outputs in order."""


def serve(request: bytes) -> bytes:
    """Replies with the outputs, or with an exception to raise. With no program, only loads."""
    maker, program = pickle.loads(request)
    reply: list[NDArray[Any]] | Exception
    try:
        function = _made(maker)
        reply = _arrays(_called(function, *program)) if program else []
    except (BackendError, MissingExtraError, TypeError, ValueError) as error:
        reply = error
    return pickle.dumps(reply)


@lru_cache(maxsize=1)
def _made(maker: bytes) -> BackendFunction:
    try:
        function: BackendFunction = pickle.loads(maker)()
    except MissingExtraError:
        raise
    except (TypeError, ValueError) as error:
        raise ValueError(str(error)) from None
    except Exception as error:
        raise ValueError(f"cannot load the backend: {type(error).__name__}: {error}") from None
    return function


def _called(function: BackendFunction, text: str, inputs: list[NDArray[Any]]) -> object:
    """Exceptions become our own, as the other process may lack their classes."""
    try:
        outputs = function(text, inputs)
        if isinstance(outputs, list | tuple):  # an asynchronous backend fails only when read
            return [np.asarray(each) if hasattr(each, "__array__") else each for each in outputs]
        return outputs
    except BackendError as error:
        kind = CrashError if isinstance(error, CrashError) else RefusedError
        raise kind(error.reason, error.printed) from None
    except Exception as error:
        assert error.__traceback__
        frames = "".join(traceback.format_tb(error.__traceback__.tb_next))
        raise RefusedError(f"{type(error).__name__}: {error}", frames) from None


def _arrays(outputs: object) -> list[NDArray[Any]]:
    if not isinstance(outputs, list):
        raise TypeError(f"a backend must return a list of arrays, got {type(outputs).__name__}")
    try:
        return [as_array(output) for output in outputs]
    except (TypeError, ValueError) as error:
        raise TypeError(f"a backend must return a list of arrays: {error}") from None
