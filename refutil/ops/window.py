"""The sliding window that convolution and pooling share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from refutil.ops._arguments import Array, Ints, integers, per_axis, steps
from refutil.ops.shape import dilated_size, pad

Padding: TypeAlias = str | Sequence[Sequence[int]]


def explicit_padding(
    padding: Padding, sizes: Sequence[int], window: Sequence[int], strides: Sequence[int]
) -> tuple[Ints, ...]:
    """A (low, high) pair per axis for "SAME", "VALID" or pairs. Pass sizes after dilation."""
    if not isinstance(padding, str):
        return per_axis("padding", padding, len(sizes), "low", "high")
    if padding == "VALID":
        return ((0, 0),) * len(sizes)
    if padding != "SAME":
        raise ValueError(f'padding must be "SAME", "VALID" or (low, high) pairs, got {padding!r}')
    totals = [
        max((-(-size // stride) - 1) * stride + span - size, 0)
        for size, span, stride in zip(sizes, window, strides, strict=True)
    ]
    return tuple((total // 2, total - total // 2) for total in totals)


class Window(NamedTuple):
    """A checked window over an array of a known shape. Build it with `Window.over`."""

    shape: Ints
    strides: Ints
    dilation: Ints
    pad_config: tuple[Ints, ...]
    counts: Ints  # how many places the window takes along each axis

    @classmethod
    def over(
        cls,
        sizes: Sequence[int],
        window: Sequence[int],
        strides: Sequence[int] | None = None,
        padding: Padding = "VALID",
        base_dilation: Sequence[int] | None = None,
        window_dilation: Sequence[int] | None = None,
    ) -> Self:
        """`base_dilation` spreads the array, and `window_dilation` the window."""
        sizes = integers("sizes", sizes, least=0)
        rank = len(sizes)
        window = integers("window", window, rank, least=1)
        strides = steps("strides", strides, rank)
        base_dilation = steps("base_dilation", base_dilation, rank)
        window_dilation = steps("window_dilation", window_dilation, rank)
        sizes = tuple(map(dilated_size, sizes, base_dilation))
        spans = tuple(map(dilated_size, window, window_dilation))
        config, counts = [], []
        for axis, (low, high) in enumerate(explicit_padding(padding, sizes, spans, strides)):
            config.append((low, high, base_dilation[axis] - 1))
            counts.append(max((low + sizes[axis] + high - spans[axis]) // strides[axis] + 1, 0))
        return cls(window, strides, window_dilation, tuple(config), tuple(counts))

    @property
    def pads(self) -> bool:
        return any(map(any, self.pad_config))

    def view(self, operand: Array, fill: Any = 0) -> Array:
        """A read-only view shaped (*counts, *shape), with `fill` in padding and holes."""
        if 0 in self.counts:
            return np.empty(self.counts + self.shape, operand.dtype)
        padded = pad(operand, fill, self.pad_config) if self.pads else operand
        padded = np.asarray(padded, order="C")
        jumps = zip(padded.strides * 2, self.strides + self.dilation, strict=True)
        # Unlike as_strided, this checks the bounds and keeps ml_dtypes' types.
        view: Array = np.ndarray(
            self.counts + self.shape, padded.dtype, padded, strides=[a * b for a, b in jumps]
        )
        view.flags.writeable = False
        return view

    def presence(self, sizes: Ints) -> Array:
        """Like `view`, but true at the elements of an array of `sizes` and false elsewhere."""
        return self.view(np.ones(sizes, bool), False)


def window_view(
    operand: Array,
    window: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
    fill: Any = 0,
) -> Array:
    """Every window of `operand`: the result's first axes pick a window, and the rest index it."""
    checked = Window.over(operand.shape, window, strides, padding, base_dilation, window_dilation)
    return checked.view(operand, fill)
