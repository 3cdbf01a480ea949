"""The values of a tensor constant, in the form that MLIR prints.

The bindings cannot give them for bfloat16, narrower types or complex numbers.
"""

import math
import re

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.ensemble import Array
from refutil.stablehlo.value_types import Type

_ELEMENT = re.compile(r"[^\s,\[\]()]+")


def values_of(text: str) -> Array:
    """From "dense<...> : tensor<...>". One value for all elements is not copied."""
    body, _, type_text = text.removeprefix("dense<").rpartition("> : ")
    declared = Type(type_text)
    shape, part = declared.shape, dtypes.part_type(declared.dtype)
    if body.startswith('"0x'):
        flat = _from_bytes(bytes.fromhex(body[3:-1]), part, math.prod(shape))
    else:
        flat = np.array([_number(each, part) for each in _ELEMENT.findall(body)], part)
    flat = flat.view(declared.dtype)
    return np.broadcast_to(flat.reshape(()), shape) if flat.size == 1 else flat.reshape(shape)


def text_of_values(array: Array) -> str:
    """The attribute that holds `array`, bit for bit."""
    declared = Type.of(array.shape, array.dtype)
    if dtypes.is_bool(array.dtype) and array.size:  # their packing depends on MLIR's version
        return f"dense<{str(array.tolist()).lower()}> : {declared}"
    body = f'"0x{array.tobytes().hex().upper()}"' if array.size else ""
    return f"dense<{body}> : {declared}"


def _from_bytes(data: bytes, dtype: DType, count: int) -> Array:
    octets = np.frombuffer(data, np.uint8)
    if dtypes.is_bool(dtype) and octets.size < count:
        return np.unpackbits(octets, count=count, bitorder="little").view(dtype)
    width = dtypes.bit_width(dtype)
    return (octets & (2**width - 1) if width < 8 else octets).view(dtype)


def _number(word: str, dtype: DType) -> Array:
    if word in ("true", "false"):
        return np.array(word == "true")
    if not dtypes.is_float(dtype):
        return dtypes.round_to(int(word, 0), dtype)
    if word.startswith("0x"):  # a bit pattern, as for an infinity
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    return dtypes.round_to(float(word), dtype)
