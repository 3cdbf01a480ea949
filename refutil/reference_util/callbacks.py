"""Runs users' functions over arrays: a ufunc on whole arrays, anything else on Python scalars.

Either way the work is done in 64 bits or more, and the result takes the operands' type: floats
round once, and a value that an integer type cannot hold is an error.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import LossyConversionError, convert, has_type
from literal.xla.arguments import callback_results, scalar
from refutil import ops

Array: TypeAlias = NDArray[Any]
Callback: TypeAlias = Callable[..., Any]

# The ufuncs that can pass 64 bits. A second run in float64 shows whether the first kind did;
# the second kind runs on Python's ints.
_GROWING = (np.add, np.subtract, np.multiply, np.power, np.square, np.negative, np.absolute)
_GROWING_UNSEEN = (np.left_shift, np.lcm, np.gcd, np.floor_divide)


def map_elements(f: Callback, operands: dict[str, Array], with_index: bool = False) -> Array:
    """Calls f(*elements), or f(*elements, *index), at each index of arrays of one shape."""
    check_same_shape(operands)
    dtype = ops.common_type(**operands)
    arrays = list(map(_working, operands.values()))
    shape = arrays[0].shape
    if with_index:
        arrays.extend(np.indices(shape))
    _check_callback(f, len(arrays))
    if not isinstance(f, np.ufunc):
        results = list(map(f, *(array.ravel().tolist() for array in arrays)))
        return callback_results(results, shape, dtype)
    if f is np.invert and dtypes.is_integer(dtype):  # only the type's own bits
        return dtypes.round_to(f(*arrays), dtype)
    return _run_ufunc(f, f, arrays, dtype)


def fold(f: Callback, operand: Array, init: object, reduction: Callable[..., Array]) -> Array:
    """Calls reduction(operand, init, function) with `f` as a function of arrays."""
    _check_callback(f, 2)
    arrays = [_working(operand), _working(scalar("init", init, operand.dtype))]
    wide = arrays[0].dtype
    if isinstance(f, np.ufunc) and f.resolve_dtypes((wide, wide, None))[-1] == wide:
        return _run_ufunc(f, lambda *inputs: reduction(*inputs, f), arrays, operand.dtype)
    objects = reduction(*(array.astype(object) for array in arrays), np.frompyfunc(f, 2, 1))
    return _from_objects(objects, operand.dtype)


def check_same_shape(operands: dict[str, Array]) -> None:
    (first_name, first), *rest = operands.items()
    for name, operand in rest:
        if operand.shape != first.shape:
            raise ValueError(
                f"{name} has shape {operand.shape}, but {first_name} has {first.shape}"
            )


def _working(array: Array) -> Array:
    return array if dtypes.is_bool(array.dtype) else dtypes.widen(array)


def _check_callback(f: Callback, count: int) -> None:
    if not callable(f) or has_type(f):
        raise TypeError(f"f must be a function, got {type(f).__name__}")
    # A ufunc would take one array too many as the place to write its result.
    if isinstance(f, np.ufunc) and (f.nin, f.nout, f.signature) != (count, 1, None):
        raise TypeError(f"{f.__name__} is not a function from {count} scalar(s) to one")


def _run_ufunc(
    f: np.ufunc, run: Callable[..., Array], arrays: list[Array], dtype: dtypes.DType
) -> Array:
    integer = dtypes.is_integer(dtype)
    if integer and f in _GROWING_UNSEEN:
        arrays = [array.astype(object) for array in arrays]
    try:
        with np.errstate(all="ignore", divide="raise" if integer else "ignore"):
            result = run(*arrays)
            if integer and f in _GROWING:
                estimate = run(*(array.astype(np.float64) for array in arrays))
                wrapped = estimate[np.abs(estimate - result) > 2.0**63]
                if wrapped.size:
                    raise LossyConversionError(f"{dtype} cannot hold {wrapped[0]:.6g}")
    except FloatingPointError:
        raise ZeroDivisionError(f"{f.__name__} divides an integer by zero") from None
    return _from_objects(result, dtype) if result.dtype == object else convert(result, dtype)


def _from_objects(objects: Array, dtype: dtypes.DType) -> Array:
    return callback_results(objects.ravel().tolist(), objects.shape, dtype)
