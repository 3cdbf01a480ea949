"""What the trials of a search proved, and what they left open."""

from collections.abc import Iterator, Mapping

from refutil.search.judging import Judge
from refutil.search.trial import ASPECTS, Trial, type_names

_ADVICE = "Keep to inputs that the reference suits, with sizes=, values= or makers=."


def matched_sizes(judge: Judge) -> dict[str, tuple[int, int]]:
    """The least and the greatest of each axis."""
    seen = {axis: [each.sizes[axis] for each in judge.matches] for axis in judge.space.sizes}
    return {axis: (min(sizes), max(sizes)) for axis, sizes in seen.items() if sizes}


def is_enough(judge: Judge) -> bool:
    """For each choice of types, at least half of the trials must match.

    And of the sizes that were asked for by name, none may have been tried only in vain.
    """
    return not any([*_unproved_types(judge), *_listed_in_vain(judge)])


def gaps(judge: Judge, too_large: Mapping[str, int]) -> Iterator[str]:
    """A line for each thing that a reader could wrongly take to be proved."""
    reasons: dict[str, list[Trial]] = {}
    for trial, skip in judge.skips.items():
        reasons.setdefault(skip.reason, []).append(trial)
    for reason, trials in reasons.items():
        yield f"In {len(trials):,} {reason}. The first is {trials[0].summary()}."
        if detail := judge.skips[trials[0]].detail:
            yield f"  {detail}"
    if judge.matches and (never := [*_unproved_types(judge), *_never_matched(judge)]):
        yield f"Too little is proved of: {', '.join(never)}."
    for axis, size in too_large.items():
        yield f"From {axis}={size:,} on, a trial is over max_elements and was left out."
    if not is_enough(judge):
        yield _ADVICE if judge.skips else "Ask for a trial or more for each entry of dtypes."


def _unproved_types(judge: Judge) -> Iterator[str]:
    for types in judge.space.types:
        matched, skipped = (
            sum(each.dtypes == types for each in trials) for trials in (judge.matches, judge.skips)
        )
        if matched < max(1, skipped):
            yield type_names(types)


def _unmatched_listed(judge: Judge) -> Iterator[tuple[str, int]]:
    for axis, sizes in judge.space.sizes.items():
        matched = {each.sizes[axis] for each in judge.matches}
        if sizes.is_listed:
            yield from ((axis, size) for size in sizes.allowed if size not in matched)


def _listed_in_vain(judge: Judge) -> set[tuple[str, int]]:
    skipped = {size for each in judge.skips for size in each.named_sizes}
    return skipped.intersection(_unmatched_listed(judge))


def _never_matched(judge: Judge) -> Iterator[str]:
    space = judge.space
    yield from (f"{axis}={size:,}" for axis, size in _unmatched_listed(judge))
    for aspect in ASPECTS:
        seen = {kind for each in judge.matches for kind in each.kinds(aspect)}
        tried = {kind for each in judge.skips for kind in each.kinds(aspect)}
        yield from (
            f'{aspect}="{kind}"' for kind in space.all_kinds(aspect) if kind in tried - seen
        )
