"""MLIR's names for element types, and what a quantized one means."""

import re
from dataclasses import dataclass
from functools import lru_cache

from literal import dtypes
from literal.dtypes import DType

_FLOATS = """f4E2M1FN f6E2M3FN f6E3M2FN f8E3M4 f8E4M3 f8E4M3FN f8E4M3FNUZ f8E4M3B11FNUZ f8E5M2
    f8E5M2FNUZ f8E8M0FNU f16 f32 f64"""
_NAMES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{name: "float" + name[1:].replace("E", "_e").lower() for name in _FLOATS.split()},
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
DTYPES: dict[str, DType] = {mlir: dtypes.element_type(name) for mlir, name in _NAMES.items()}
"""By MLIR's name, such as "bf16" or "ui8"."""
MLIR_NAMES: dict[DType, str] = {dtype: name for name, dtype in DTYPES.items()}

_QUANTIZED = re.compile(
    r"!quant\.uniform<(?P<storage>[iu]\d+)(?:<(?P<low>-?\d+):(?P<high>-?\d+)>)?"
    r":(?P<expressed>\w+)(?::(?P<axis>\d+))?, \{?(?P<parameters>[^{}]+)\}?>"
)


@dataclass(frozen=True)
class Quantization:
    """A stored integer q stands for (q - zero point) * scale, for each index along `axis`."""

    storage: DType
    limits: tuple[int, int]
    expressed: DType
    axis: int | None
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]


@lru_cache(maxsize=1024)
def quantization_of(name: str) -> Quantization | None:
    if not (found := _QUANTIZED.fullmatch(name)):
        return None
    storage = DTYPES.get(found["storage"].replace("u", "ui"))
    expressed = DTYPES.get(found["expressed"])
    if storage is None or expressed is None:
        return None
    low, high = dtypes.integer_range(storage)
    pairs = [each.partition(":") for each in found["parameters"].split(",")]
    return Quantization(
        storage,
        (int(found["low"] or low), int(found["high"] or high)),
        expressed,
        None if found["axis"] is None else int(found["axis"]),
        tuple(float(scale) for scale, _, _ in pairs),
        tuple(int(zero_point or 0) for _, _, zero_point in pairs),
    )


def stored_type(name: str) -> DType | None:
    """The type of the array that holds such elements, or None if we have none."""
    if quantization := quantization_of(name):
        return quantization.storage
    return DTYPES.get("i64" if name == "index" else name)
