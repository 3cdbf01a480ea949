"""The safetensors container.

It is read through the library's raw layer, as its NumPy layer cannot load float8. It is written
here, a block at a time and to the byte as the library would, which needs two copies of the data.
"""

import json
from collections.abc import Mapping
from typing import IO, Any

import safetensors
from numpy.typing import NDArray

from literal import dtypes
from literal.files.formats import raw

# In the library's order, which puts wider types first so that every tensor is aligned.
TYPES = {
    code: dtypes.element_type(name)
    for code, name in {
        "U64": "uint64",
        "I64": "int64",
        "F64": "float64",
        "C64": "complex64",
        "F32": "float32",
        "U32": "uint32",
        "I32": "int32",
        "BF16": "bfloat16",
        "F16": "float16",
        "U16": "uint16",
        "I16": "int16",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E8M0": "float8_e8m0fnu",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E5M2": "float8_e5m2",
        "I8": "int8",
        "U8": "uint8",
        "BOOL": "bool",
    }.items()
}
_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # that the library reads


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


def write(arrays: Mapping[str, NDArray[Any]], metadata: dict[str, str], file: IO[bytes]) -> None:
    codes = {dtype: code for code, dtype in TYPES.items()}
    names = sorted(arrays, key=lambda name: (list(codes).index(arrays[name].dtype), name))
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name in names:
        array = arrays[name]
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    if len(text) > _LONGEST_HEADER:
        raise ValueError(f"the names and the provenance take over {_LONGEST_HEADER:,} bytes")
    file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for name in names:
        raw.write(arrays[name], file)
