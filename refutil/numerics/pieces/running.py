"""Runs a fusion: each piece as a small region of its own, on whichever thread is free."""

import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from refutil.numerics.ensemble import RUNS, Runs, varies
from refutil.numerics.near_ties import Flips
from refutil.numerics.pieces.axes import on_parts
from refutil.numerics.pieces.decisions import Decisions
from refutil.numerics.pieces.fusion import Fusion
from refutil.numerics.pieces.machine import in_threads
from refutil.numerics.pieces.parts import Part
from refutil.numerics.pieces.schedule import Schedule
from refutil.numerics.program import Region, Value

Index: TypeAlias = tuple[slice, ...]
Outcome = TypeVar("Outcome")


class Sink(Protocol):
    """Takes the pieces of one result, from any thread. A piece that comes again replaces itself.

    `flips` says whether there has been a near-tie on the way to it.
    """

    def put(self, index: Index, runs: Runs, flips: Flips) -> None: ...


class Assembly:
    """A sink that joins the pieces."""

    def __init__(self, value: Value) -> None:
        self._shape = value.shape
        self._lock = threading.Lock()
        self._arrays: dict[int, Runs] = {}  # by their number of runs
        self._pieces: dict[tuple[int, ...], tuple[Index, bool]] = {}

    def put(self, index: Index, runs: Runs, flips: Flips) -> None:
        with self._lock:
            if len(runs) not in self._arrays:
                self._arrays[len(runs)] = np.empty((len(runs), *self._shape), runs.dtype)
            self._pieces[corner(index)] = index, varies(runs)
        self._arrays[len(runs)][:, *index] = runs

    def runs(self) -> Runs:
        single = [index for index, varied in self._pieces.values() if not varied]
        if len(single) == len(self._pieces):
            return self._arrays[1]
        for index in single:
            self._arrays[RUNS][:, *index] = self._arrays[1][:, *index]
        return self._arrays[RUNS]


def corner(index: Index) -> tuple[int, ...]:
    return tuple(each.start for each in index)


def index_of(part: Part, ranges: Index) -> Index:
    along = dict(zip(part.cut, ranges, strict=True))
    return tuple(along.get(axis, slice(0, size)) for axis, size in enumerate(part.value.shape))


def run_pieces(
    fusion: Fusion, threads: int, compute: Callable[[Schedule, Index, Decisions], Outcome]
) -> list[Outcome]:
    """Calls `compute` with each piece's schedule and ranges, until their decisions agree."""
    pieces = list(itertools.product(*map(_ranges, fusion.extents, fusion.block)))
    schedule = cache(lambda counts: Schedule(_region(fusion, counts), None, in_pieces=False))
    found: set[Hashable] = set()

    def run(number: int) -> tuple[Decisions, Outcome]:
        ranges = pieces[number]
        decisions = Decisions(found, corner(ranges))
        with decisions.in_force(), np.errstate(all="ignore"):
            counts = tuple(each.stop - each.start for each in ranges)
            return decisions, compute(schedule(counts), ranges, decisions)

    done: dict[int, tuple[Decisions, Outcome]] = {}
    # The first rows are often special, as under a causal mask. A shuffle settles decisions early.
    waiting = np.random.default_rng(0).permutation(len(pieces)).tolist()
    while waiting:
        done.update(zip(waiting, in_threads(run, waiting, threads), strict=True))
        waiting = [number for number, (decisions, _) in done.items() if decisions.are_stale]
    return [done[number][1] for number in range(len(pieces))]


def _ranges(extent: int, block: int) -> list[slice]:
    return [slice(start, min(start + block, extent)) for start in range(0, extent, block)]


def _region(fusion: Fusion, counts: Sequence[int]) -> Region:
    @cache
    def value(part: Part) -> Value:
        is_whole = set(part.cut) == {None}  # and so it may be a literal
        return part.value if is_whole else Value(part.shape(counts), part.value.dtype)

    nodes = [
        on_parts(node, [*map(value, operands)], [value(Part(x, cut)) for x in node.results])
        for node, cut, operands in fusion.members
    ]
    return Region([*map(value, fusion.inputs)], nodes, nodes[-1].results)
