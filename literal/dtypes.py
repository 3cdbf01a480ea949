"""What each element type can hold, rounding to it once, and distance in ULPs."""

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

DType: TypeAlias = np.dtype[Any]

_NAMES_BY_KIND = {
    "bool": "bool",
    "integer": "int1 int2 int4 int8 int16 int32 int64 uint1 uint2 uint4 uint8 uint16 uint32 uint64",
    "float": "float4_e2m1fn float6_e2m3fn float6_e3m2fn float8_e3m4 float8_e4m3 float8_e4m3fn "
    "float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu "
    "bfloat16 float16 float32 float64",
    "complex": "complex64 complex128",
}
# NumPy's own `dtype.kind` calls most of ml_dtypes' types "void".
_KINDS: dict[DType, str] = {
    np.dtype(getattr(ml_dtypes, name, name)): kind
    for kind, names in _NAMES_BY_KIND.items()
    for name in names.split()
}
ELEMENT_TYPES: tuple[DType, ...] = tuple(_KINDS)
_BY_NAME = {dtype.name: dtype for dtype in ELEMENT_TYPES}


def element_type(dtype: DTypeLike) -> DType:
    """The element type, in native byte order, for a NumPy or PyTorch dtype or its full name.

    Short names are ambiguous: "u8" is uint8 to XLA and uint64 to NumPy.
    """
    if is_torch_type(dtype):
        return _of_torch_type(str(dtype))
    if isinstance(dtype, str):
        if dtype not in _BY_NAME:
            raise TypeError(f"unknown element type {dtype!r}; the types are {', '.join(_BY_NAME)}")
        return _BY_NAME[dtype]
    found = np.dtype(dtype)
    if not found.isnative:
        found = found.newbyteorder("=")
    if dtype is None or found not in _KINDS:
        raise TypeError(f"{dtype} is not an element type: expected bool, integer, float or complex")
    return found


def is_torch_type(dtype: object) -> bool:
    """Whether it is a `torch.dtype`, or one as PyTorch prints it, such as "torch.bfloat16"."""
    if isinstance(dtype, str):
        return dtype.startswith("torch.")
    return type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype"


def _of_torch_type(name: str) -> DType:
    found = _BY_NAME.get(name.removeprefix("torch.").removesuffix("_x2"))
    # PyTorch's integers of under 8 bits are only labels, and say nothing of how bytes hold them.
    if found is None or (is_integer(found) and not is_numpy_type(found)):
        raise TypeError(f"{name} is not an element type: convert or view the tensor as one that is")
    return found


def kind(dtype: DType) -> str:
    """One of "bool", "integer", "float" and "complex"."""
    return _KINDS.get(dtype) or _KINDS[element_type(dtype)]


def is_bool(dtype: DType) -> bool:
    return kind(dtype) == "bool"


def is_integer(dtype: DType) -> bool:
    return kind(dtype) == "integer"


def is_float(dtype: DType) -> bool:
    return kind(dtype) == "float"


def is_complex(dtype: DType) -> bool:
    return kind(dtype) == "complex"


def is_inexact(dtype: DType) -> bool:
    return kind(dtype) in ("float", "complex")


def is_numpy_type(dtype: DType) -> bool:
    """False for the types that ml_dtypes adds."""
    return dtype.type.__module__ == "numpy"


@cache
def part_type(dtype: DType) -> DType:
    """The type of a complex number's parts; any other type is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if is_complex(dtype) else dtype


@cache
def finfo(dtype: DType) -> Any:
    """`np.finfo`, for every float and complex type."""
    return ml_dtypes.finfo(part_type(dtype))  # type: ignore[no-untyped-call]


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and greatest value of an integer type, or of bool."""
    if is_bool(dtype):
        return 0, 1
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every finite value of `narrow` is a value of `wide`."""
    if is_complex(narrow) and not is_complex(wide):
        return False
    if not is_inexact(wide):
        if is_inexact(narrow):
            return False
        (low, high), (least, most) = integer_range(wide), integer_range(narrow)
        return low <= least and most <= high
    outer = finfo(wide)
    if is_inexact(narrow):
        inner = finfo(narrow)
        ends, digits = (float(inner.min), float(inner.max)), int(inner.nmant) + 1
        step = float(inner.smallest_subnormal)
    else:
        ends, step = integer_range(narrow), 1.0
        digits = ends[1].bit_length()
    in_range = float(outer.min) <= ends[0] and ends[1] <= float(outer.max)
    return in_range and digits <= int(outer.nmant) + 1 and float(outer.smallest_subnormal) <= step


def bit_width(dtype: DType) -> int:
    """The bits of one element, such as 4 for int4, though it takes a byte."""
    if is_inexact(dtype):
        return int(finfo(dtype).bits) * (1 + is_complex(dtype))
    low, high = integer_range(dtype)
    return (high - low).bit_length()


def unit_roundoff(dtype: DType) -> float:
    """The largest relative error of rounding a normal number to `dtype`."""
    return 2.0 ** -(int(finfo(dtype).nmant) + 1)


def wide_type(dtype: DType) -> DType:
    """The 64-bit type that holds every value of `dtype`."""
    if dtype == np.uint64:
        return dtype
    return np.dtype({"float": np.float64, "complex": np.complex128}.get(kind(dtype), np.int64))


def widen(array: NDArray[Any]) -> NDArray[Any]:
    """`array` in its wide type, exactly; not a copy if it has that type already."""
    with np.errstate(invalid="ignore"):  # a signalling NaN is data here
        return array.astype(wide_type(element_type(array.dtype)), copy=False)


def round_to(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """Rounds once to a float type, ties to even; integers wrap, as XLA's arithmetic does."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return np.asarray(values).astype(element_type(dtype))


def truncate_to(values: NDArray[np.float64], dtype: DType) -> NDArray[Any]:
    """Floats as values of an integer type, in its wide type, as XLA converts them.

    Truncates towards zero. NaN gives 0, and a value out of range the nearest limit.
    """
    low, high = integer_range(dtype)
    wide = wide_type(dtype)
    too_high = values >= float(high + 1)
    inside = np.where(too_high | np.isnan(values), 0, np.maximum(values, low)).astype(wide)
    return np.where(too_high, wide.type(high), inside)


def bits(array: NDArray[Any]) -> NDArray[Any]:
    """A real array's bit patterns, as unsigned integers."""
    return array.view(f"u{array.itemsize}")


def ulp_size(values: ArrayLike, dtype: DType) -> NDArray[np.float64]:
    """The gap between neighbouring values of float type `dtype`, in each value's binade."""
    info = finfo(dtype)
    magnitude = np.clip(np.abs(values), np.float64(info.smallest_normal), np.float64(info.max))
    return np.asarray(np.ldexp(1.0, np.frexp(magnitude)[1] - 1 - int(info.nmant)))


def ulp_distance(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint64]:
    """How many representable steps lie between finite floats of one type; +0 and -0 coincide."""
    return integer_distance(ordinal(first), ordinal(second))


def integer_distance(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint64]:
    """|first - second| for integers of one 64-bit type. It always fits uint64."""
    high, low = np.maximum(first, second), np.minimum(first, second)
    return np.asarray(np.subtract(high, low, dtype=np.uint64, casting="unsafe"))


def ordinal(array: NDArray[Any]) -> NDArray[np.int64]:
    """Numbers a float type's values in order, with zero at 0."""
    info = finfo(array.dtype)
    pattern = bits(array).astype(np.uint64)
    if float(info.min) > 0:  # float8_e8m0fnu has no sign bit
        return pattern.astype(np.int64)
    sign = np.uint64(1 << (info.bits - 1))
    magnitude = (pattern & (sign - np.uint64(1))).astype(np.int64)
    return np.where(pattern >= sign, -magnitude, magnitude)
