"""The safetensors container, through the library's raw layer.

Its NumPy layer cannot load float8, and writes strided arrays wrongly.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from literal import dtypes
from literal.formats import raw

TYPES = {
    code: dtypes.element_type(name)
    for code, name in {
        "BOOL": "bool",
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "BF16": "bfloat16",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E5M2": "float8_e5m2",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F8_E8M0": "float8_e8m0fnu",
        "C64": "complex64",
    }.items()
}
_LENGTH_BYTES = 8


def decode(data: bytes) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """The tensors by name, and the metadata."""
    try:
        entries = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged, or is not a safetensors file ({error})") from None
    arrays = {}
    for name, entry in sorted(entries.items()):
        if entry["dtype"] not in TYPES:
            raise ValueError(f"{name!r} has the packed type {entry['dtype']}, which is not read")
        try:
            arrays[name] = raw.decode(entry["data"], TYPES[entry["dtype"]]).reshape(entry["shape"])
        except ValueError as error:
            raise ValueError(f"it is damaged: in {name!r}, {error}") from None
    # The library gives metadata only for a path, and a second read could see another file.
    header_end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    return arrays, json.loads(data[_LENGTH_BYTES:header_end]).get("__metadata__") or {}


def encode(arrays: Mapping[str, NDArray[Any]], metadata: dict[str, str]) -> bytes:
    # The specs hold bare pointers, so `buffers` must outlive the call.
    buffers = {name: np.frombuffer(raw.encode(array), np.uint8) for name, array in arrays.items()}
    specs = {
        name: safetensors.TensorSpec(
            dtype=array.dtype.name,
            shape=list(array.shape),
            data_ptr=buffers[name].ctypes.data,
            data_len=buffers[name].size,
        )
        for name, array in arrays.items()
    }
    return bytes(safetensors.serialize(specs, metadata))
