"""Turns what users write into arrays, and notices values that do not survive."""

from numbers import Complex, Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import dtypes
from literal.dtypes import DType
from literal.tensors import from_tensor, is_tensor

MAX_NESTING = 64

_DEFAULT_TYPES = {"bool": "bool", "integer": "int32", "float": "float32", "complex": "complex64"}


class LossyConversionError(ValueError):
    """A value would truncate, wrap, turn non-finite or collapse to a bool."""

    index: tuple[int, ...] = ()


def check_nesting(depth: int) -> None:
    if depth >= MAX_NESTING:
        raise ValueError(f"values are nested more than {MAX_NESTING} deep, or contain themselves")


def has_type(values: object) -> bool:
    """Whether `values` carries an element type, as arrays do and Python numbers do not."""
    return hasattr(values, "__array__")


def as_array(values: object, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values` as an array in native byte order, which may share their memory.

    An array keeps its type; Python floats become float32 and ints int32; `dtype` overrides.
    Floats round once. A value that an integer type or bool cannot hold is an error.
    """
    if has_type(values):
        array = _typed(values)
    else:
        values = _plain(values)
        array = exact_array(values)
        if dtype is None:
            dtype = _default_type(values, array)
    if dtype is None or dtypes.element_type(dtype) == array.dtype:
        return array
    return convert(array, dtypes.element_type(dtype))


def exact_array(values: object) -> NDArray[Any]:
    """Nested Python numbers with none rounded: in a NumPy type if one fits, else as objects."""
    values = _plain(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError("the nested lists are ragged: their lengths differ") from error
    # NumPy would round large ints that stand beside floats, or that span int64 and uint64.
    if array.dtype == object or (array.dtype.kind in "fc" and _has_huge_value(array)):
        items = np.array(values, dtype=object)
        return np.asarray(np.frompyfunc(_python_number, 1, 1)(items), dtype=object)
    return _typed(array)


def convert(array: NDArray[Any], dtype: DType, *, keep_finite: bool = False) -> NDArray[Any]:
    """Converts to `dtype`; only rounding may change a value, and overflow unless `keep_finite`."""
    if array.dtype == object:
        return _convert_objects(array, dtype, keep_finite)
    if dtypes.is_complex(array.dtype) and not dtypes.is_complex(dtype):
        _refuse(array.imag != 0, array, dtype)
        array = array.real
    wide = dtypes.widen(array)
    if not dtypes.is_inexact(dtype):
        _refuse(~_fits_integer_type(wide, dtype), array, dtype)
        return wide.astype(dtypes.wide_type(dtype)).astype(dtype)
    result = dtypes.round_to(wide, dtype)
    if keep_finite:
        _refuse(overflows(wide, result), array, dtype)
    return result


def cast(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """XLA's conversion, which refuses no real value, as a copy.

    Floats round, or truncate and saturate to an integer; integers wrap; a bool is `value != 0`.
    """
    if dtypes.is_complex(array.dtype) and not dtypes.is_complex(dtype):
        raise TypeError(f"cannot convert {array.dtype} to {dtype}: take the real part first")
    if array.dtype == dtype:  # keeps the bits of a NaN
        return array.copy()
    wide = dtypes.widen(array)
    if dtypes.is_float(array.dtype) and dtypes.is_integer(dtype):
        wide = dtypes.truncate_to(wide, dtype)
    return dtypes.round_to(wide, dtype)


def _typed(values: object) -> NDArray[Any]:
    array = np.asarray(_plain(values))
    return array.astype(dtypes.element_type(array.dtype), copy=False)


def _plain(values: object, depth: int = 0) -> object:
    """`values` as NumPy reads them rightly: tensors become arrays, and masks are refused."""
    if isinstance(values, list | tuple):
        check_nesting(depth)
        return [
            each if isinstance(each, int | float) else _plain(each, depth + 1) for each in values
        ]
    if is_tensor(values):
        # NumPy would take a list's 0-d arrays through Python floats, which changes a NaN's bits.
        return from_tensor(values)[()] if depth else from_tensor(values)
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        raise TypeError("masked arrays are refused, as a mask could hide a mismatch: use .filled()")
    return values


def _has_huge_value(array: NDArray[Any]) -> bool:
    magnitude = np.abs(dtypes.widen(array).real)
    return bool(((magnitude >= 2.0**53) & (magnitude < np.inf)).any())


def _python_number(item: Any) -> Any:
    number = np.asarray(_plain(item)).item() if has_type(item) else item
    if not isinstance(number, int | float | complex):
        raise TypeError(f"expected a number, got {type(item).__name__}")
    return number


def _default_type(values: object, array: NDArray[Any]) -> DTypeLike:
    first = values
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if array.dtype != object:
        return array.dtype if has_type(first) else _DEFAULT_TYPES[dtypes.kind(array.dtype)]
    if has_type(first):
        return np.asarray(values).dtype
    for name, number in {"integer": Integral, "float": Real, "complex": Complex}.items():
        if all(isinstance(item, number) for item in array.flat):
            return _DEFAULT_TYPES[name]
    raise AssertionError("exact_array admits only numbers")


def _convert_objects(array: NDArray[Any], dtype: DType, keep_finite: bool) -> NDArray[Any]:
    """Converts the ints apart from the floats, so that neither is rounded on the way."""
    is_int = np.vectorize(lambda item: isinstance(item, int), otypes=[bool])(array)
    result = np.empty(array.shape, dtype)
    rest = np.array(array[~is_int].tolist())
    result[~is_int] = convert(rest, dtype, keep_finite=keep_finite)
    if dtypes.is_inexact(dtype):
        largest = int(np.finfo(np.float64).max)
        low, high = -largest, largest
    else:
        low, high = dtypes.integer_range(dtype)
    ints = np.where(is_int, array, 0)
    _refuse(np.asarray((ints < low) | (ints > high)), array, dtype)
    wide = ints[is_int].astype(dtypes.wide_type(dtype))
    result[is_int] = convert(wide, dtype, keep_finite=keep_finite)
    return result


def _fits_integer_type(wide: NDArray[Any], dtype: DType) -> NDArray[np.bool_]:
    low, high = dtypes.integer_range(dtype)
    if dtypes.is_float(wide.dtype):
        # high + 1 is a power of two, so float64 holds it where it may not hold high.
        return np.asarray((wide == np.floor(wide)) & (wide >= low) & (wide < float(high + 1)))
    return np.asarray((wide >= low) & (wide <= high))


def overflows(wide: NDArray[Any], result: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks values too large for the type of `result`, and infinities or NaNs that it lacks."""
    after = dtypes.widen(result)
    changed = (np.isinf(wide) != np.isinf(after)) | (np.isnan(wide) != np.isnan(after))
    for before_part, after_part in (wide.real, after.real), (wide.imag, after.imag):
        # The 4- and 6-bit types saturate where others would overflow.
        largest = float(dtypes.finfo(result.dtype).max)
        past = np.abs(before_part.astype(np.float64)) - largest
        changed |= np.isfinite(after_part) & (past > dtypes.ulp_size(largest, result.dtype) / 2)
    return np.asarray(changed)


def _refuse(lost: NDArray[np.bool_], array: NDArray[Any], dtype: DType) -> None:
    if lost.any():
        index = tuple(int(i) for i in np.unravel_index(np.argmax(lost), lost.shape))
        place = f" (at index {list(index)})" if array.size > 1 else ""
        error = LossyConversionError(f"{dtype} cannot hold {array[index]}{place}")
        error.index = index
        raise error
