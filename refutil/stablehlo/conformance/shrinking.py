"""Makes a failing case smaller, for as long as it fails in the same way."""

from collections.abc import Iterator, Sequence

from literal.comparison.mismatches import Mismatches
from refutil.stablehlo.backends import Backend
from refutil.stablehlo.conformance.builder import Array
from refutil.stablehlo.conformance.catalog import Program, Sample
from refutil.stablehlo.conformance.trying import Trial, tried
from refutil.stablehlo.reading import read

_MOST_TRIALS = 40
_MOST_CRASHES = 8  # each costs a new process, or a whole timeout


def shrunk(sample: Sample, seed: int, failure: Trial, backend: Backend) -> Program:
    """The case is built anew for each size, so it stays within what StableHLO defines."""
    search = _Search(sample, seed, failure.verdict, backend)
    if pinned := _first_wrong_operands(search.best, failure):
        search.keep_if_failing(search.best.sizes, pinned)
    search.keep_if_failing([min(each, 1) for each in search.best.sizes], search.pinned)
    before = None
    while before is not search.best:  # one dimension may hold up another, as a window its image
        before = search.best
        for place in range(len(before.sizes)):
            search.shrink(place)
    return search.best


class _Search:
    def __init__(self, sample: Sample, seed: int, verdict: str, backend: Backend) -> None:
        self.best = sample.program(seed)
        self.pinned: Sequence[Array] = ()
        self._sample, self._seed, self._verdict, self._backend = sample, seed, verdict, backend
        self._trials_left = _MOST_CRASHES if verdict == "crashed" else _MOST_TRIALS
        self._seen = {(tuple(self.best.sizes), False)}

    def shrink(self, place: int) -> None:
        sizes = self.best.sizes
        for size in _smaller(sizes[place]):
            if self.keep_if_failing([*sizes[:place], size, *sizes[place + 1 :]], self.pinned):
                return

    def keep_if_failing(self, sizes: Sequence[int], pinned: Sequence[Array]) -> bool:
        if (key := (tuple(sizes), bool(pinned))) in self._seen or not self._trials_left:
            return False
        self._seen.add(key)
        try:
            program = self._sample.program(self._seed, sizes, pinned)
            read(program.text)
        except ValueError:  # those sizes do not go with the attributes
            return False
        self._trials_left -= 1
        if is_failing := tried(program, self._backend).verdict == self._verdict:
            self.best, self.pinned = program, pinned
        return is_failing


def _smaller(size: int) -> Iterator[int]:
    """1, 2, 3, 5, 9 and so on: each is one more than fills a tile."""
    yield from (each for each in (1, *(2**n + 1 for n in range(size.bit_length()))) if each < size)


def _first_wrong_operands(program: Program, failure: Trial) -> list[Array]:
    """For an elementwise op, the values behind the first wrong element."""
    first = failure.comparison.failures[0] if failure.comparison is not None else None
    if not isinstance(first, Mismatches):
        return []
    return [each.reshape(-1)[first.flat_indices[0], ...] for each in program.elements]
