"""Tells a fault of a dump from a fault of an op.

A distorted dump makes the op that wrote the tensor mismatch, and the ops that read it too. So each
dump that can be restored is, and its readers are held to the restored values. None of them passes
by that: a pass rests on the dumps as they are.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from numpy.typing import NDArray

from literal import compare, dtypes
from literal.comparison.mismatches import Mismatches
from refutil.errors import NotApplicableError
from refutil.tflite.checker.causes import LONGEST_SEGMENT
from refutil.tflite.checker.distortions import DISTORTIONS, Displaced, Distortion, Side, Undone
from refutil.tflite.checker.mistakes import Explanation
from refutil.tflite.checker.recomputation import Recomputation, Rules
from refutil.tflite.checker.segments import Segment
from refutil.tflite.checker.standard import Standard
from refutil.tflite.checker.verdicts import Cause, OpResult
from refutil.tflite.checker.wording import listed

_MOST_SEARCHED = 2**15  # a fault of every dump shows in the first ops, and the later ones follow it
_OVERHEAD = 2**10  # values that take as long as the start of a search
_FEW_BYTES = 16  # an input costs a run for each guess, so past this only powers of two are tried
_OF_INPUTS = tuple(
    each
    for each in DISTORTIONS
    if not isinstance(each, Displaced)
    or abs(each.offset) <= _FEW_BYTES
    or each.offset.bit_count() == 1
)


class _Restored(NamedTuple):
    """What a tensor may have held in truth.

    With no `distortions`, that is its right result, and its `writer` may follow another rule.
    """

    content: Undone
    distortions: tuple[Distortion, ...]
    writer: Rules | None = None

    def others(self) -> Iterator[Undone]:
        results = (calls[-1].result for calls in self.writer.others()) if self.writer else ()
        yield from map(Undone.whole, {each.tobytes(): each for each in results}.values())


class _Fit(NamedTuple):
    distortion: Distortion
    side: Side
    output: Undone
    is_telling: bool = True


class DumpReview:
    """Goes over the results of one check, in the order of the ops."""

    def __init__(self, standard: Standard, judge: Callable[[Segment], list[OpResult]]) -> None:
        self._standard, self._judge = standard, judge
        self._restored: dict[int, _Restored] = {}
        self._witnesses: dict[int, int] = {}  # by tensor, an op that read the restored values
        self._searched = 0  # values of the dumps whose inputs were searched too

    def judge(self, segment: Segment) -> list[OpResult]:
        """A result for each of the segment's tensors."""
        results = self._judge(segment)
        last = results[-1]
        sources = {i: self._restored[i] for i in sorted(segment.operands & self._restored.keys())}
        is_misshapen = segment.tensors[-1] in segment.graph.misshapen
        if is_misshapen or (last.passed and not _distortions(sources)):
            return results
        with suppress(NotApplicableError):
            rules = Rules(segment, self._standard)
            if last.passed:
                self._follow(rules, sources)
            elif not last.rules:  # or else it follows a known rule, only not the profile's
                return self._of_reader(rules, sources, results) or self._of_writer(rules, results)
        return results

    def with_suspicions(self, by_tensor: Mapping[int, OpResult]) -> dict[int, OpResult]:
        """A reader that got the right values clears the op that wrote them."""
        results = dict(by_tensor)
        for tensor, reader in self._witnesses.items():
            distortions, writer = self._restored[tensor].distortions, results[tensor]
            names = {each.name(side) for each in distortions for side in ("output", "both")}
            causes = tuple(each for each in writer.causes if each.mistake.name in names)
            if writer.verdict == "mismatch":
                results[tensor] = replace(writer, causes=causes, witness=reader)
        return results

    def _follow(self, rules: Rules, sources: Mapping[int, _Restored]) -> None:
        """An op such as RESHAPE passes on distorted dumps, and its readers may not."""
        recomputed = Recomputation(rules, {i: each.content for i, each in sources.items()})
        self._keep(rules.segment, list(_fits(rules, recomputed, _distortions(sources), "both")))

    def _of_reader(
        self, rules: Rules, sources: Mapping[int, _Restored], results: list[OpResult]
    ) -> list[OpResult] | None:
        """The results on the restored inputs, if those account for the dump."""
        if not sources:
            return None
        segment, inherited = rules.segment, _distortions(sources)
        contents = {index: each.content for index, each in sources.items()}
        recomputed = Recomputation(rules, contents)
        others = (
            Recomputation(rules, contents | {index: other})
            for index, each in sources.items()
            for other in each.others()
        )
        for attempt in chain([recomputed], others):
            if match := attempt.match(Undone.whole(segment.actual)):
                if attempt.is_telling(match):
                    self._witnesses |= dict.fromkeys(sources, results[-1].index)
                    return _unproved(segment, sources)
                if inherited:
                    return _unproved(segment, sources)
        if not inherited:
            return None
        # What an earlier dump has shown needs no more evidence than that it fits.
        fits = list(_fits(rules, recomputed, inherited, "both"))
        fits = fits or _telling(_fits(rules, recomputed, DISTORTIONS, "output"))
        if fits:
            self._keep(segment, fits)
            return _blamed(rules, fits, (), fits[0].output.values)
        if results[-1].causes:
            return None
        presumed = _undone(segment, inherited[0], segment.tensors[-1])
        is_lost = presumed and not presumed.known.any()
        if is_lost or not all(each.content.known.all() for each in sources.values()):
            if presumed:
                self._restored[segment.tensors[-1]] = _Restored(presumed, inherited[:1])
            return _unproved(segment, sources)
        values = {index: each.content.values for index, each in sources.items()}
        again = self._judge(replace(segment, dumps={**segment.dumps, **values}))
        if again[-1].verdict != "mismatch":
            return _unproved(segment, sources)
        return again if again[-1].causes or _wrong(again) < _wrong(results) else None

    def _of_writer(self, rules: Rules, results: list[OpResult]) -> list[OpResult]:
        """The results with any distortions that account for the dump."""
        segment, last = rules.segment, results[-1]
        candidates = list(_fits(rules, Recomputation(rules, {}), DISTORTIONS, "output"))
        fits = _telling(candidates)
        if self._searched < _MOST_SEARCHED and len(segment.positions) <= LONGEST_SEGMENT:
            self._searched += max(segment.actual.size, _OVERHEAD)
            fits += _fits_of_inputs(rules, skipped={each.distortion for each in fits})
        self._keep(segment, [each for each in fits if each.side != "input"])
        if not fits:
            if not last.causes and (right := _right_result(candidates, last)):
                self._restored[segment.tensors[-1]] = _Restored(right, (), rules)
            return results
        blamed = _blamed(rules, fits, last.causes, rules.first[-1].result)
        if last.verdict == "mismatch":
            return [replace(each, causes=blamed[-1].causes) for each in results]
        return blamed

    def _keep(self, segment: Segment, fits: list[_Fit]) -> None:
        if fits:
            distortions = tuple(each.distortion for each in fits)
            self._restored[segment.tensors[-1]] = _Restored(fits[0].output, distortions)


def _fits(
    rules: Rules, recomputed: Recomputation, distortions: tuple[Distortion, ...], side: Side
) -> Iterator[_Fit]:
    """The distortions of the output that reproduce its dump."""
    for distortion in distortions:
        undone = _undone(rules.segment, distortion, rules.segment.tensors[-1])
        if match := undone and recomputed.match(undone):
            yield _Fit(distortion, side, match.output, recomputed.is_telling(match, distortion))


def _telling(fits: Iterable[_Fit]) -> list[_Fit]:
    return [each for each in fits if each.is_telling]


def _fits_of_inputs(rules: Rules, skipped: set[Distortion]) -> Iterator[_Fit]:
    """The distortions of the inputs, alone or with the output, that reproduce its dump."""
    as_dumped = Undone.whole(rules.segment.actual)
    for distortion in _OF_INPUTS:
        undone = {index: _undone(rules.segment, distortion, index) for index in rules.inputs}
        if not (inputs := {index: each for index, each in undone.items() if each}):
            continue
        recomputed = Recomputation(rules, inputs)
        if (match := recomputed.match(as_dumped)) and recomputed.is_telling(match):
            yield _Fit(distortion, "input", as_dumped)
        if distortion not in skipped:
            yield from _telling(_fits(rules, recomputed, (distortion,), "both"))


def _right_result(fits: list[_Fit], result: OpResult) -> Undone | None:
    """Under the rule that a distortion fits, though perhaps by chance, or else the nearest."""
    if fits:
        return fits[0].output
    for failure in () if result.comparison is None else result.comparison.failures:
        if isinstance(failure, Mismatches):
            return Undone.whole(dtypes.round_to(failure.expected, failure.actual.dtype))
    return None


def _undone(segment: Segment, distortion: Distortion, tensor: int) -> Undone | None:
    """A delay line that is a time step off looks displaced, so no op with state is taken to be."""
    graph = segment.graph
    ops = graph.positions(segment.positions) if isinstance(distortion, Displaced) else ()
    if any(map(graph.model.reads_state, ops)):
        return None
    return distortion.undo(segment.dumps[tensor], graph.surplus.get(tensor))


def _distortions(sources: Mapping[int, _Restored]) -> tuple[Distortion, ...]:
    return tuple(dict.fromkeys(x for each in sources.values() for x in each.distortions))


def _blamed(
    rules: Rules, fits: list[_Fit], others: tuple[Cause, ...], right: NDArray[Any]
) -> list[OpResult]:
    """`others` are the causes that were found before, which may include some of these."""
    segment = rules.segment
    first, last = (segment.graph.origins[segment.positions[at]].position for at in (0, -1))
    causes = list(others)
    for distortion, side, *_ in fits:
        name, index = distortion.name(side), first if side == "input" else last
        if not any((each.index, each.mistake.name) == (index, name) for each in others):
            explanation = Explanation(name, distortion.family, distortion.description(side))
            offset = distortion.offset if isinstance(distortion, Displaced) else None
            causes.append(Cause(index, explanation, offset))
    comparison = compare(right, segment.actual, rules.spec(right))
    reason = "expected is what the dump should hold"
    return segment.results("mismatch", reason=reason, comparison=comparison, causes=tuple(causes))


def _unproved(segment: Segment, sources: Mapping[int, _Restored]) -> list[OpResult]:
    tensors = listed("tensor", segment.graph.dumpable(sources))
    reason = f"what it read seems to differ from the dump of {tensors}: mend that first"
    return segment.results("unchecked", reason=reason, differs=True)


def _wrong(results: list[OpResult]) -> float:
    comparison = results[-1].comparison
    return float("inf") if comparison is None else comparison.mismatch_count
