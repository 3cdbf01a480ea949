"""Rules of optimized kernels that round one way in a vector loop and another in its tail."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.quant import DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP, Requantization
from refutil.quant.rules import Rescale


def in_vector_loop(count: int, lanes: int) -> NDArray[np.bool_]:
    """Which of `count` items fill whole vectors."""
    return np.arange(count) < count - count % lanes


def _up_then_away(lanes: int, *, by_channel: bool) -> Requantization:
    def for_scale(scale: NDArray[np.float64]) -> Rescale:
        vector, tail = DOUBLE_ROUNDING_UP.for_scale(scale), DOUBLE_ROUNDING_AWAY.for_scale(scale)

        def rescale(values: NDArray[Any]) -> NDArray[np.int64]:
            shape = values.shape[-1:] if by_channel else values.shape
            whole = in_vector_loop(int(np.prod(shape)), lanes).reshape(shape)
            return np.where(whole, vector(values), tail(values))

        return rescale

    unit = "channels" if by_channel else "elements"
    return Requantization(
        f"double-rounding-up-by-{lanes}-{unit}",
        f"double-rounding-up in whole groups of {lanes} {unit}, double-rounding-away in the rest",
        for_scale,
    )


UP_BY_8_CHANNELS = _up_then_away(8, by_channel=True)
UP_BY_16_CHANNELS = _up_then_away(16, by_channel=True)
UP_BY_16_ELEMENTS = _up_then_away(16, by_channel=False)
