"""The test inputs that a capture header computes on the device, from a few numbers.

They take no room in its flash, and a check can tell from a checksum which one was used. So this
file and `refutil_fill_input` in capture.h.in must compute the same values.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.graph import Graph, Tensor, UnsupportedError
from refutil.tflite.random_draws import input_domains

_PATCHES = 4  # along the rows and along the columns
_FLOAT_REACH = 2**22  # whole numbers that float32 holds, and that fill its mantissa


class Style(NamedTuple):
    """A network averages noise away, so `patchy` is the share of the range that areas have."""

    patchy: float
    strength: float
    is_signed: bool = True


STYLES = (
    Style(0.5, 1),
    Style(0.5, 8),
    Style(0, 1),
    Style(0.875, 1),
    Style(0.5, 1 / 8),
    Style(0.5, 1 / 2, is_signed=False),
    Style(0.75, 128, is_signed=False),
    Style(0, 1 / 64),
)


class Stimulus(NamedTuple):
    """Each value is `low`, plus a draw below `coarse` for its patch and its own below `fine`.

    A float is that times `step`. Every axis before the last two counts as rows.
    """

    tensor: Tensor
    low: int
    coarse: int
    fine: int
    step: float

    @property
    def grid(self) -> tuple[int, int, int, int]:
        """The numbers of channels and columns, and the rows and columns in a patch."""
        sizes = [1, 1, 1] + [size or 1 for size in self.tensor.shape]
        *rows, columns, channels = sizes
        return channels, columns, max(math.prod(rows) // _PATCHES, 1), max(columns // _PATCHES, 1)

    def values(self, key: int) -> NDArray[Any]:
        channels, columns, patch_rows, patch_columns = self.grid
        place = np.arange(self.tensor.size, dtype=np.uint32)
        row, column = np.divmod(place // channels, columns)
        patch = (
            row // patch_rows * columns + column // patch_columns
        ) * channels + place % channels
        salt = _mix(np.array([key + 1], np.uint32))
        draws = _mix(salt + patch) % self.coarse + _mix(~salt + place) % self.fine
        values: NDArray[Any] = (draws.astype(np.int64) + self.low) * self.step
        return values.astype(self.tensor.dtype).reshape(self.tensor.shape)


def stimuli(graph: Graph) -> list[tuple[Stimulus, ...]]:
    """For each style that gives these inputs other values, one stimulus for each input."""
    domains = input_domains(graph)
    return list(dict.fromkeys(tuple(_stimulus(*x, style) for x in domains) for style in STYLES))


def inputs_at(chosen: Sequence[Stimulus], step: int) -> list[NDArray[Any]]:
    return [each.values(step * len(chosen) + position) for position, each in enumerate(chosen)]


def _stimulus(tensor: Tensor, limit: int | None, style: Style) -> Stimulus:
    if tensor.unsupported or (dtypes.is_inexact(tensor.dtype) and tensor.dtype != np.float32):
        kind = tensor.unsupported or f"of type {tensor.dtype}"
        raise UnsupportedError(f"input {tensor.name!r} is {kind}, which has no test input")
    if limit or dtypes.is_bool(tensor.dtype):
        return Stimulus(tensor, 0, 1, limit or 2, 1)
    if tensor.dtype == np.float32:
        low, high = -_FLOAT_REACH * style.is_signed, _FLOAT_REACH
        step = 2 * style.strength / _FLOAT_REACH
    else:
        least, most = np.clip(dtypes.integer_range(tensor.dtype), -(2**15), 2**15 - 1).tolist()
        zero = min(max(int(tensor.zeros().max(initial=least)), least), most - 1)
        reach = int((most - least) * style.strength)
        low, high = max(zero - reach * style.is_signed, least), min(zero + reach, most)
        step = 1
    coarse = int((high - low) * style.patchy)
    return Stimulus(tensor, low, coarse + 1, high - low - coarse + 1, step)


def _mix(x: NDArray[Any]) -> NDArray[Any]:
    """MurmurHash3's finalizer."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray(x ^ (x >> 16))
