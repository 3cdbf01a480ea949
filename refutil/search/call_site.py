"""The user's call of a search, and the words that they have there for its arguments."""

import ast
import inspect
import itertools
import linecache
import sys
import traceback
from collections import ChainMap
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any


class CallSite:
    """`called` is the outermost of the functions of refutil that are now running."""

    def __init__(self) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        *_, entry = itertools.takewhile(_is_ours, frames)
        self.called: Callable[..., Any] = entry.f_globals[entry.f_code.co_name]
        caller = entry.f_back or entry
        self._scope = ChainMap(dict(caller.f_locals), caller.f_globals, caller.f_builtins)
        self._call = _call_in(caller)

    def name_of(self, value: Any) -> str | None:
        """Its own name is best, as a loop's variable or a parameter means nothing elsewhere."""
        own = getattr(value, "__name__", "")
        if self._scope.get(own) is value:
            return own
        public = {name: each for name, each in self._scope.items() if name[:1].isalpha()}
        exported = (
            f"{path}.{own}"
            for name, each in public.items()
            if isinstance(each, ModuleType)
            for path, module in _public_modules(name, each)
            if _exports(module, own, value)
        )
        bound = (name for name, each in public.items() if each is value)
        return min(exported, key=len, default=None) or next(bound, None)

    def expression_for(self, parameter: str) -> str | None:
        """As the call has it, such as a lambda. It is not there if a `partial` has bound it."""
        if self._call is None:
            return None
        written = {each.arg: each.value for each in self._call.keywords}
        if len(self._call.args) == 2 and not isinstance(self._call.args[0], ast.Starred):
            written["fn"] = self._call.args[0]
        return ast.unparse(written[parameter]) if parameter in written else None


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("refutil.")


def _call_in(frame: FrameType) -> ast.Call | None:
    """The one that it is making, if its source can be read."""
    where = inspect.getframeinfo(frame, context=0).positions
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except SyntaxError:  # the file has changed, or is a notebook's cell
        return None
    end = where and (where.end_lineno, where.end_col_offset)
    calls = (each for each in ast.walk(tree) if isinstance(each, ast.Call))
    return next((each for each in calls if (each.end_lineno, each.end_col_offset) == end), None)


def _public_modules(name: str, package: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    """The package and those under it, as a caller who knows it by `name` would write them."""
    for full, module in list(sys.modules.items()):
        rest = full.removeprefix(package.__name__)
        if rest != full and rest[:1] in ("", ".") and "._" not in rest and module:
            yield name + rest, module


def _exports(module: ModuleType, name: str, value: Any) -> bool:
    """Not by `getattr` alone, which could load a framework that is not the caller's."""
    is_home = str(getattr(value, "__module__", "")).startswith(f"{module.__name__}.")
    if is_home and name in vars(module).get("__all__", ()):
        return getattr(module, name, None) is value
    return vars(module).get(name) is value
