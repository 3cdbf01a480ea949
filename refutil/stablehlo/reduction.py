"""From a failing program to a bug report."""

from collections.abc import Sequence
from typing import Any

from refutil.numerics.error_model import ErrorModel
from refutil.stablehlo.backends import BackendLike, CrashError, RefusedError, opened
from refutil.stablehlo.cases import Case
from refutil.stablehlo.failure import Failure
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.reading import Source
from refutil.stablehlo.subject import Floor, Skip, Subject


def reduced(
    program: Source,
    arguments: Sequence[Any] = (),
    backend: BackendLike = "xla",
    *,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: Floor = 0.0,
    skip: Skip = (),
    seed: int | None = None,
    timeout: float | None = None,
) -> Case:
    """The fewest ops that still mismatch, or that still crash the backend in the same way.

    The case is judged by its own truth. The options are `check`'s. A program that does neither
    raises ValueError.
    """
    model = ErrorModel(precision, accumulate, intermediates)
    with opened(backend, timeout) as device:
        subject = Subject.of(program, list(arguments), model, floor, skip, seed)
        try:
            actual = device.run(text_of(subject.trial.module), subject.trial.arguments)
        except RefusedError as error:
            raise ValueError(f"nothing to reduce: the backend refuses it: {error}") from None
        except CrashError as error:
            failure = Failure.of(subject, device, error)
        else:
            if (verdict := subject.reference.compare(actual).verdict) != "mismatch":
                raise ValueError(f"nothing to reduce: the verdict is {verdict!r}")
            failure = Failure.of(subject, device, actual)
        return failure.reduced().case("refutil check --reduce")
