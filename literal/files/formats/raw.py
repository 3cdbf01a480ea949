"""Bare little-endian elements in row-major order. A type under 8 bits takes a byte each."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from literal.files.formats.blocks import in_blocks


def decode(data: bytes | bytearray, dtype: DType) -> NDArray[Any]:
    """The array may share the memory of `data`."""
    if len(data) % dtype.itemsize:
        raise ValueError(
            f"its {len(data):,} bytes are not a whole number of {dtype} values; is it truncated?"
        )
    values = np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype, copy=False)
    if dtype.itemsize == 1 and dtype not in (np.int8, np.uint8):
        _refuse_stray_bits(np.frombuffer(data, np.uint8), values)
        if dtypes.is_integer(dtype):  # ml_dtypes keeps the unused bits clear
            return values.astype(np.int8).astype(dtype)
    return values


def write(array: NDArray[Any], file: IO[bytes]) -> None:
    for block in in_blocks(array):
        file.write(encode(block))


def encode(array: NDArray[Any]) -> bytes:
    if array.itemsize == 1 and not dtypes.is_float(array.dtype):
        array = array.astype(np.int8)  # one byte for each value, and sign-extended, as C has it
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _refuse_stray_bits(stored: NDArray[np.uint8], values: NDArray[Any]) -> None:
    """Reading would drop the unused bits of a byte, and so hide an overflow or packed values."""
    if dtypes.is_float(values.dtype):
        low, high = 0, 2 ** dtypes.finfo(values.dtype).bits - 1
    else:
        low, high = dtypes.integer_range(values.dtype)
    stray = (stored > high - low) & (stored < 256 + low)  # negative values may be sign-extended
    if stray.any():
        place = int(np.argmax(stray))
        raise ValueError(f"byte {place} is {stored[place]:#04x}, which is not one {values.dtype}")
