"""Solves for small cases on which each pair of an op's rules gives different outputs.

Most pairs differ on ties, which a large pool of inputs holds: the best rows are kept. The others
differ only within a hair of a rounding boundary. For those a scale is bisected, down to the two
neighbouring float32 values between which one rule's output steps; the other steps elsewhere.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import combinations, product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refutil.quant import REQUANTIZATIONS, Quantization, Quantized, Requantization, Rule
from refutil.tflite.kernel import Operand, unpack
from refutil.tflite.profiles import Rules
from refutil.tflite.samples import Draw, Sample, Samples

Pair: TypeAlias = tuple[Rule, Rule]
Sampler: TypeAlias = Callable[[Draw, int], Sample]
"""Draws a case whose inputs have so many rows, each of which gives one row of the output."""

_POOLS = 6
_BISECTIONS = 200  # for one pair; each succeeds about one time in four, or more often
_BRACKET = 2**18  # float32 values, or 2 to 3% of a scale


def rules_apart(
    draw: Draw,
    sampler: Sampler,
    rows: int,
    pool: int,
    *,
    with_rivals: bool = False,
    without: Collection[Rule] = (),
) -> Samples:
    """Numbered cases of `rows` rows, chosen from `pool` rows at a time.

    `with_rivals` also tells `rivals` from each profile's rule, and `without` leaves rules out.
    """
    if draw.has_one_batch():  # only the chosen rows are cut to one, and not the pool
        draw, rows = replace(draw, without=draw.without - {"batches"}), 1
    pending = _Pending(with_rivals, without)
    found = []
    for turn in range(_POOLS):
        pooled = sampler(replace(draw, ties=turn % 2 == 0), pool)
        if pairs := pending.of(pooled):
            sample = _with_rows(pooled, _best_rows(pooled, pairs, rows, draw.rng))
            if pending.settle(sample):
                found.append(sample)
        elif turn:
            break
    for pair in list(pending.of(sampler(draw, rows))):
        for _ in range(_BISECTIONS):
            if pair not in pending.of(start := sampler(draw, rows)):
                break
            solved = _on_boundary(start, pair, draw.rng)
            if solved is not None and pending.settle(solved):
                found.append(solved)
    for number, sample in enumerate(found, 1):
        yield replace(sample, name=f"{sample.name}_{number}")


def rivals(rules: Rules) -> list[Rule]:
    """Rules that the op does not list, but that a kernel's author might well choose."""
    used = [each for each in rules.by_profile.values() if isinstance(each, Requantization)]
    narrow = [each.with_precision("float32") for each in used if each in REQUANTIZATIONS]
    found = dict.fromkeys([*REQUANTIZATIONS, *narrow] if used else [])
    return [each for each in found if each not in rules.known]


class _Pending:
    """The pairs still to tell apart, for each of the op's sets of rules."""

    def __init__(self, with_rivals: bool, without: Collection[Rule]) -> None:
        self._with_rivals, self._without = with_rivals, without
        self._pairs: dict[frozenset[Rule], list[Pair]] = {}

    def of(self, sample: Sample) -> list[Pair]:
        rules = sample.prepare()[0].rules
        if rules is None:
            return []
        if (key := frozenset(rules.known)) not in self._pairs:
            known = [each for each in rules.known if each not in self._without]
            self._pairs[key] = list(combinations(known, 2))
            if self._with_rivals:
                followed = dict.fromkeys(rules.by_profile.values())
                self._pairs[key] += product(followed, rivals(rules))
        return self._pairs[key]

    def settle(self, sample: Sample) -> bool:
        """Strikes off the pairs that the sample tells apart, and says whether there were any."""
        pairs = self.of(sample)
        if not pairs:
            return False
        settled = [each.any() for each in _differences(sample, pairs)]
        pairs[:] = [pair for pair, differs in zip(pairs, settled, strict=True) if not differs]
        return any(settled)


def _differences(sample: Sample, pairs: Iterable[Pair]) -> NDArray[np.bool_]:
    """For each pair and each row of the output, whether the two rules differ."""
    results = {rule: sample.result(rule) for rule in {rule for pair in pairs for rule in pair}}
    differs = np.array([results[first] != results[second] for first, second in pairs])
    return np.asarray(differs.reshape(*differs.shape[:2], -1).any(axis=2))


def _best_rows(
    sample: Sample, pairs: list[Pair], count: int, rng: np.random.Generator
) -> list[int]:
    """Rows that cover the pairs again and again. The best come last, in a vector loop's tail."""
    differs = _differences(sample, pairs)
    chance = np.asarray(rng.random(differs.shape[1]) / 2)
    chosen, uncovered = [], np.ones(len(pairs), bool)
    for _ in range(count):
        if not differs[uncovered].any():
            uncovered[:] = True
        chosen.append(row := int(np.argmax(differs[uncovered].sum(axis=0) + chance)))
        uncovered &= ~differs[:, row]
        differs[:, row], chance[row] = False, -1
    return chosen[::-1]


def _with_rows(sample: Sample, rows: list[int]) -> Sample:
    def cut(position: int, operand: Operand) -> Operand:
        if operand is None:
            return None
        values, quantization = unpack(operand)
        if "output_shape" in sample.kernel.operands[position : position + 1]:
            values = np.array([len(rows), *values[1:]], values.dtype)
        elif not sample.kernel.is_constant(position):
            values = values[rows]
        return values if quantization is None else Quantized(values, quantization)

    return replace(sample, operands=tuple(cut(*each) for each in enumerate(sample.operands)))


def _on_boundary(sample: Sample, pair: Pair, rng: np.random.Generator) -> Sample | None:
    """The sample with a scale at which the pair differs, if a step of the first rule shows one."""

    def result(nudge: int, rule: Rule = pair[0]) -> NDArray[Any]:
        return _nudged(sample, nudge).result(rule).ravel()

    below, above, start = 0, _BRACKET, result(0)
    moved = np.flatnonzero(start != result(above))
    if not moved.size:
        return None
    element = rng.choice(moved)
    while above - below > 1:
        middle = (below + above) // 2
        unmoved = result(middle)[element] == start[element]
        below, above = (middle, above) if unmoved else (below, middle)
    for nudge in below, above:
        if np.any(result(nudge) != result(nudge, pair[1])):
            return _nudged(sample, nudge)
    return None


def _nudged(sample: Sample, count: int) -> Sample:
    """Raises the first input's scale, or else the output's, by `count` float32 values."""

    def raised(old: Quantization) -> Quantization:
        scales = (np.array(old.scales, np.float32).view(np.int32) + count).view(np.float32)
        return Quantization(scales, old.zero_points, old.axis)

    operands = list(sample.operands)
    for position, operand in enumerate(operands):
        if isinstance(operand, Quantized) and not sample.kernel.is_constant(position):
            operands[position] = Quantized(operand.values, raised(operand.quantization))
            return replace(sample, operands=tuple(operands))
    return replace(sample, output=sample.output and raised(sample.output))
