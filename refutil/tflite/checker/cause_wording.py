"""Causes and patterns, in the words of a report."""

from collections import Counter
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


def commonest(mismatches: Sequence[OpResult]) -> str:
    """The cause that most of these ops have, with any that fit just the same ops; or ""."""
    own = {op.index: [x for x in op.causes if x.index == op.index] for op in mismatches}
    counts = Counter(cause.mistake for causes in own.values() for cause in causes)
    if not counts:
        return ""
    ((mistake, _),) = counts.most_common(1)
    ops = [index for index, causes in own.items() if any(x.mistake == mistake for x in causes)]
    shared = [
        cause
        for cause in own[ops[0]]
        if all(any(x.mistake == cause.mistake for x in own[index]) for index in ops)
    ]
    place = "" if len(ops) == len(own) else f"in {listed('op', ops)}, "
    return place + in_brief(shared)
