"""The element types of the table's columns, in the groups that ops take."""

from typing import TypeAlias

Types: TypeAlias = tuple[str, ...]

BOOL: Types = ("bool",)
SIGNED: Types = ("int2", "int4", "int8", "int16", "int32", "int64")
UNSIGNED: Types = tuple(f"u{name}" for name in SIGNED)
INTEGER = SIGNED + UNSIGNED
WIDE_FLOAT: Types = ("bfloat16", "float16", "float32", "float64")
SMALL_FLOAT: Types = (
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e4m3b11fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
)
FLOAT = WIDE_FLOAT + SMALL_FLOAT
COMPLEX: Types = ("complex64", "complex128")
INEXACT = FLOAT + COMPLEX
NUMBER = INTEGER + INEXACT
REAL = BOOL + INTEGER + FLOAT
ALL = REAL + COMPLEX
QUANTIZED = "quantized"  # one column for all quantized types
COLUMNS: Types = (*BOOL, *INTEGER, *WIDE_FLOAT, *COMPLEX, QUANTIZED, *SMALL_FLOAT)

# The types that compilers write fast kernels for.
COMMON: Types = ("bool", "int8", "int32", "uint8", *WIDE_FLOAT, "complex64")


def with_zero(types: Types) -> Types:
    """For ops that sum or count. float8_e8m0fnu has only positive powers of two."""
    return tuple(name for name in types if name != "float8_e8m0fnu")
