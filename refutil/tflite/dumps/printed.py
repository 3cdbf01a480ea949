"""What the readers of a log find in it."""

from typing import NamedTuple

from refutil.tflite.dumps.dump import Checksum, Gap


class Printed(NamedTuple):
    """A dump of a tensor that starts on `line` of the log. Text is a list of numbers."""

    line: int
    tensor: int
    content: bytes | str | Checksum | Gap


class LoggedRun(NamedTuple):
    """One run of the model. A capture header gives it a `number`, which counts from a reset."""

    dumps: list[Printed]
    number: int | None = None
    objection: str = ""
    """Why it cannot be checked against this model at all."""
