"""Decisions about a whole array, when each thread sees only a piece of it.

Some rules hold for every element if they apply to any: a result is rounded unless all of it is
exact. A piece learns of such things from the others. One that was told no, where the answer turns
out to be yes, is computed again. So the results are those of the whole array.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Optional

_CURRENT: ContextVar[Optional["Decisions"]] = ContextVar("decisions", default=None)


class Decisions:
    """What one piece has been told. `found` is shared by all the pieces, and only ever grows."""

    def __init__(self, found: set[Hashable]) -> None:
        self.found = found
        self._denied: set[Hashable] = set()
        self._node = 0
        self._asked: Counter[tuple[int, str]] = Counter()

    @property
    def are_stale(self) -> bool:
        return not self._denied.isdisjoint(self.found)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def next_node(self) -> None:
        self._node += 1

    def key(self, question: str) -> Hashable:
        """Names a question in the same way in every piece."""
        self._asked[self._node, question] += 1
        return self._node, question, self._asked[self._node, question]

    def decide(self, question: str, test: Callable[[], object]) -> bool:
        key = self.key(question)
        if key in self.found or test():
            self.found.add(key)
            return True
        self._denied.add(key)
        return False


def current() -> Decisions | None:
    """None unless this thread is working on a piece."""
    return _CURRENT.get()


def anywhere(question: str, test: Callable[[], object]) -> bool:
    """Whether `test`, which sees this piece of a node's arrays, is true in any piece."""
    decisions = current()
    return bool(test()) if decisions is None else decisions.decide(question, test)
