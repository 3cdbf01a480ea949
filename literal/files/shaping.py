"""Gives files that are compared their shapes. A text file's rows and columns count."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike, NDArray

from literal.files.stored import Decoded, StoredArray


def read_alike(
    first: StoredArray, second: StoredArray, dtype: DTypeLike | None, shape: Sequence[int] | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two arrays to compare. With no `shape` to go by, each text file has that of its own rows."""
    (one, layout), (other, other_layout) = (read_as(x, dtype, shape) for x in (first, second))
    if layout and other_layout:
        if layout.header and other_layout.header and layout.header != other_layout.header:
            raise ValueError(
                f"{second.source}: its header is not that of {first.source}: beside its values it "
                f"has {', '.join(other_layout.header)[:80]}, not {', '.join(layout.header)[:80]}"
            )
        if shape is None and layout.uneven_rows != other_layout.uneven_rows:
            raise ValueError(
                f"{second.source}: its rows are not as long as those of {first.source}; "
                "if line breaks mean nothing in them, give --shape"
            )
    if shape is None and one.size != other.size:
        # These raise. The file to blame is the one with a likely cause, or else the second.
        if one.size > other.size and layout and layout.remark:
            first.shaped(one, layout, [other.size])
        second.shaped(other, other_layout, [one.size])
    if shape is None and layout and other_layout:
        return one.reshape(layout.shape), other.reshape(other_layout.shape)
    return one, other


def read_as(stored: StoredArray, dtype: DTypeLike | None, shape: Sequence[int] | None) -> Decoded:
    """As `stored.read_with_layout`, but text whose own rows contradict `shape` is an error."""
    array, layout = stored.read_with_layout(dtype, shape)
    if layout and layout.contradicts(array.shape):
        raise ValueError(
            f"{stored.source}: its values are arranged as {list(layout.shape)}, which does not fit "
            f"the shape {list(array.shape)}; if they are in row-major order, put them on one line"
        )
    return array, layout
