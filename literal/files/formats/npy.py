"""NumPy's .npy. It cannot name ml_dtypes' types, which come back as void."""

import io
import math
import warnings
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from literal import dtypes
from literal.files.formats.blocks import in_blocks

_HEADER_READERS = {1: npy_format.read_array_header_1_0, 2: npy_format.read_array_header_2_0}
# np.save describes float8_e5m2 so, and then cannot read it.
_FLOAT8_DESCRIPTION, _VOID_DESCRIPTION = b"{'descr': '<f1'", b"{'descr': '|V1'"


def decode(data: bytes) -> NDArray[Any]:
    if _FLOAT8_DESCRIPTION in data[:32]:
        data = data.replace(_FLOAT8_DESCRIPTION, _VOID_DESCRIPTION, 1)
    stream = io.BytesIO(data)
    try:
        major, _ = npy_format.read_magic(stream)
        with warnings.catch_warnings(action="ignore"):  # about a damaged header's syntax
            shape, fortran_order, dtype = _HEADER_READERS[major](stream)
    except (ValueError, TypeError, KeyError, IndexError, SyntaxError, TokenError):
        raise ValueError("it is not a .npy file of numbers, or its header is damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    if dtype.kind != "V" or dtype.names or dtype.shape or not dtype.itemsize:
        dtypes.element_type(dtype)
    needed, held = math.prod(shape) * dtype.itemsize, len(data) - stream.tell()
    if needed != held:
        fault = "is truncated" if held < needed else "has data after its array"
        raise ValueError(f"it {fault}: shape {shape} takes {needed:,} bytes, not {held:,}")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    array = flat.reshape(shape, order="F" if fortran_order else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)


def write(array: NDArray[Any], file: IO[bytes]) -> None:
    plain = array if dtypes.is_numpy_type(array.dtype) else array.view(f"V{array.itemsize}")
    header = npy_format.header_data_from_array_1_0(plain) | {"fortran_order": False}
    npy_format.write_array_header_1_0(file, header)
    for block in in_blocks(plain):  # not np.save, which hides why a write fell short
        file.write(block.tobytes())
