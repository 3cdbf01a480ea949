"""What the readers of a log find in it."""

from collections.abc import Iterable
from typing import NamedTuple

from refutil.tflite.dumps.dump import Checksum, Gap
from refutil.tflite.graph import Graph


class Printed(NamedTuple):
    """A dump of a tensor that starts on `line` of the log. Text is a list of numbers."""

    line: int
    tensor: int
    content: bytes | str | Checksum | Gap


class LoggedRun(NamedTuple):
    """One run of the model, from `line` on.

    Attributes:
        number: the one that a capture header gives it, which counts from a reset.
        objection: why it cannot be checked against this model at all.
    """

    line: int
    dumps: list[Printed]
    number: int | None = None
    objection: str = ""


def lost(
    graph: Graph, dumps: Iterable[Printed], line: int, why: str, tensor: int | None = None
) -> list[Printed]:
    """A gap for `tensor` if the run lacks it or, with none given, for each tensor that it lacks."""
    present = {each.tensor for each in dumps} | graph.fixed
    return [
        Printed(line, index, Gap(f"no dump of tensor {index}: {why}"))
        for index in (*graph.inputs, *graph.computed)
        if tensor in (None, index) and index not in present
    ]
