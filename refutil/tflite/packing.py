"""A tensor's values as a file stores them: narrow integers share a byte, the first one lowest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.dtypes import DType

PACKED_BITS = {"int2": 2, "int4": 4, "uint4": 4}


def stored_size(count: int, dtype: DType) -> int:
    """In bytes."""
    return -(-count * PACKED_BITS.get(dtype.name, 8 * dtype.itemsize) // 8)


def to_buffer(values: NDArray[Any]) -> bytes:
    if not (bits := PACKED_BITS.get(values.dtype.name)):
        return values.tobytes()
    fields = np.pad(values.ravel().view(np.uint8), (0, -values.size % (8 // bits))) % 2**bits
    shifted = fields.reshape(-1, 8 // bits) << _shifts(bits)
    return bytes(shifted.sum(axis=1, dtype=np.uint8).tobytes())


def from_buffer(content: memoryview, count: int, dtype: DType) -> NDArray[Any]:
    """The first `count` values. Some tools pad a buffer, and the runtimes ignore the rest."""
    if not (bits := PACKED_BITS.get(dtype.name)):
        return np.frombuffer(content, dtype, count)
    stored = np.frombuffer(content, np.uint8, stored_size(count, dtype))
    fields: NDArray[np.uint8] = (stored[:, None] >> _shifts(bits)) % 2**bits
    return fields.ravel()[:count].view(dtype)


def _shifts(bits: int) -> NDArray[np.uint8]:
    return np.arange(0, 8, bits, dtype=np.uint8)
