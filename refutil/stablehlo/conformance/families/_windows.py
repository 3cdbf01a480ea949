"""The shape that a sliding window gives."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from refutil.stablehlo.conformance.builder import Shape

Pairs: TypeAlias = Sequence[tuple[int, int]]


def window_counts(
    shape: Shape,
    window: Shape,
    strides: Shape = (),
    padding: Pairs = (),
    base_dilations: Shape = (),
    dilations: Shape = (),
) -> Shape:
    """An empty attribute has its default."""

    def dilated(sizes: Shape, gaps: Shape) -> list[int]:
        pairs = zip(sizes, gaps or (1,) * len(sizes), strict=True)
        return [n and (n - 1) * gap + 1 for n, gap in pairs]

    axes = zip(
        dilated(shape, base_dilations),
        dilated(window, dilations),
        strides or (1,) * len(shape),
        padding or [(0, 0)] * len(shape),
        strict=True,
    )
    return tuple(max((n + sum(ends) - span) // step + 1, 0) for n, span, step, ends in axes)


def padding_of(padding: Pairs) -> dict[str, Any]:
    """The attribute, unless it has its default."""
    return {"padding": np.array(padding, np.int64)} if padding else {}
