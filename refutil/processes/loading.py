"""Finds a function from its MODULE:FUNCTION."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

Function = Callable[..., Any]


def load(spec: str) -> Function:
    module, _, name = spec.partition(":")
    if not module or not name or module.endswith(".py"):
        raise ValueError(f"expected MODULE:FUNCTION, such as numpy:tanh, not {spec!r}")
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            function = pkgutil.resolve_name(spec)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {spec}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise TypeError(f"{spec} is not a function: it is a {type(function).__name__}")
    return function  # type: ignore[no-any-return]


class Imported:
    """A function under the name that it was asked for by.

    With `by_name`, another process imports it afresh, so nothing it holds need be picklable.
    """

    def __init__(self, spec: str, *, by_name: bool) -> None:
        self.__wrapped__ = load(spec)
        self.__name__ = spec.replace(":", ".").rpartition(".")[2]
        self.nin = getattr(self.__wrapped__, "nin", None)
        self._spec = spec
        self._by_name = by_name

    def __call__(self, *operands: Any) -> Any:
        with redirect_stdout(sys.stderr):
            return self.__wrapped__(*operands)

    def __reduce__(self) -> tuple[Any, ...]:
        return (load, (self._spec,)) if self._by_name else (_same, (self.__wrapped__,))


def _same(function: Function) -> Function:
    return function
