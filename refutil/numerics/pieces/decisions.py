"""Decisions about a whole array, when each thread sees only a piece of it.

Some rules hold for every element if they apply to any: a result is rounded unless all of it is
exact. A piece learns of such things from the others. One that was told no, where the answer turns
out to be yes, is computed again. So the results are those of the whole array.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Optional

_CURRENT: ContextVar[Optional["Decisions"]] = ContextVar("decisions", default=None)


class Decisions:
    """What one piece has been told. `found` is shared by all the pieces, and only ever grows."""

    def __init__(self, found: set[Hashable], corner: Sequence[int] = ()) -> None:
        self.found, self._corner = found, corner
        self._denied: set[Hashable] = set()
        self._node = 0
        self._cuts: Sequence[Sequence[int | None]] = ()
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

    def next_node(self, cuts: Sequence[Sequence[int | None]]) -> None:
        """`cuts` says how each of its operands is cut."""
        self._node, self._cuts = self._node + 1, cuts

    def key(self, question: str) -> Hashable:
        """Names a question in the same way in every piece."""
        self._asked[self._node, question] += 1
        return self._node, question, self._asked[self._node, question]

    def decide(self, question: str, test: Callable[[], object], operand: int | None) -> bool:
        key = self.key(question)
        tested = None
        if operand is not None:
            starts = zip(self._corner, self._cuts[operand], strict=True)
            tested = key, "tested", *(start for start, axis in starts if axis is not None)
        if key in self.found or (tested not in self.found and test()):
            self.found.add(key)
            return True
        if tested is not None:
            self.found.add(tested)
        self._denied.add(key)
        return False


def current() -> Decisions | None:
    """None unless this thread is working on a piece."""
    return _CURRENT.get()


def anywhere(question: str, test: Callable[[], object], operand: int | None = None) -> bool:
    """Whether `test`, which sees this piece of a node's arrays, is true in any piece.

    If it looks at the clean run of one `operand` alone, pieces that share that need not repeat it.
    """
    decisions = current()
    return bool(test()) if decisions is None else decisions.decide(question, test, operand)


def has_many(question: str, distinct: Callable[[], Iterable[Hashable]], least: int) -> bool:
    """Whether there are so many different things among the `distinct` ones of all the pieces."""
    decisions = current()

    def test() -> bool:
        own = set(islice(distinct(), least))
        if decisions is None or len(own) == least:
            return len(own) == least
        key = decisions.key(f"{question}: which")
        decisions.found.update([(key, each) for each in own])
        return sum(isinstance(x, tuple) and x[0] == key for x in decisions.found.copy()) >= least

    return anywhere(question, test)
