"""What is wrong with the dumps themselves, whatever the ops computed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import compare
from literal.comparison.mismatches import Mismatches
from refutil.tflite.checker.evidence import TELLING_SIZE
from refutil.tflite.checker.patterns import find_patterns
from refutil.tflite.checker.segments import Segment
from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.checker.verdicts import OpResult
from refutil.tflite.graph import Graph
from refutil.tflite.preparation import Values

_SAMPLED = 4096


def with_dump_faults(
    graph: Unrolled, results: Sequence[OpResult], values: Values
) -> list[OpResult]:
    """`values` has the dumps, those of constants too."""
    model = graph.model
    marked = [
        _observed(model, results, each, graph.at_step(values, each.step or 0))
        if each.comparison is not None and not each.causes
        else each
        for each in results
    ]
    marked = _with_lossy_format(graph, marked, values)
    for flat in sorted(values.keys() & graph.constants.keys()):
        _blame_readers(model, marked, graph.numbers[flat], graph.constants[flat], values[flat])
    return marked


def why_blank(dumps: Values) -> str | None:
    """Memory that was cleared or erased, and never written, passes through many ops unchanged."""
    if sum(dump.size for dump in dumps.values()) < TELLING_SIZE:
        return None
    if not any(dump.any() for dump in dumps.values()):
        return "every dump is all zeros"
    if not any(dump.tobytes().strip(b"\xff") for dump in dumps.values()):
        return "every byte of every dump is 0xff"
    return None


def if_proved(result: OpResult, dump: NDArray[Any], blank: str | None) -> OpResult:
    """`blank` says why all the dumps together prove nothing."""
    if not blank and dump.size and np.isnan(dump).all():
        blank = f"the dump of tensor {result.tensor} is all NaN"
    is_void = blank and result.passed
    return result.doubting(f"{blank}, which proves nothing") if is_void else result


def unless_wider(result: OpResult, segment: Segment) -> OpResult:
    """What passed for padding may be the rest of a dump in a wider type, such as int32 logits."""
    graph = segment.graph
    for flat in (segment.operands | {segment.tensors[-1]}) & graph.surplus.keys():
        surplus, size = graph.surplus[flat], graph.tensors[flat].size
        is_wider = surplus.size in (size, 3 * size, 7 * size) and np.unique(surplus).size > 1
        if is_wider and result.verdict == "mismatch" and not result.causes:
            reason = (
                f"no rule fits, but the dump of tensor {graph.numbers[flat]} is "
                f"{surplus.size // size + 1} times its size: if that is only padding, leave it out"
            )
            return replace(result, verdict="unchecked", reason=reason, comparison=None)
    return result


def _observed(
    graph: Graph, results: Sequence[OpResult], result: OpResult, dumps: Values
) -> OpResult:
    """A mismatch that has no cause, with its patterns and a hint."""
    assert result.comparison is not None
    later = {index for op in graph.ops[result.index :] for index in op.outputs} | {result.tensor}
    earlier = {index: dump for index, dump in dumps.items() if index not in later}
    for failure in result.comparison.failures:
        if isinstance(failure, Mismatches):
            result = replace(result, patterns=find_patterns(failure, earlier))
    return result if result.hint else _hinted(graph, results, result, dumps)


def _hinted(graph: Graph, results: Sequence[OpResult], result: OpResult, dumps: Values) -> OpResult:
    assert result.tensor is not None
    for later in _overwriters(graph, results, result, dumps):
        return replace(
            result,
            hint=f"The dump shares bytes with that of tensor {later}. Was it read after its place "
            "in the arena was reused?",
        )
    if not result.step and any(map(graph.reads_state, result.together or [result.index])):
        hint = "The dumps must start with the first run after a reset, or the state is not known."
        return replace(result, hint=hint)
    return result


def _with_lossy_format(graph: Unrolled, results: list[OpResult], values: Values) -> list[OpResult]:
    """If one wrong dump has lost digits, so have those that are too small to show it."""
    wrong = {
        each.index: values[graph.steps[each.step or 0][each.tensor]]
        for each in results
        if each.comparison is not None and each.tensor is not None and not each.causes
    }
    floats = {index: dump for index, dump in wrong.items() if dump.dtype == np.float32}
    for form in filter(None, map(_lossy_format, floats.values())):
        what = "decimals" if form == "%f" else "digits"
        hint = f"No value has more than six {what}. Was it printed with {form}? Use %.9g."
        return [replace(x, hint=hint, in_float16=None) if x.index in floats else x for x in results]
    return results


def _lossy_format(dump: NDArray[Any]) -> str | None:
    values = np.unique(dump[np.isfinite(dump) & (dump != np.rint(dump))][:_SAMPLED])
    # Six decimals may be all that a large value has.
    for form, telling in ("%f", values[np.abs(values) < 1]), ("%g", values):
        printed = np.strings.mod(form, telling).astype(np.float32)
        if telling.size >= TELLING_SIZE and np.array_equal(printed, telling):
            return form
    return None


def _overwriters(
    graph: Graph, results: Sequence[OpResult], wrong: OpResult, dumps: Values
) -> Iterator[int]:
    """Later tensors that share this one's bytes, and not because a right op copied them."""
    assert wrong.tensor is not None
    if graph.tensors[wrong.tensor].is_variable:  # its place is never reused
        return
    content, copies = dumps[wrong.tensor].tobytes(), {wrong.tensor}
    for op, result in zip(graph.ops, results, strict=True):
        if result.index <= max(wrong.together, default=wrong.index):
            continue
        if result.passed and not copies.isdisjoint(op.inputs):
            copies.update(op.outputs)
        for index in set(op.outputs).intersection(dumps) - copies:
            shorter, longer = sorted((content, dumps[index].tobytes()), key=len)
            if shorter in longer and len(set(shorter)) >= TELLING_SIZE:
                yield index


def _blame_readers(
    graph: Graph, results: list[OpResult], index: int, constant: object, dump: object
) -> None:
    if comparison := compare(constant, dump):
        return
    reason = f"tensor {index} is a constant, and its dump differs from the model's"
    readers = [position for position, op in enumerate(graph.ops) if index in op.inputs]
    if not readers:
        raise ValueError(f"{reason}; are the dumps from another model?")
    for position in readers:
        results[position] = OpResult(
            position,
            graph.ops[position].name,
            index,
            "mismatch",
            reason=reason,
            comparison=comparison,
            causes=results[position].causes,
        )
