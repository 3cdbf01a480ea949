"""What is wrong with the dumps themselves, whatever the ops computed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from literal import compare
from refutil.tflite.checker.verdicts import OpResult
from refutil.tflite.graph import Graph
from refutil.tflite.steps import Values

_TELLING_SIZE = 16  # fewer values could be zero, or equal, by chance


def with_dump_faults(
    graph: Graph, results: Sequence[OpResult], dumps: Values, constants: Values
) -> list[OpResult]:
    """`constants` are the dumps of constants, and `dumps` the others."""
    marked = [_with_arena_hint(graph, results, result, dumps) for result in results]
    size = sum(dump.size for dump in dumps.values())
    if size >= _TELLING_SIZE and not any(dump.any() for dump in dumps.values()):
        marked = [_unproved(result) if result.passed else result for result in marked]
    for index, dump in constants.items():
        _blame_readers(graph, marked, index, dump)
    return marked


def _unproved(result: OpResult) -> OpResult:
    reason = "every dump is all zeros, which proves nothing"
    return OpResult(result.index, result.op, result.tensor, "unchecked", reason=reason)


def _with_arena_hint(
    graph: Graph, results: Sequence[OpResult], result: OpResult, dumps: Values
) -> OpResult:
    if result.verdict != "mismatch" or result.causes:
        return result
    for later in _overwriters(graph, results, result, dumps):
        return replace(
            result,
            hint=f"The dump shares bytes with that of tensor {later}. Was it read after its place "
            "in the arena was reused?",
        )
    return result


def _overwriters(
    graph: Graph, results: Sequence[OpResult], wrong: OpResult, dumps: Values
) -> Iterator[int]:
    """Later tensors that share this one's bytes, and not because a right op copied them."""
    assert wrong.tensor is not None
    content, copies = dumps[wrong.tensor].tobytes(), {wrong.tensor}
    for op, result in zip(graph.ops, results, strict=True):
        if result.index <= max(wrong.together, default=wrong.index):
            continue
        if result.passed and not copies.isdisjoint(op.inputs):
            copies.update(op.outputs)
        for index in set(op.outputs).intersection(dumps) - copies:
            shorter, longer = sorted((content, dumps[index].tobytes()), key=len)
            if shorter in longer and len(set(shorter)) >= _TELLING_SIZE:
                yield index


def _blame_readers(graph: Graph, results: list[OpResult], index: int, dump: object) -> None:
    if comparison := compare(graph.tensors[index].data, dump):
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
