"""What a sweep remembers of its scores. Its size does not grow with their number."""

from collections import Counter

import numpy as np

from refutil.sweep.error_map import ErrorMap
from refutil.sweep.inputs import Array, Inputs
from refutil.sweep.scoring import Kind, Scores, UlpSpec

EDGES = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, 65536)
"""The histogram's bins end at these errors, inclusive; one more holds the rest."""

KEPT = 100
"""How many of the worst cases are kept, of each kind."""

CASE = np.dtype([("pattern", "u8"), ("expected", "f8"), ("actual", "f8"), ("error", "f8")])


class Tally:
    def __init__(self, inputs: Inputs, spec: UlpSpec) -> None:
        self.spec = spec
        self.counts: Counter[Kind] = Counter()
        self.above_bound = 0
        self.above_edges = np.zeros(len(EDGES), np.int64)
        self.worst: dict[Kind, Array] = {}
        self.error_map = ErrorMap(inputs)

    @property
    def failures(self) -> int:
        return self.spec.count_failures(self.counts, self.above_bound)

    def histogram(self) -> dict[float, int]:
        sizes = -np.diff([self.counts[Kind.MEASURED], *self.above_edges, 0])
        return dict(zip([*EDGES, np.inf], sizes.tolist(), strict=True))

    def correct(self, old: Array, new: Array) -> None:
        """Counts measured errors that were `old` as `new`."""
        self._count_errors(old, old.max(), sign=-1)
        self._count_errors(new, new.max())

    def add(self, patterns: Array, expected: Array, actual: Array, scores: Scores) -> None:
        columns = [patterns, expected, actual, scores.errors]
        if scores.kinds is None:
            self._add_kind(Kind.MEASURED, *columns)
            return
        for kind in Kind:
            chosen = scores.of_kind(kind)
            if chosen.any():
                self._add_kind(kind, *(column[chosen] for column in columns))

    def merge(self, later: "Tally") -> None:
        """Equal errors keep their order, so tallies must be merged in the order of their chunks."""
        self.counts += later.counts
        self.above_bound += later.above_bound
        self.above_edges += later.above_edges
        for kind, cases in later.worst.items():
            self._keep_worst(kind, cases)
        self.error_map.merge(later.error_map)

    def _add_kind(
        self, kind: Kind, patterns: Array, expected: Array, actual: Array, errors: Array
    ) -> None:
        largest = errors.max()
        self.counts[kind] += len(errors)
        if kind is Kind.MEASURED:
            self._count_errors(errors, largest)
        kept = self.worst.get(kind, np.empty(0, CASE))
        floor = kept[-1]["error"] if len(kept) == KEPT else -1
        if largest > floor:
            chosen = _largest(errors, floor)
            columns = [column[chosen] for column in (patterns, expected, actual, errors)]
            self._keep_worst(kind, np.asarray(np.rec.fromarrays(columns, CASE)))
        self.error_map.add(kind, patterns, errors, largest)

    def _count_errors(self, errors: Array, largest: float, sign: int = 1) -> None:
        self.above_bound += sign * _count_above(errors, largest, self.spec.max_ulp)
        self.above_edges += [sign * _count_above(errors, largest, edge) for edge in EDGES]

    def _keep_worst(self, kind: Kind, cases: Array) -> None:
        if kind in self.worst:
            cases = np.concatenate([self.worst[kind], cases])
        self.worst[kind] = cases[np.argsort(-cases["error"], kind="stable")[:KEPT]]


def _count_above(errors: Array, largest: float, limit: float) -> int:
    """A NaN error would be a bug, and counts as above every limit."""
    return 0 if largest <= limit else len(errors) - int(np.count_nonzero(errors <= limit))


def _largest(errors: Array, floor: float) -> Array:
    """The positions of the KEPT largest errors above `floor`; of equal ones, the first."""
    candidates = np.flatnonzero(errors > floor)
    if len(candidates) <= KEPT:
        return candidates
    values = errors[candidates]
    least = np.partition(values, -KEPT)[-KEPT]
    return np.union1d(candidates[values > least], candidates[values == least][:KEPT])
