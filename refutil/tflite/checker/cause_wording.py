"""Causes and patterns, in the words of a report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from refutil.tflite.checker.verdicts import Cause, OpResult
from refutil.tflite.checker.wording import listed

_MOST_ON_A_LINE = 2


def in_brief(causes: Sequence[Cause]) -> str:
    """Several causes of one dump are alternatives."""
    if len(causes) > _MOST_ON_A_LINE:
        return f"{causes[0].mistake}, or one of {len(causes) - 1} other causes"
    return "; or ".join(str(each.mistake) for each in causes)


def in_full(op: OpResult) -> Iterator[str]:
    def line(cause: Cause, label: str) -> str:
        return f"{label}{f' in op {cause.index}' if op.together else ''}: {cause.mistake}."

    if len(op.causes) == 1:
        yield f"{line(op.causes[0], 'Cause')} This reproduces the dump."
    elif op.causes:
        yield line(op.causes[0], "Cause")
        yield from (line(each, "Or") for each in op.causes[1:])
        yield "Each of these reproduces the dump, so it cannot tell them apart."
    yield from (f"Pattern: {each.description}." for each in op.patterns)
    if op.witness is not None:
        yield (
            f"Op {op.witness} reads this tensor, and gives what its right values lead to. "
            "So suspect the dump, not the op."
        )


def remark(op: OpResult) -> list[str]:
    """For the op's row in the table."""
    if own := _own(op):
        return [in_brief(own)]
    return [each.description for each in op.patterns[:1]]


def commonest(mismatches: Sequence[OpResult]) -> str:
    """The cause that most of these ops have, with any others that each of those has; or ""."""
    ops = defaultdict(set)
    for op in mismatches:
        for cause in _own(op):
            ops[cause.mistake.name, cause.offset].add(op.index)
    if not (most := max(ops.values(), key=len, default=None)):
        return ""
    first = next(op for op in mismatches if op.index in most)
    shared = [each for each in _own(first) if ops[each.mistake.name, each.offset] == most]
    place = "" if len(most) == len(mismatches) else f"in {listed('op', most)}, "
    return place + in_brief(shared)


def _own(op: OpResult) -> list[Cause]:
    """Ops that are checked together share their causes."""
    return [cause for cause in op.causes if cause.index == op.index]
