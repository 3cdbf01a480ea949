"""How a file stores a sparse constant. In a graph its values are dense, like any other's.

Some axes are cut into blocks, each of which adds an axis at the end. The axes are then nested in
some order, as levels. A dense level has every index, and a compressed one lists those that it has.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refutil.errors import NotApplicableError
from refutil.quant import Quantized


class Compressed(NamedTuple):
    """Entry `n` of the level above has the indices `indices[segments[n] : segments[n + 1]]`."""

    segments: NDArray[np.int64]
    indices: NDArray[np.int64]


@dataclass(frozen=True)
class Sparsity:
    """`order` has the axis of each level, and `blocks` each axis that is cut, with its size."""

    order: tuple[int, ...]
    compressed: tuple[bool, ...]
    blocks: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of_blocks(cls, *block_shape: int) -> Self:
        """As converters store weights: the last axis lists its blocks. (1, 1) is plain CSR."""
        blocks = tuple((axis, size) for axis, size in enumerate(block_shape) if size != 1)
        order = tuple(range(len(block_shape) + len(blocks)))
        return cls(order, tuple(axis == len(block_shape) - 1 for axis in order), blocks)

    def levels(self, shape: Sequence[int]) -> list[tuple[int, int]]:
        """The size of each level, and how many elements apart its indices lie when dense."""
        count = len(shape) + len(self.blocks)
        _require(
            sorted(self.order) == list(range(count)) and len(self.compressed) == count,
            f"it must have a level for each of {count} axes",
        )
        axes = [(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]
        for axis, block in self.blocks:
            _require(0 <= axis < len(shape), f"it has blocks along axis {axis}")
            size, stride = axes[axis]
            _require(block > 0 and size % block == 0, f"blocks of {block} do not divide {size}")
            axes[axis] = size // block, stride * block
            axes.append((block, stride))
        return [axes[axis] for axis in self.order]

    def places(
        self, shape: Sequence[int], lists: Sequence[Compressed | None], most: float = math.inf
    ) -> NDArray[np.int64]:
        """The flat index of each stored value, given what each compressed level lists.

        No level may have over `most` entries, so that a small damaged file fails quickly.
        """
        places = np.zeros(1, np.int64)
        for (size, stride), listed in zip(self.levels(shape), lists, strict=True):
            if listed is None:
                _require(places.size * size <= most, "it has more entries than the file holds")
                places = (places[:, None] + np.arange(size) * stride).ravel()
                continue
            segments = listed.segments[: places.size + 1]
            counts = np.diff(segments)
            _require(
                counts.size == places.size and segments[:1].tolist() == [0] and (counts >= 0).all(),
                f"a level must have {places.size + 1} segment ends, which rise from 0",
            )
            indices = listed.indices[: segments[-1]]
            _require(indices.size == segments[-1], "its segments run past its indices")
            _require(((indices >= 0) & (indices < size)).all(), f"an index is not below {size}")
            places = np.repeat(places, counts) + indices * stride
            _require(np.diff(np.sort(places)).all(), "an index is listed twice")
        return places

    def lists(self, values: NDArray[Any]) -> list[Compressed | None]:
        """What each level must list, to leave out every part that is all zero bits."""
        levels = self.levels(values.shape)
        places = self.places(values.shape, [None] * len(levels))
        is_set = values.ravel().view(f"u{values.itemsize}")[places] != 0
        lists: list[Compressed | None] = []
        entries, above = np.zeros(1, np.int64), 1
        for (size, _), is_compressed in zip(levels, self.compressed, strict=True):
            kept = np.ones((entries.size, size), bool)
            if is_compressed and is_set.size:
                kept = is_set.reshape(above, size, -1).any(axis=2)[entries]
            parents, indices = np.nonzero(kept)
            segments = np.cumsum([0, *kept.sum(axis=1)])
            lists.append(Compressed(segments, indices) if is_compressed else None)
            entries, above = entries[parents] * size + indices, above * size
        return lists


@dataclass(frozen=True, eq=False)
class Sparse:
    """An operand's dense values, to be stored as a sparse constant."""

    values: ArrayLike | Quantized
    sparsity: Sparsity


def _require(condition: object, message: str) -> None:
    if not condition:
        raise NotApplicableError(f"its sparsity is damaged: {message}")
