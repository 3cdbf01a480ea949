"""The three ways to say what an op computes. Each is listed by the op's name in ATen or prims."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Table = dict[str, Callable[..., Any]]

# rule(out, *args) takes and returns Traced values. `out` has the shape and type of each result,
# to which what it returns is cast, and then reshaped or broadcast.
RULES: _Table = {}
# composite(*args) is the op in terms of other PyTorch ops.
COMPOSITES: _Table = {}
# reader(exact, *args) is the same, for an op that needs values: exact(tensor) gives the true ones.
# It may return NotImplemented, to leave the op to its rule.
READERS: _Table = {}


class Refused(Exception):
    """This use of an op has no true result that we can work out. The message, if any, says why."""


def _listing_in(table: _Table) -> Callable[[str], Callable[[_Function], _Function]]:
    def listing(names: str) -> Callable[[_Function], _Function]:
        def listed(function: _Function) -> _Function:
            table.update(dict.fromkeys(names.split(), function))
            return function

        return listed

    return listing


rule, composite, reader = map(_listing_in, (RULES, COMPOSITES, READERS))
