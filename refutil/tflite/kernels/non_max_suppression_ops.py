"""NON_MAX_SUPPRESSION_V4 and NON_MAX_SUPPRESSION_V5."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.quant import Rule
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._checks import one_integer, require, require_rank, require_type
from refutil.tflite.samples import Draw, Sample, Samples, int32s

_BY_INDEX = Rule("ties-by-index", "of boxes with equal scores, the earlier comes first")
_GNU_HEAP = Rule("ties-by-libstdc++", "equal scores leave in the order of libstdc++'s heap")
_RULES = {"float32": Rules(_GNU_HEAP, others=[_BY_INDEX])}
_INDEX = np.dtype(np.int32)
# For each decay: an exp, a product, and the roundings in the overlap.
_DECAYS = Budget(0, extra=lambda size, score, decays: 4 * decays * size)


class _Candidate(NamedTuple):
    score: float
    box: int
    compared: int = 0  # with so many of the chosen boxes
    decays: int = 0


class _Queue:
    """A binary heap. C++ leaves the order of equals to the library, so it is spelled out here."""

    def __init__(self, rule: Rule) -> None:
        self.heap: list[_Candidate] = []
        self._rule = rule

    def _less(self, first: _Candidate, second: _Candidate) -> bool:
        if self._rule == _BY_INDEX and first.score == second.score:
            return first.box > second.box
        return first.score < second.score

    def push(self, candidate: _Candidate) -> None:
        self.heap.append(candidate)
        self._rise(len(self.heap) - 1, candidate)

    def pop(self) -> _Candidate:
        """The hole at the top sinks to a leaf, from where the last candidate rises."""
        heap, hole = self.heap, 0
        best = heap[0]
        last = heap.pop()
        while (left := 2 * hole + 1) < len(heap):
            child = left + (left + 1 < len(heap) and not self._less(heap[left + 1], heap[left]))
            heap[hole], hole = heap[child], child
        if heap:
            self._rise(hole, last)
        return best

    def _rise(self, hole: int, candidate: _Candidate) -> None:
        while hole and self._less(self.heap[parent := (hole - 1) // 2], candidate):
            self.heap[hole], hole = self.heap[parent], parent
        self.heap[hole] = candidate


def _overlaps(boxes: NDArray[Any]) -> Callable[[int, list[int]], NDArray[Any]]:
    """A function that gives one box's intersection over union with each of some others."""
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(axis=1)

    def of(box: int, others: list[int]) -> NDArray[Any]:
        sides = np.minimum(high[box], high[others]) - np.maximum(low[box], low[others])
        shared = np.maximum(sides, 0).prod(axis=1)
        is_empty = np.minimum(areas[box], areas[others]) <= 0
        return np.where(is_empty, 0, shared / (areas[box] + areas[others] - shared))

    return of


def _chosen(rule: Rule, most: int, *operands: NDArray[Any]) -> list[_Candidate]:
    boxes, scores, iou_threshold, score_threshold, sigma = (x.astype(np.float32) for x in operands)
    require(not sigma < 0, f"soft_nms_sigma must not be negative, got {sigma}")
    queue, overlaps, chosen = _Queue(rule), _overlaps(boxes), list[_Candidate]()
    for box in np.flatnonzero(scores > score_threshold).tolist():
        queue.push(_Candidate(scores[box], box))
    while queue.heap and len(chosen) < most:
        old = queue.pop()
        taken = [each.box for each in chosen]
        shares = overlaps(old.box, taken[old.compared :])[::-1]
        if (shares >= iou_threshold).any() or old.box in taken:
            continue
        exponents = -0.5 / sigma * shares * shares if sigma > 0 else shares[:0]
        factors = np.exp(exponents[exponents != 0], dtype=np.float64).astype(np.float32)
        score = np.multiply.accumulate([old.score, *factors])[-1]
        new = _Candidate(score, old.box, len(chosen), old.decays + len(factors))
        if score == old.score:
            chosen.append(new)
        if score > score_threshold:  # LiteRT queues even a chosen box, which moves the ties
            queue.push(new)
    return chosen


def _results(rule: Rule, most: int, *operands: NDArray[Any]) -> list[Any]:
    """The indices, the scores, how many there are, and how often each score has decayed."""
    with np.errstate(all="ignore"):
        chosen = _chosen(rule, most, *operands)
    table = np.zeros((most, len(_Candidate._fields)))
    table[: len(chosen)] = np.reshape(chosen, (-1, table.shape[1]))
    scores, indices, _, decays = table.T
    return [indices.astype(_INDEX), scores, len(chosen), decays]


def _case(draw: Draw, name: str, scores: Any, most: int, *thresholds: float) -> Sample:
    """Corners on a grid make every overlap exact but for its division."""
    corners = draw.rng.integers(0, 24, (len(scores), 2))
    boxes = np.hstack([corners, corners + draw.rng.integers(8, 20, corners.shape)]) / 32
    boxes[::5] = np.roll(boxes[::5], 2, axis=1)
    return _of_boxes(draw, name, boxes, scores, most, *thresholds)


def _of_boxes(
    draw: Draw, name: str, boxes: Any, scores: Any, most: int, *thresholds: float
) -> Sample:
    numbers = map(np.float32, thresholds)
    return draw.case(name, np.float32(boxes), np.float32(scores), int32s(most), *numbers)


def _samples(draw: Draw, *sigma: float) -> Samples:
    yield _case(draw, "typical", draw.rng.random(37), 30, 0.3, 0.625, *sigma)
    yield _case(draw, "full", draw.rng.random(37), 5, 0.4, 0, *sigma)
    yield _case(draw, "ties", draw.rng.integers(1, 5, 37) / 4, 30, 0.4, 0.375, *sigma)
    # Apart on both axes, the two sides of an overlap are negative, and their product is not.
    apart = [[0, 0, 1, 1], [2, 2, 3, 3], [0, 4, 1, 5], [4, 0, 5, 1]]
    yield _of_boxes(draw, "diagonally_apart", apart, [0.6, 0.9, 0.7, 0.8], 4, 0.5, 0, *sigma)
    # The second box overlaps the first by just the threshold, and the third scores just its own.
    boxes = [[0, 0, 1, 2], [0, 0, 1, 1], [0, 4, 1, 5], [0, 6, 1, 7]]
    yield _of_boxes(draw, "at_thresholds", boxes, [0.9, 0.8, 0.25, 0.5], 4, 0.5, 0.25, *sigma)


def _soft_samples(draw: Draw) -> Samples:
    yield from _samples(draw, 0)
    yield _case(draw, "soft", draw.rng.random(37), 30, 0.7, 0.125, 0.5)


def _plan(
    context: Context, boxes: Tensor, scores: Tensor, most: Constant, **scalars: Tensor
) -> Plan:
    """That of the indices."""
    require(boxes.shape[1:] == (4,), f"boxes must be rows of 4 coordinates, got {boxes}")
    require(scores.shape == boxes.shape[:1], f"scores {scores} do not fit boxes {boxes}")
    require_type("scores", scores, "float32")
    for name, scalar in scalars.items():
        require_type(name, scalar, "float32")
        require_rank(name, scalar, 0)
    count, choice = one_integer("max_output_size", most), context.choose("float32")
    require(count >= 0, f"max_output_size must not be negative, got {count}")
    return Plan((count,), _INDEX, partial(_results, choice.rule, count), choice=choice)


@kernel(
    "NON_MAX_SUPPRESSION_V4",
    types=["float32->int32"],
    options_table="NonMaxSuppressionV4Options",
    rules=_RULES,
    samples=_samples,
)
def non_max_suppression_v4(
    context: Context,
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Constant,
    iou_threshold: Tensor,
    score_threshold: Tensor,
) -> list[Plan]:
    """The indices of the best boxes that overlap no better one, then zeros; and their number."""
    thresholds = {"iou_threshold": iou_threshold, "score_threshold": score_threshold}
    plan = _plan(context, boxes, scores, max_output_size, **thresholds)
    indices = replace(plan, compute=lambda *arrays: plan.computed(*arrays, np.zeros(()))[::2])
    return [indices, Plan((), _INDEX, choice=plan.choice)]


def _soft_scores(
    boxes: Traced, scores: Traced, _: Traced, *scalars: Traced, indices: Plan
) -> list[Any]:
    def result(part: int) -> Traced:
        return maths.exactly(
            lambda *arrays: indices.computed(*arrays)[part], indices.shape, boxes, scores, *scalars
        )

    return [None, maths.approximate(lambda score, _: score, _DECAYS, result(1), result(3)), None]


@kernel(
    "NON_MAX_SUPPRESSION_V5",
    types=["float32->int32"],
    options_table="NonMaxSuppressionV5Options",
    rules=_RULES,
    floats=_soft_scores,
    samples=_soft_samples,
)
def non_max_suppression_v5(
    context: Context,
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Constant,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    soft_nms_sigma: Tensor,
) -> list[Plan]:
    """As V4, with the boxes' scores as its second result.

    If sigma is not 0, each lesser overlap multiplies a score by exp(-iou**2 / (2 * sigma)).
    """
    scalars = {"iou_threshold": iou_threshold, "score_threshold": score_threshold}
    plan = _plan(context, boxes, scores, max_output_size, **scalars, soft_nms_sigma=soft_nms_sigma)
    return [
        plan,
        Plan(plan.shape, scores.dtype, choice=plan.choice, settings={"indices": plan}),
        Plan((), _INDEX, choice=plan.choice),
    ]
