"""What a device's results are held to."""

from dataclasses import dataclass, replace

import numpy as np

from refutil.numerics.error_model import ErrorModel
from refutil.tflite.float_program import ERROR_MODEL
from refutil.tflite.profiles import check_profile

PRECISIONS = ("float32", "float16")


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """How a device may compute the float32 ops of a model.

    Attributes:
        farthest: the share of the peak beyond which an error is never `close`, even if rounding
            could cause it.
        widest: ops that together magnify their errors beyond this share of it prove nothing.
        flushed: how much may be lost to underflow.
    """

    description: str
    model: ErrorModel
    farthest: float
    widest: float
    flushed: float


_LEAST_SINGLE, _LEAST_HALF = (float(np.finfo(x).smallest_normal) for x in PRECISIONS)
_HALF_MODEL = replace(ERROR_MODEL, intermediates="float16", flushes_below=_LEAST_HALF)

SINGLE = Arithmetic("float32's rounding error", ERROR_MODEL, 0.001, 0.01, 64 * _LEAST_SINGLE)
HALF = Arithmetic("float16's rounding error", _HALF_MODEL, 0.025, 0.2, 3 * _LEAST_HALF)
HALF_THROUGHOUT = replace(
    HALF,
    description=f"{HALF.description}, inside its sums and functions too",
    # An approximation that has lost a term can be under the smallest normal where the truth is not.
    model=replace(
        _HALF_MODEL,
        accumulate="float16",
        approximates_in="float16",
        flushes_below=1.5 * _LEAST_HALF,
    ),
)


@dataclass(frozen=True)
class Standard:
    """With a `profile`, only its rules pass. Float32 ops may be computed at `precision`."""

    profile: str | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        if self.profile is not None:
            check_profile(self.profile)
        if not isinstance(self.precision, str) or self.precision not in PRECISIONS:
            raise ValueError(f"precision must be {' or '.join(PRECISIONS)}, got {self.precision!r}")

    @property
    def is_half(self) -> bool:
        return self.precision == "float16"
