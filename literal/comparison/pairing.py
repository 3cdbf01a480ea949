"""Walks two nested values together, and pairs their leaves as arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal.comparison.bounded import Bounded
from literal.conversion import (
    LossyConversionError,
    as_array,
    check_nesting,
    convert,
    exact_array,
    has_type,
)


class Pair(NamedTuple):
    """Two leaves at one path, which `keys` lead to. `typed` is false if neither has a type."""

    path: str
    expected: NDArray[Any] | Bounded
    actual: NDArray[Any]
    typed: bool = True
    keys: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Problem:
    """A failure that lies in no single element."""

    path: str
    reason: str
    verdict: str = "mismatch"


def pairs(
    expected: Any, actual: Any, path: str = "", keys: tuple[Any, ...] = ()
) -> Iterator[Pair | Problem]:
    if type(expected) is np.ndarray and type(actual) is np.ndarray:
        yield Pair(path, as_array(expected), as_array(actual), keys=keys)
        return
    check_nesting(len(keys))
    expected, actual = _unwrapped(expected), _unwrapped(actual)
    forms = _form(expected, actual), _form(actual, expected)
    if forms[0] != forms[1]:
        yield Problem(path, f"expected {forms[0]}, but actual is {forms[1]}")
    elif forms[0] == "an array":
        yield _leaves(path, keys, expected, actual)
    elif expected is None:
        if not keys:
            raise TypeError("both values are None: there is nothing to compare")
    else:
        wanted, given = _children(expected), _children(actual)
        names = getattr(expected, "_fields", ())
        for key, (step, child) in wanted.items():
            if key in given:
                below = (*keys, names[key] if names else key)
                yield from pairs(child, given[key][1], path + step, below)
            else:
                yield Problem(path + step, "expected has this entry, but actual lacks it")
        for key, (step, _) in given.items():
            if key not in wanted:
                yield Problem(path + step, "actual has this entry, but expected lacks it")


def _unwrapped(value: Any) -> Any:
    if hasattr(value, "__literal_tree__"):
        return value.__literal_tree__()
    if is_dataclass(type(value)) and not (has_type(value) or isinstance(value, Bounded)):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value


def _form(value: Any, other: Any) -> str:
    if value is None:
        return "None"
    if isinstance(value, Mapping):
        return "a dict"
    if isinstance(value, tuple):
        if hasattr(value, "_fields") and hasattr(other, "_fields"):
            return f"a tuple ({', '.join(value._fields)})"
        return f"a tuple of {len(value)}"
    # Against another list, a list of arrays is a structure: each keeps its own type and shape.
    if isinstance(value, list) and isinstance(other, list):
        if not (_holds_only_numbers(value) and _holds_only_numbers(other)):
            return f"a list of {len(value)}"
    elif not (has_type(value) or isinstance(value, Bounded | list | int | float | complex)):
        raise TypeError(
            f"cannot compare a {type(value).__name__}: pass arrays, numbers, or dicts, tuples "
            "and lists of them"
        )
    return "an array"


def _holds_only_numbers(values: list[Any], depth: int = 0) -> bool:
    check_nesting(depth)
    return all(
        isinstance(item, int | float | complex)
        or (isinstance(item, list) and _holds_only_numbers(item, depth + 1))
        for item in values
    )


def _children(value: Any) -> dict[Any, tuple[str, Any]]:
    """Each child by its key, with the step that leads to it."""
    if isinstance(value, Mapping):
        return {key: (f"[{key!r}]", child) for key, child in value.items()}
    steps = [f".{name}" for name in getattr(value, "_fields", ())]
    return {i: (steps[i] if steps else f"[{i}]", child) for i, child in enumerate(value)}


def _leaves(path: str, keys: tuple[Any, ...], expected: Any, actual: Any) -> Pair | Problem:
    if isinstance(actual, Bounded):
        raise TypeError("a Bounded is an expected value: pass it first")
    expected_has_type = isinstance(expected, Bounded) or has_type(expected)
    if not expected_has_type and not has_type(actual):
        return Pair(path, _unrounded(expected), _unrounded(actual), typed=False, keys=keys)
    side = "actual" if expected_has_type else "expected"
    try:
        if expected_has_type:
            expected = expected if isinstance(expected, Bounded) else as_array(expected)
            return Pair(path, expected, _in_type(actual, expected.dtype), keys=keys)
        actual = as_array(actual)
        return Pair(path, _in_type(expected, actual.dtype), actual, keys=keys)
    except LossyConversionError as error:
        return Problem(path, f"{side} takes the other side's type, but {error}")


def _in_type(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if has_type(values):
        return as_array(values)
    return convert(exact_array(values), dtype, keep_finite=True)


def _unrounded(values: Any) -> NDArray[Any]:
    """Python numbers in a type that holds them all, since no other side offers one."""
    array = exact_array(values)
    if array.dtype != object:
        return array
    for dtype in (np.float64, np.complex128, np.int64, np.uint64):
        try:
            converted = convert(array, np.dtype(dtype))
        except LossyConversionError:
            continue
        if ((converted.astype(object) == array) | np.isnan(converted)).all():
            return converted
    raise ValueError("no element type holds all of these Python numbers exactly")
