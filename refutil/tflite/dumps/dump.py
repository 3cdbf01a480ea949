"""Reads a dump as the tensor that it belongs to, or says why that cannot be done."""

import math
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal.conversion import as_array, has_type
from literal.files.formats import raw
from literal.files.formats.layout import merges_axes
from literal.files.stored import StoredArray
from literal.report.rendering import type_and_shape
from refutil.tflite.graph import EIGHT_BIT, Shape, Tensor
from refutil.tflite.inputs import read_as

_FROM_HALF_DEVICE = np.dtype(np.float16), np.dtype(np.float32)
_CACHE_LINE, _PAGE = 128, 4096  # the largest that buffers are aligned to


class Checksum(NamedTuple):
    """All that a slow link tells of a tensor: its size in bytes, and their CRC-32."""

    size: int
    crc: int

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Checksum":
        return cls(values.nbytes, zlib.crc32(raw.encode(values)))


class Gap(NamedTuple):
    """Why a tensor's values are not known, though it was dumped.

    Attributes:
        is_wrong: whether they are known to differ from every right result.
        leading: the values that it starts with, if the dump is merely too long.
    """

    reason: str
    is_wrong: bool = False
    leading: NDArray[Any] | None = None


class Reading(NamedTuple):
    """`surplus` is what a raw buffer holds past the tensor's end."""

    content: NDArray[Any] | Checksum | Gap
    surplus: NDArray[Any] | None = None


@dataclass(frozen=True)
class Dump:
    """The values of tensor `index` as they were given, which may tell neither type nor shape."""

    index: int
    source: str
    content: Any

    def reading(self, tensor: Tensor, shape: Shape | None) -> Reading:
        """`shape` is the one that its op gives, if that is known.

        A file may have been damaged on its way. An array that does not fit is the caller's error.
        """
        if isinstance(self.content, Checksum | Gap):
            return Reading(self.content)
        if not isinstance(self.content, StoredArray):
            return Reading(self._shaped(tensor, shape))
        try:
            return self._of_file(self.content, tensor, shape)
        except ValueError as error:
            if tensor.dtype in EIGHT_BIT and self.content.dtype is None:
                with suppress(ValueError):  # the right bytes, printed with the other signedness
                    other = replace(tensor, dtype=min(EIGHT_BIT - {tensor.dtype}), data=None)
                    return Reading(self._shaped(other, shape).view(tensor.dtype))
            return Reading(unusable(self.index, str(error)))

    def read(self, tensor: Tensor) -> NDArray[Any]:
        """In the tensor's type and shape."""
        if isinstance(self.content, StoredArray):
            return self._fitted(self.content.read(tensor.dtype, tensor.shape), tensor)
        return self._fitted(self._array(tensor), tensor)

    def _of_file(self, stored: StoredArray, tensor: Tensor, shape: Shape | None) -> Reading:
        size = math.prod(wanted := tensor.shape if shape is None else shape)
        if not (stored.is_raw and 0 < size < (values := stored.read(tensor.dtype)).size):
            return Reading(self._shaped(tensor, shape))
        leading, surplus = values[:size].reshape(wanted), values[size:]
        is_padded = _is_padding(leading.nbytes, surplus.tobytes())
        # Where no op gives the shape, further values that vary may be a larger batch.
        if is_padded and (shape is not None or _is_uniform(surplus.tobytes())):
            return Reading(leading, surplus)
        if shape and len(shape) == 4:  # padded channels, not a batch that its op cannot give
            tensor = replace(tensor, shape=wanted, shape_signature=())
        try:
            return Reading(self._shaped(tensor, shape))
        except ValueError as error:
            gap = unusable(self.index, str(error))._replace(leading=leading)
            return Reading(leading if is_padded else gap, surplus)

    def _shaped(self, tensor: Tensor, shape: Shape | None) -> NDArray[Any]:
        """In `shape`, or failing that in another that the model allows, as a device may keep."""
        if shape is None:
            return self._in_any_shape(tensor)
        try:
            return self.read(replace(tensor, shape=shape, data=None))
        except ValueError:
            with suppress(ValueError):
                return self._in_any_shape(tensor)
            raise

    def _in_any_shape(self, tensor: Tensor) -> NDArray[Any]:
        if not tensor.may_change_shape:
            return self.read(tensor)
        if not isinstance(self.content, StoredArray):
            array = self._array(tensor)
        else:
            array = (
                read_as(self.content, tensor) if tensor.shape else self.content.read(tensor.dtype)
            )
        is_own = tensor.allows(array.shape) or (not tensor.shape and array.size != 1)
        shape = array.shape if is_own else tensor.shape_for(array.size)
        return self._fitted(array, replace(tensor, shape=shape, data=None))

    def _array(self, tensor: Tensor) -> NDArray[Any]:
        try:
            return as_array(self.content, None if has_type(self.content) else tensor.dtype)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.source}: {error}") from None

    def _fitted(self, array: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
        if (array.dtype, tensor.dtype) == _FROM_HALF_DEVICE:
            array = array.astype(tensor.dtype)
        if array.dtype != tensor.dtype or not _is_layout_of(array.shape, tensor.shape):
            given = type_and_shape(array.dtype, array.shape)
            raise ValueError(
                f"{self.source}: it holds {given}, but tensor {self.index} is {tensor}"
            )
        return array.reshape(tensor.shape)


def unusable(index: int, why: str) -> Gap:
    return Gap(f"cannot use the dump of tensor {index}: {why}")


def _is_padding(size: int, surplus: bytes) -> bool:
    """Whether `surplus` rounds `size` up to an alignment, and is no further batch or wider type."""
    total = size + len(surplus)
    is_aligned = len(surplus) < min(total & -total, _PAGE)
    is_multiple = total % size == 0 and len(surplus) >= _CACHE_LINE and not _is_uniform(surplus)
    return is_aligned and not is_multiple


def _is_uniform(data: bytes) -> bool:
    return not data.strip(data[:1])


def _is_layout_of(given: Shape, declared: Shape) -> bool:
    """Whether `given` only merges axes, or is NCHW, which is then reported as a mistake."""
    if len(declared) == 4 and given == tuple(declared[axis] for axis in (0, 3, 1, 2)):
        return True
    return merges_axes(given, declared)
