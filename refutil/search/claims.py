"""Things that a set of failing trials could have in common, each with a way to put it to a test."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from refutil.search.sizes import POWERS_OF_TWO
from refutil.search.space import Space
from refutil.search.trial import ASPECTS, CONTIGUOUS, Aspect, Trial, type_names

Change: TypeAlias = Callable[[Trial], Trial]

_LEAST_BEYOND = 3  # sizes of a range, above an upper bound
_FAR = POWERS_OF_TWO[-1]
_TRADES = 2  # of the sizes below a lower bound


@dataclass(frozen=True)
class Claim:
    """Each of `changes` makes it false of a trial.

    `edge` is a failing trial that must fail with other values too, or the claim rests on luck.
    """

    text: str
    holds: Callable[[Trial], bool]
    changes: Sequence[Change]
    edge: Trial | None = None


# Gives the narrowest claim of its form that the failing trials allow, if there is one.
Form: TypeAlias = Callable[[Sequence[Trial]], Claim | None]


def forms(space: Space) -> Iterator[Form]:
    yield partial(_types, space)
    for aspect in ASPECTS:
        for positions in [*([at] for at in space.positions), space.positions]:
            yield partial(_kinds, space, aspect, positions)
    for first, second in itertools.combinations(space.free_axes, 2):
        yield partial(_equal, space, first, second)
    for axis in space.free_axes:
        yield partial(_of_size, space, axis, _only)
        yield partial(_upper_bound, space, axis)
        yield partial(_lower_bound, space, axis)
        for form in _multiple, _no_power_of_two, _no_multiple:
            yield partial(_of_size, space, axis, form)
    for first, second in itertools.permutations(space.free_axes, 2):
        yield partial(_longer, space, first, second)
    for first, second in itertools.combinations(space.free_axes, 2):
        yield partial(_unequal, space, first, second)


def _types(space: Space, failing: Sequence[Trial]) -> Claim:
    seen = [types for types in space.types if any(each.dtypes == types for each in failing)]
    return Claim(
        f"the type is {_either(map(type_names, seen))}",
        lambda trial: trial.dtypes in seen,
        [partial(replace, dtypes=types) for types in space.types if types not in seen],
    )


def _kinds(
    space: Space, aspect: Aspect, positions: Sequence[int], failing: Sequence[Trial]
) -> Claim | None:
    """One of the arguments at `positions` is of some kinds, none of which is its plainest."""
    options = space.kinds[aspect]

    def unusual(trial: Trial) -> set[str]:
        return {
            trial.kinds(aspect)[at] for at in positions if trial.kinds(aspect)[at] != options[at][0]
        }

    known = list(dict.fromkeys(kind for at in positions for kind in options[at]))
    seen = [kind for kind in known if any(unusual(each) == {kind} for each in failing)]
    if not seen:
        return None
    others = [kind for kind in known if kind not in seen]
    subject = f"argument {positions[0]}" if len(positions) == 1 else "some argument"
    subject = f"the values of {subject} are" if aspect == "values" else f"{subject} is"
    return Claim(
        f"{subject} {f'not {CONTIGUOUS}' if others == [CONTIGUOUS] else _either(seen)}",
        lambda trial: not unusual(trial).isdisjoint(seen),
        [partial(space.given, aspect=aspect, kind=kind, positions=positions) for kind in others],
    )


# The words, the test of a size, and sizes that fail that test: the likeliest to refute it first.
_OfSize: TypeAlias = tuple[str, Callable[[int], bool], Iterable[int]]


def _of_size(
    space: Space, axis: str, form: Callable[[set[int]], _OfSize], failing: Sequence[Trial]
) -> Claim:
    words, test, wanted = form({each.sizes[axis] for each in failing})
    sizes = space.sizes[axis]
    nearest = (side(size) for size in wanted for side in (sizes.at_least, sizes.at_most))
    others = dict.fromkeys(size for size in nearest if not test(size))
    return Claim(
        f"{axis} is {words}",
        lambda trial: test(trial.sizes[axis]),
        [partial(Trial.resized, sizes={axis: size}) for size in others],
    )


def _upper_bound(space: Space, axis: str, failing: Sequence[Trial]) -> Claim | None:
    """At the very end of a range, it would say only that the trials went no further."""
    claim = _of_size(space, axis, _at_most, failing)
    if not space.sizes[axis].is_listed and len(claim.changes) < _LEAST_BEYOND:
        return None
    return replace(claim, edge=max(failing, key=lambda trial: trial.sizes[axis]))


def _lower_bound(space: Space, axis: str, failing: Sequence[Trial]) -> Claim:
    """Other axes grow in some of its tests, or a bound on their product would pass for one."""
    claim = _of_size(space, axis, _at_least, failing)

    def traded(change: Change, other: str, trial: Trial) -> Trial:
        factor = 2 * trial.sizes[axis] // (shorter := change(trial)).sizes[axis]
        return shorter.resized({other: space.sizes[other].at_least(factor * trial.sizes[other])})

    others = [other for other in space.free_axes if other != axis]
    trades = [partial(traded, x, other) for x in claim.changes[:_TRADES] for other in others]
    return replace(claim, changes=[*trades, *claim.changes])


def _only(seen: set[int]) -> _OfSize:
    only = min(seen)
    others = 1, only // 2, only - 1, only + 1, only + 2, *_alike(only)
    return f"{only:,}", lambda size: size == only, others


def _at_most(seen: set[int]) -> _OfSize:
    most = max(seen)
    others = [*_alike(most), *(most + step for step in _steps(4 * most))]
    return f"at most {most:,}", lambda size: size <= most, others


def _at_least(seen: set[int]) -> _OfSize:
    least = min(seen)
    return f"at least {least:,}", lambda size: size >= least, [least - x for x in _steps(least)]


def _multiple(seen: set[int]) -> _OfSize:
    block = math.gcd(*seen)
    others = block // 2, block - 1, block + 1, 3 * block // 2, 2 * block + 1, 5 * block // 2
    return f"a multiple of {block:,}", lambda size: size % block == 0, others


def _no_power_of_two(seen: set[int]) -> _OfSize:
    return "not a power of two", lambda size: size.bit_count() > 1, (1, *POWERS_OF_TWO[:10])


def _no_multiple(seen: set[int]) -> _OfSize:
    block = 2 * max(size & -size for size in seen)
    others = [(min(seen) // block + count) * block for count in (1, 2, 3, 4, 5, 8, 33)]
    # If none fails past the first block, a multiple may match only for being larger.
    tests = [*others, _FAR] if max(seen) > block else []
    return f"not a multiple of {block:,}", lambda size: size % block != 0, tests


def _alike(size: int) -> list[int]:
    """Larger sizes with its factors, or with its remainder in a block."""
    return [size + 1024, size + 256, size + 64, 3 * size, 2 * size]


def _steps(limit: int) -> list[int]:
    """They halve, so that a refuted bound closes in on the true one as a bisection does."""
    return [2**exponent for exponent in reversed(range(limit.bit_length()))]


def _equal(space: Space, first: str, second: str, failing: Sequence[Trial]) -> Claim:
    def moved(axis: str, step: int, trial: Trial) -> Trial:
        return trial.resized({axis: space.sizes[axis].at_least(trial.sizes[axis] + step)})

    return Claim(
        f"{first} equals {second}",
        lambda trial: trial.sizes[first] == trial.sizes[second],
        [partial(moved, axis, step) for step in (1, -1, 64) for axis in (first, second)],
    )


def _longer(space: Space, first: str, second: str, failing: Sequence[Trial]) -> Claim:
    def swapped(trial: Trial) -> Trial:
        return _sized_as(space, trial, {first: second, second: first})

    return Claim(
        f"{first} is more than {second}",
        lambda trial: trial.sizes[first] > trial.sizes[second],
        [swapped, *_equalizers(space, first, second)],
    )


def _unequal(space: Space, first: str, second: str, failing: Sequence[Trial]) -> Claim:
    return Claim(
        f"{first} differs from {second}",
        lambda trial: trial.sizes[first] != trial.sizes[second],
        _equalizers(space, first, second),
    )


def _equalizers(space: Space, first: str, second: str) -> list[Change]:
    return [partial(_sized_as, space, sources=x) for x in ({first: second}, {second: first})]


def _sized_as(space: Space, trial: Trial, sources: dict[str, str]) -> Trial:
    return trial.resized(
        {axis: space.sizes[axis].at_least(trial.sizes[source]) for axis, source in sources.items()}
    )


def _either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last
