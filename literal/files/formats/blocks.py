"""Large arrays are written a block at a time, so that no copy of the whole is made."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from literal.progress import progress_bar

_BLOCK_SIZE = 2**16


def in_blocks(array: NDArray[Any], description: str = "writing") -> Iterator[NDArray[Any]]:
    """The elements in row-major order, as flat arrays. It shows progress if that takes long."""
    if 0 < array.size <= _BLOCK_SIZE:
        yield array.reshape(-1)
        return
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    with progress_bar(description, array.size, " values") as progress:
        for start in range(0, array.size, _BLOCK_SIZE):
            block = flat[start : start + _BLOCK_SIZE]
            yield block
            progress.update(block.size)
