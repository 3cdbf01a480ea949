"""Finds the faults that a backend has only while tensors are hidden, as they are in the real file.

To show a tensor, a model has to make it an output, and that keeps the ops around it from being
fused. So the tensors are hidden again, one more at a time, from the copy that shows them all to
the untouched file. Wherever that changes a result, the ops around the hidden tensor are judged.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

from numpy.typing import NDArray

from literal import ErrorSpec, compare, dtypes
from literal.comparison.bounded import peak
from refutil.tflite.checker.evidence import is_thin
from refutil.tflite.checker.judge import judge
from refutil.tflite.checker.segments import cut, leading_to
from refutil.tflite.checker.standard import HALF, Standard
from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.checker.verdicts import OpResult
from refutil.tflite.checker.wording import listed
from refutil.tflite.graph import Graph
from refutil.tflite.preparation import Values

_WIDER = 4  # times as many hidden tensors, among which a fused kernel may have rounded otherwise
_FLOAT_ROUNDING = 2.0**-12  # of the peak, where there is no kernel to bound it by


class Fusions:
    """`run(shown)` gives the inputs, the model's outputs and the tensors in `shown`.

    It takes the model's own indices, and gives values by those of the flat graph. It is asked
    for the same tensors many times, so it should keep its results.
    """

    def __init__(
        self, graph: Unrolled, run: Callable[[Sequence[int]], Values], standard: Standard
    ) -> None:
        self._graph, self._run, self._standard = graph, run, standard
        self._inner = graph.model.observable

    def faults(self) -> list[OpResult]:
        """A result for each op that does not pass once it may be fused; the worst last."""
        counts = sorted({0, *self._counts_to_try()})
        changes = [k for pair in pairwise(counts) for k in self._changes(*pair)]
        results = [result for count in changes for result in self._judged(count)]
        return sorted(results, key=lambda result: result.verdict == "mismatch")

    def doubts(self) -> dict[int, str]:
        """Why the untouched file proves nothing of some ops: only a thin output follows them."""
        dumps = dict(self._hiding(0, 0))
        if not self._are_thin(self._graph.model.outputs, dumps):
            return {}
        thin = list(takewhile(lambda index: self._are_thin([index], dumps), reversed(self._inner)))
        for index in self._graph.instances(thin):
            del dumps[index]
        tails = [
            each for each in cut(self._graph, dumps)[0] if each.tensors[-1] in self._graph.outputs
        ]
        found: dict[int, str] = {}
        for tail in reversed(tails):  # the last time step has the fullest state
            if all(found.get(at) == "" for at in self._graph.positions(tail.positions[:-1])):
                continue
            for each in judge(replace(tail, fused=True), self._standard)[:-1]:
                found[each.index] = each.doubt and found.get(each.index, each.doubt)
        return found

    def _are_thin(self, indices: Sequence[int], dumps: Values) -> bool:
        return all(is_thin(dumps[i]) for i in self._graph.instances(indices) if i in dumps)

    def _hiding(self, start: int, stop: int) -> Values:
        return self._run(self._inner[:start] + self._inner[stop:])

    def _counts_to_try(self) -> Iterator[int]:
        """A classifier's output can hide a fault, so it also tries showing the last few tensors."""
        copy, shown = self._hiding(0, 0), 0
        while shown < len(self._inner):
            count = len(self._inner) - shown
            yield count
            if not self._are_thin((*self._graph.model.outputs, *self._inner[count:]), copy):
                return
            shown = 2 * shown or 1

    def _changes(self, low: int, high: int) -> list[int]:
        """Each count of hidden tensors at which hiding the last of them changes a result."""
        if not _differing(self._hiding(0, low), self._hiding(0, high)):
            return []
        if high - low == 1:
            return [high]
        middle = (low + high) // 2
        return self._changes(low, middle) + self._changes(middle, high)

    def _judged(self, count: int) -> list[OpResult]:
        def matters(width: int) -> bool:
            """Whether the last tensor matters when only `width` are hidden."""
            start = count - width
            return bool(_differing(self._hiding(start, count - 1), self._hiding(start, count)))

        width = 1 if matters(1) else bisect.bisect_left(range(count), True, 2, key=matters)
        failures = self._failures(count, width)
        if failures and width < count and not self._failures(count, min(_WIDER * width, count)):
            return []
        return failures

    def _failures(self, count: int, width: int) -> list[OpResult]:
        """Judges the run that hides `count` tensors, with all but `width` of them as last seen."""
        graph, dumps = self._graph, dict(self._hiding(0, count))
        changed = _differing(self._hiding(0, count - 1), dumps)
        # Once the state has changed, what was last seen of other tensors no longer holds.
        first_step = next(step for step in graph.steps if set(changed) & set(step.values()))
        changed = [index for index in changed if index in first_step.values()]
        unseen = {*dumps, *graph.instances(self._inner[count - width : count])}
        unseen.update(set(graph.computed) - graph.numbers.keys())
        read = {i for op in graph.ops if not unseen.isdisjoint(op.outputs) for i in op.inputs}
        for place, index in enumerate(self._inner[: count - width]):
            for flat in filter(read.__contains__, graph.instances([index])):
                dumps[flat] = self._hiding(0, place)[flat]
        segments = {each.tensors[-1]: each for each in cut(graph, dumps)[0]}
        results = []
        for tensor in changed:
            if tensor in segments:
                results += judge(replace(segments[tensor], fused=True), self._standard)
            else:
                results += self._without_a_kernel(tensor, count, dumps, changed)
        window = self._inner[count - width : count]
        if len(graph.steps) > 1:
            results = _on_the_ops_around(graph.model, window, results)
        hidden = listed("tensor", window)
        hint = f"This shows only with {hidden} hidden, as in the untouched file: suspect a fusion."
        return [replace(each, hint=hint, fused=True) for each in results if not each.passed]

    def _without_a_kernel(
        self, tensor: int, count: int, dumps: Values, changed: list[int]
    ) -> list[OpResult]:
        """For ops that we cannot compute, the backend's own unfused result has to serve."""
        segment = leading_to(self._graph, tensor, dumps)
        if any(
            index in changed for at in segment.positions for index in self._graph.ops[at].inputs
        ):
            return []
        before = self._hiding(0, count - 1)[tensor]
        if comparison := compare(before, dumps[tensor], _rounding(before, self._standard)):
            return []
        reason = "expected is what the backend itself gives with more tensors shown"
        return segment.results("mismatch", reason=reason, comparison=comparison)


def _on_the_ops_around(
    model: Graph, hidden: Sequence[int], results: list[OpResult]
) -> list[OpResult]:
    """A wrong state shows a time step later, in an op that may be far from the fault."""
    around = tuple(
        at for at, op in enumerate(model.ops) if not set(hidden).isdisjoint(op.inputs + op.outputs)
    )
    wrong = [each for each in results if each.verdict == "mismatch"]
    if not wrong or any(each.index in around for each in wrong):
        return results
    together = around if len(around) > 1 else ()
    return [
        replace(wrong[0], index=at, op=model.ops[at].name, together=together, causes=())
        for at in around
    ]


def _differing(first: Values, second: Values) -> list[int]:
    return [i for i in second if i in first and first[i].tobytes() != second[i].tobytes()]


def _rounding(values: NDArray[Any], standard: Standard) -> ErrorSpec:
    if not dtypes.is_inexact(values.dtype):
        return ErrorSpec(allow_integer_rounding_difference=True)
    return ErrorSpec(peak(values) * (HALF.farthest if standard.is_half else _FLOAT_ROUNDING))
